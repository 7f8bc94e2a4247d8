import { dump } from 'js-yaml';
import { Refusal } from '../../errors.js';
import { type Document, isMapping, merged, section } from './documents.js';

const COMPONENT_APIS: Readonly<Record<string, string>> = {
  KubeletConfiguration: 'kubelet.config.k8s.io/v1beta1',
  KubeProxyConfiguration: 'kubeproxy.config.k8s.io/v1alpha1',
};

export const OLDEST_KUBEADM = 15;

/** Keys, by the first kubeadm minor version that has them. An older kubeadm drops them with only a warning. */
const NEWER_KEYS: Readonly<Record<number, string>> = {
  22: 'patches skipPhases nodeRegistration.imagePullPolicy',
  31: `timeouts nodeRegistration.imagePullSerial certificateValidityPeriod caCertificateValidityPeriod encryptionAlgorithm
    proxy dns.disabled apiServer.extraEnvs controllerManager.extraEnvs scheduler.extraEnvs etcd.local.extraEnvs`,
};
// Keys that affect only how kubeadm runs. The cluster comes out the same without them.
const ONLY_ABOUT_THE_RUN = /timeouts|imagePull/;

/** Refuses keys that this kubeadm would drop, if that changes the cluster. Returns warnings for other dropped keys. */
export function requireKnownKeys(documents: Readonly<Record<string, Document | undefined>>, minor: number): string[] {
  const own = [documents.InitConfiguration, documents.ClusterConfiguration, documents.JoinConfiguration];
  const isGiven = (key: string): boolean =>
    own.some(
      (document) => key.split('.').reduce<unknown>((value, name) => section(value)[name], document) !== undefined,
    );
  const lost = Object.entries(NEWER_KEYS).flatMap(([first, keys]) =>
    (minor < Number(first) ? keys.split(/\s+/).filter(isGiven) : []).map((key) => `${key} (from 1.${first})`),
  );
  const ignoring = (keys: readonly string[]): string => `kubeadm 1.${minor} would ignore ${keys.join(', ')}`;
  const grave = lost.filter((key) => !ONLY_ABOUT_THE_RUN.test(key));
  if (grave.length > 0)
    throw new Refusal('Config', ignoring(grave), 'Use a newer kubeadm, or take that out of the file.');
  return lost.length > 0 ? [`${ignoring(lost)}.`] : [];
}

/** Returns the documents as the YAML that kubeadm 1.`minor` reads. */
export function kubeadmConfigText(documents: Readonly<Record<string, Document | undefined>>, minor: number): string {
  const api = minor >= 31 ? 'v1beta4' : minor >= 22 ? 'v1beta3' : 'v1beta2';
  return Object.entries(api === 'v1beta4' ? withTimeoutsMoved(documents) : documents)
    .flatMap(([kind, document]) => {
      if (!document) return [];
      const own = COMPONENT_APIS[kind];
      const body = own ? document : withFlagsAs(api === 'v1beta4' ? 'list' : 'mapping', document);
      const header = { apiVersion: own ?? `kubeadm.k8s.io/${api}`, kind };
      // Every string is quoted, because Go reads some plain ones, such as `on`, as other types.
      return [`---\n${dump(merged(header, body, header), { forceQuotes: true, lineWidth: -1, noRefs: true })}`];
    })
    .join('');
}

/** Returns extraArgs as name and value pairs, whether they are a mapping or v1beta4's list. */
export function flagEntries(flags: unknown): [string, string][] {
  const entries = Array.isArray(flags)
    ? flags.map(section).map(({ name, value }) => [name, value])
    : Object.entries(section(flags));
  return entries.map(([name, value]) => [String(name), typeof value === 'string' ? value : JSON.stringify(value)]);
}

function withFlagsAs(form: 'list' | 'mapping', document: Document): Document {
  const rewrite = ([key, value]: [string, unknown]): [string, unknown] => {
    if (!/^(kubeletE|e)xtraArgs$/.test(key)) return [key, isMapping(value) ? withFlagsAs(form, value) : value];
    const entries = flagEntries(value);
    return [key, form === 'mapping' ? Object.fromEntries(entries) : entries.map(([name, value]) => ({ name, value }))];
  };
  return Object.fromEntries(Object.entries(document).map(rewrite));
}

function withTimeoutsMoved(
  documents: Readonly<Record<string, Document | undefined>>,
): Record<string, Document | undefined> {
  const { InitConfiguration: init, ClusterConfiguration: cluster, JoinConfiguration: join } = documents;
  const { timeoutForControlPlane, ...apiServer } = section(cluster?.apiServer);
  const { timeout, ...discovery } = section(join?.discovery);
  return {
    ...documents,
    InitConfiguration: init && merged({ timeouts: { controlPlaneComponentHealthCheck: timeoutForControlPlane } }, init),
    ClusterConfiguration: cluster && timeoutForControlPlane ? { ...cluster, apiServer } : cluster,
    JoinConfiguration: join && merged({ timeouts: { discovery: timeout } }, { ...join, discovery }),
  };
}
