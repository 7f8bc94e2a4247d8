import { load } from 'js-yaml';
import * as v from 'valibot';
import { type Cidr, contains, parseCidrs } from '../../cluster/cidr.js';
import { listFlag } from '../../cluster/controller-managers.js';
import { PROXY_CONFIG, PROXY_CONFIG_KEY } from '../../cluster/kube-proxy.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { KubeReader } from '../../kube/client.js';
import { collectionPath, objectPath } from '../../kube/paths.js';
import type { ConfigMap, DaemonSet, Pod } from '../../kube/types.js';
import { CLUSTER_DNS_LABEL, NAMESPACE } from '../../releases/keys.js';

const SYSTEM_PODS = collectionPath({ apiVersion: 'v1', kind: 'Pod', namespace: NAMESPACE });

/** By DaemonSet: the CNIs that have an IPAM of their own, each with the setting that makes it use podCIDRs instead. */
const OWN_IPAM = new Map<string, { configMap: string; key: string; usesPodCidr: RegExp } | undefined>([
  ['calico-node', { configMap: 'calico-config', key: 'cni_network_config', usesPodCidr: /"usePodCidr/ }],
  ['cilium', { configMap: 'cilium-config', key: 'ipam', usesPodCidr: /^kubernetes$/ }],
  ['weave-net', undefined],
  ['kube-ovn-cni', undefined],
  ['aws-node', undefined],
]);

const kubeadmConfig = v.object({ networking: v.object({ podSubnet: v.string() }) });
const proxyConfig = v.object({ clusterCIDR: v.string() });

/**
 * Returns the cluster's pod CIDRs, or none if it states none or pods get addresses outside their Node's podCIDR. An
 * agent tells a caller's site by podCIDR, so it would then refuse its own site's calls.
 */
export async function readPodRanges(reader: KubeReader, nodes: readonly NodeInfo[]): Promise<string[]> {
  const ofNodes = nodes.flatMap(({ podRanges }) => podRanges);
  if (ofNodes.length === 0) return [];
  const [stated, ownIpam, strays] = await Promise.all([
    readStatedRanges(reader),
    hasOwnIpam(reader),
    hasStrayDnsPod(reader, nodes),
  ]);
  if (ownIpam || strays) return [];
  // kubeadm's record may be stale, and a kubelet can register its Node with any range.
  const ranges = stated.find((cidrs) => ofNodes.some((range) => contains(cidrs, range.split('/')[0] ?? '')));
  return (ranges ?? []).map(({ text }) => text);
}

/** Returns the pod CIDRs that each source states. The controller manager's come first, since it assigns podCIDRs. */
async function readStatedRanges(reader: KubeReader): Promise<Cidr[][]> {
  const flagOf = ({ spec }: Pod): string =>
    listFlag(
      (spec?.containers ?? []).flatMap(({ command = [], args = [] }) => [...command, ...args]),
      '--cluster-cidr',
    ).join();
  const [managers, kubeadm, proxy] = await Promise.all([
    reader.list(SYSTEM_PODS, { labelSelector: 'component=kube-controller-manager' }, flagOf),
    readText(reader, 'kubeadm-config', 'ClusterConfiguration'),
    readText(reader, PROXY_CONFIG.name, PROXY_CONFIG_KEY),
  ]);
  return [
    ...managers.items,
    parseYaml(kubeadmConfig, kubeadm)?.networking.podSubnet,
    parseYaml(proxyConfig, proxy)?.clusterCIDR,
  ].map((text) => parseCidrs(text?.replaceAll(' ', '')) ?? []);
}

async function hasOwnIpam(reader: KubeReader): Promise<boolean> {
  const { items } = await reader.list('/apis/apps/v1/daemonsets', {}, ({ metadata }: DaemonSet) => metadata.name);
  for (const [daemonSet, option] of OWN_IPAM) {
    if (!items.includes(daemonSet)) continue;
    if (!option?.usesPodCidr.test(await readText(reader, option.configMap, option.key))) return true;
  }
  return false;
}

/**
 * Whether a DNS pod is outside its node's podCIDR, which reveals a CNI that OWN_IPAM does not list. DNS pods are used
 * because every cluster has a few.
 */
async function hasStrayDnsPod(reader: KubeReader, nodes: readonly NodeInfo[]): Promise<boolean> {
  const isStray = ({ spec, status }: Pod): boolean => {
    const node = nodes.find(({ name }) => name === spec?.nodeName);
    if (!node || spec?.hostNetwork || status?.phase !== 'Running' || !status.podIP) return false;
    return !contains(parseCidrs(node.podRanges.join()) ?? [], status.podIP);
  };
  return (await reader.list(SYSTEM_PODS, { labelSelector: CLUSTER_DNS_LABEL.join('=') }, isStray)).items.includes(true);
}

async function readText(reader: KubeReader, name: string, key: string): Promise<string> {
  const path = objectPath({ apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE, name });
  return (await reader.find<ConfigMap>(path))?.data?.[key] ?? '';
}

function parseYaml<T>(schema: v.GenericSchema<unknown, T>, text: string): T | undefined {
  try {
    return v.parse(schema, load(text));
  } catch {
    return undefined;
  }
}
