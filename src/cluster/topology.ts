// Which Services keep their calls at a site. The agent acts on this, and `check` and revert report it.
import type { Service } from '../kube/types.js';
import { CLUSTER_DNS_LABEL, NAMESPACE } from '../releases/keys.js';

export const TOPOLOGY = 'openyurt.io/topologyKeys';
export const ONLY_ITS_POOL = 'openyurt.io/nodepool';
export const ANY_SITE = '*';
export const SLICE_OF = 'kubernetes.io/service-name';

/** Whose endpoints a caller is led to. */
export type Reach = 'node' | 'pool' | 'cluster';

const REACHES: ReadonlyMap<string | undefined, Reach> = new Map([
  ['kubernetes.io/hostname', 'node'],
  [ONLY_ITS_POOL, 'pool'],
  ['kubernetes.io/zone', 'pool'],
  [ANY_SITE, 'cluster'],
]);

/** By the annotation of a Service, or else of its Namespace. A misspelt value says nothing, and so opens nothing. */
export function declaredReach(ofService: string | undefined, ofNamespace?: string): Reach | undefined {
  return REACHES.get(ofService) ?? REACHES.get(ofNamespace);
}

export function isClusterDns({ metadata: { namespace, labels } }: Service): boolean {
  return namespace === NAMESPACE && labels?.[CLUSTER_DNS_LABEL[0]] === CLUSTER_DNS_LABEL[1];
}

/** The API server and the cluster's DNS. Every site needs them, whatever their Namespace says. */
export function isClusterService(service: Service): boolean {
  return (service.metadata.namespace === 'default' && service.metadata.name === 'kubernetes') || isClusterDns(service);
}
