import type { KubeReader } from '../../kube/client.js';
import { collectionPath, objectPath } from '../../kube/paths.js';
import type { ConfigMap, Container, Deployment, Labels, Manifest, PodSpec, Service } from '../../kube/types.js';
import { CLUSTER_DNS_LABEL, NAMESPACE } from '../../releases/keys.js';

/** What the local pods take over from the cluster's CoreDNS. */
export interface CoreDns {
  addresses: readonly string[];
  port: number;
  probe: { port: number; path: string };
  container: Container;
  pod: Pick<PodSpec, 'imagePullSecrets' | 'securityContext' | 'volumes'>;
  readsPods: boolean;
}

export interface ClusterDns {
  /** The DNS Service's pod selector. Undefined in a cluster that has no DNS. */
  selector?: Labels;
  coreDns?: CoreDns;
  /** The name of CoreDNS's Deployment. */
  deployment?: string;
  /** The labels of CoreDNS's pods. */
  labels?: Labels;
  /** Why CoreDNS cannot be copied, or why no query would reach the copy. */
  whyUnsupported?: string;
}

const DNS_PORT = 53;
const IN_THE_WAY: ReadonlyMap<string, string> = new Map([
  ['node-local-dns', 'NodeLocal DNSCache answers on the nodes already'],
  ['nodelocaldns', 'NodeLocal DNSCache answers on the nodes already'],
  ['cilium', "Cilium routes queries before the host's rules see them"],
]);

const inNamespace = (apiVersion: string, kind: string): string =>
  collectionPath({ apiVersion, kind, namespace: NAMESPACE });

export async function readClusterDns(reader: KubeReader): Promise<ClusterDns> {
  const labelSelector = CLUSTER_DNS_LABEL.join('=');
  const [services, deployments, daemonSets] = await Promise.all([
    reader.list(inNamespace('v1', 'Service'), { labelSelector }, (service: Service) => service),
    reader.list(inNamespace('apps/v1', 'Deployment'), {}, (deployment: Deployment) => deployment),
    reader.list('/apis/apps/v1/daemonsets', {}, ({ metadata }: Manifest) => IN_THE_WAY.get(metadata.name)),
  ]);
  const service = services.items.find(({ spec }) => spec?.clusterIP !== 'None' && spec?.ports?.some(isDnsPort));
  const selector = service?.spec?.selector;
  const isSelected = ({ spec }: Deployment): boolean =>
    Object.entries(selector ?? {}).every(([key, value]) => spec?.template.metadata?.labels?.[key] === value);
  const found = deployments.items
    .filter(isSelected)
    .find(({ spec }) => spec?.template.spec?.containers.some(isCoreDns));
  const template = found?.spec?.template;
  const pod = template?.spec;
  const container = pod?.containers.find(isCoreDns);
  if (!selector || !pod || !container) return { selector, whyUnsupported: 'the cluster has no CoreDNS' };
  const coreDns = await copyOf(reader, service, pod, container);
  const unprobed = coreDns ? undefined : 'CoreDNS has no HTTP readiness probe, by which a host could tell a dead pod';
  return {
    selector,
    coreDns,
    deployment: found?.metadata.name,
    labels: template.metadata?.labels,
    whyUnsupported: daemonSets.items[0] ?? unprobed,
  };
}

const isDnsPort = ({ port }: { port: number }): boolean => port === DNS_PORT;
const isCoreDns = ({ name, image = '' }: Container): boolean => name === 'coredns' || image.includes('coredns');

async function copyOf(
  reader: KubeReader,
  { spec }: Service,
  { imagePullSecrets, securityContext, volumes: all = [] }: PodSpec,
  container: Container,
): Promise<CoreDns | undefined> {
  const numberOf = (port: string | number | undefined): number | undefined =>
    typeof port === 'string' ? container.ports?.find(({ name }) => name === port)?.containerPort : port;
  const { port: probed, path = '/', scheme } = container.readinessProbe?.httpGet ?? {};
  const probePort = numberOf(probed);
  if (probePort === undefined || scheme === 'HTTPS' || !/^\/\S*$/.test(path)) return undefined;

  const volumes = all.filter((volume) => container.volumeMounts?.some(({ name }) => name === volume.name));
  const configs = await Promise.all(
    volumes
      .flatMap(({ configMap }) => configMap?.name ?? [])
      .map((name) =>
        reader.find<ConfigMap>(objectPath({ apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE, name })),
      ),
  );
  return {
    addresses: spec?.clusterIPs ?? [spec?.clusterIP ?? ''],
    port: numberOf(spec?.ports?.find(isDnsPort)?.targetPort) ?? DNS_PORT,
    probe: { port: probePort, path },
    container,
    pod: { imagePullSecrets, securityContext, volumes },
    readsPods: configs.some((config) =>
      /^[^#\n]*\bpods\s+verified\b/m.test(Object.values(config?.data ?? {}).join('\n')),
    ),
  };
}
