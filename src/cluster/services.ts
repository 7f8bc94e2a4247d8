import type { KubeReader } from '../kube/client.js';
import type { EndpointSlice, Service } from '../kube/types.js';
import { CLUSTER_DNS_LABEL } from '../releases/keys.js';

export const TOPOLOGY = 'openyurt.io/topologyKeys';
export const SLICE_OF = 'kubernetes.io/service-name';

export interface ServiceInfo {
  /** Whose endpoints a caller is led to. */
  reach: 'node' | 'pool' | 'cluster';
  /** The node of each ready endpoint, by its pod as NAMESPACE/NAME. */
  endpoints: Map<string, string>;
  /** Its first TCP port. Absent for one that is headless, or has none. */
  socket?: { address: string; port: number };
}

// The hub and local DNS stand in for these.
const isStoodInFor = ({ metadata: { namespace, name, labels } }: Service): boolean =>
  (namespace === 'default' && name === 'kubernetes') || labels?.[CLUSTER_DNS_LABEL[0]] === CLUSTER_DNS_LABEL[1];

/** Those that lead to pods, by NAMESPACE/NAME. */
export async function readServices(
  reader: KubeReader,
  isWanted: (key: string) => boolean = () => true,
): Promise<Map<string, ServiceInfo>> {
  const ifWanted = (service: Service): [string, ServiceInfo] | undefined => {
    const key = `${service.metadata.namespace ?? ''}/${service.metadata.name}`;
    // Without a selector it leads to something that is no pod, and that may well stand at the site.
    return isWanted(key) && service.spec?.selector && !isStoodInFor(service) ? [key, slimService(service)] : undefined;
  };
  const services = new Map((await reader.list('/api/v1/services', {}, ifWanted)).items);
  const noteEndpoints = ({ metadata: { namespace = '', labels }, endpoints }: EndpointSlice): undefined => {
    const known = services.get(`${namespace}/${labels?.[SLICE_OF] ?? ''}`)?.endpoints;
    for (const { nodeName, conditions, targetRef, addresses } of endpoints ?? [])
      if (nodeName && conditions?.ready !== false)
        known?.set(`${namespace}/${targetRef?.name ?? addresses.join()}`, nodeName);
  };
  if (services.size > 0) await reader.list('/apis/discovery.k8s.io/v1/endpointslices', {}, noteEndpoints);
  return services;
}

function slimService({ metadata, spec }: Service): ServiceInfo {
  const topology = metadata.annotations?.[TOPOLOGY];
  const isLocal = spec?.internalTrafficPolicy === 'Local' || topology === 'kubernetes.io/hostname';
  const isPooled = topology === 'openyurt.io/nodepool' || topology === 'kubernetes.io/zone';
  const port = spec?.ports?.find(({ protocol = 'TCP' }) => protocol === 'TCP')?.port;
  const address = spec?.clusterIP;
  return {
    reach: isLocal ? 'node' : isPooled ? 'pool' : 'cluster',
    endpoints: new Map(),
    socket: port && address && address !== 'None' ? { address, port } : undefined,
  };
}
