// Which Services keep their calls at a site. The agent acts on this, and `check` and revert report it.
import type { Service } from '../kube/types.js';
import { CLUSTER_DNS_LABEL, NAMESPACE } from '../releases/keys.js';

export const TOPOLOGY = 'openyurt.io/topologyKeys';
export const ONLY_ITS_POOL = 'openyurt.io/nodepool';
export const ANY_SITE = '*';
export const SLICE_OF = 'kubernetes.io/service-name';

/** Which endpoints a caller is sent to: those on its node, in its pool, or anywhere in the cluster. */
export type Reach = 'node' | 'pool' | 'cluster';

const REACHES: ReadonlyMap<string | undefined, Reach> = new Map([
  ['kubernetes.io/hostname', 'node'],
  [ONLY_ITS_POOL, 'pool'],
  ['kubernetes.io/zone', 'pool'],
  [ANY_SITE, 'cluster'],
]);

/** Returns the reach that a Service's annotation declares, or else its Namespace's. A misspelt value is ignored. */
export function declaredReach(ofService: string | undefined, ofNamespace?: string): Reach | undefined {
  return REACHES.get(ofService) ?? REACHES.get(ofNamespace);
}

export function isClusterDns({ metadata: { namespace, labels } }: Service): boolean {
  return namespace === NAMESPACE && labels?.[CLUSTER_DNS_LABEL[0]] === CLUSTER_DNS_LABEL[1];
}

/**
 * Whether the Service is the API server or the cluster's DNS, which every site needs, whatever their Namespace says.
 */
export function isClusterService(service: Service): boolean {
  return (service.metadata.namespace === 'default' && service.metadata.name === 'kubernetes') || isClusterDns(service);
}
