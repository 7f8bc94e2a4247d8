import { unlessStatus } from '../kube/api-error.js';
import type { KubeReader } from '../kube/client.js';
import type { EndpointSlice, Manifest, Service } from '../kube/types.js';
import type { NodeInfo } from './nodes/nodes.js';
import { declaredReach, isClusterService, type Reach, SLICE_OF, TOPOLOGY } from './topology.js';

export const MONTH_MS = 30 * 86_400_000;

export interface ServiceInfo {
  reach: Reach;
  /** The Service's topology annotation, or else its Namespace's, keeps calls at their site. */
  isSiteOnly: boolean;
  /** Calls may cross sites, and nothing says that this is meant. A misspelt annotation says nothing. */
  isUndeclared: boolean;
  /** An unrecognized value of the topology annotation, on the Service or its Namespace. */
  unknownValue?: string;
  /** A Service without a selector may lead to something that is not a pod, and that may well be at the site. */
  hasSelector: boolean;
  /** The node of each ready endpoint, by its pod as NAMESPACE/NAME. */
  endpoints: Map<string, string>;
  /** The node of every endpoint, with one address each. Includes unready endpoints, as those of an offline site are. */
  hosts: Map<string, string | undefined>;
  /** The size of the Service's EndpointSlices as JSON, each counted once for every change in a month. */
  monthlyBytes: number;
  /** The cluster IP and first TCP port. Undefined if the Service is headless, or has no TCP port. */
  socket?: { address: string; port: number; nodePort?: number };
}

export interface Services {
  /** By NAMESPACE/NAME. */
  services: Map<string, ServiceInfo>;
  /** These credentials may not list Namespaces, so only the Services' own annotations count. */
  areNamespacesUnread: boolean;
}

/** Lists the Services without their endpoints, which `readServices` adds. */
export async function listServices(reader: KubeReader): Promise<Services> {
  const ifAnnotated = ({ metadata: { name, annotations } }: Manifest): [string, string] | undefined =>
    annotations?.[TOPOLOGY] === undefined ? undefined : [name, annotations[TOPOLOGY]];
  const namespaces = await unlessStatus(reader.list('/api/v1/namespaces', {}, ifAnnotated), 403);
  const inherited = new Map(namespaces?.items);
  const slim = (service: Service): [string, ServiceInfo] | undefined => {
    const { namespace = '', name, annotations } = service.metadata;
    const [own, ofNamespace] = [annotations?.[TOPOLOGY], inherited.get(namespace)];
    const unknownValue = [own, ofNamespace].find((value) => value !== undefined && !declaredReach(value));
    const info = { ...slimService(service, declaredReach(own, ofNamespace)), unknownValue };
    return isClusterService(service) ? undefined : [`${namespace}/${name}`, info];
  };
  const { items } = await reader.list('/api/v1/services', {}, slim);
  return { services: new Map(items), areNamespacesUnread: !namespaces };
}

export async function readServices(reader: KubeReader): Promise<Services> {
  const listed = await listServices(reader);
  const noteEndpoints = (slice: EndpointSlice): undefined => {
    const {
      metadata: { namespace = '', labels },
      endpoints,
    } = slice;
    const service = listed.services.get(`${namespace}/${labels?.[SLICE_OF] ?? ''}`);
    if (service) service.monthlyBytes += JSON.stringify(slice).length * changesInAMonth(slice, reader.serverNow());
    for (const { nodeName, conditions, targetRef, addresses } of endpoints ?? []) {
      if (!service || !nodeName || conditions?.terminating) continue;
      service.hosts.set(nodeName, addresses[0]);
      if (conditions?.ready !== false)
        service.endpoints.set(`${namespace}/${targetRef?.name ?? addresses.join()}`, nodeName);
    }
  };
  if (listed.services.size > 0) await reader.list('/apis/discovery.k8s.io/v1/endpointslices', {}, noteEndpoints);
  return listed;
}

/** Returns those of `nodes` on which a cluster-wide Service has a pod that only the pod network reaches. */
export function exposedOn(
  { reach, hosts }: ServiceInfo,
  nodes: ReadonlyMap<string, Pick<NodeInfo, 'addresses'>>,
): string[] {
  if (reach !== 'cluster') return [];
  return [...hosts].flatMap(([node, address = '']) =>
    nodes.get(node)?.addresses.includes(address) === false ? [node] : [],
  );
}

/** A slice's generation counts its changes. A young slice's first busy hours are not extrapolated to a month. */
function changesInAMonth({ metadata: { generation = 1, creationTimestamp = '' } }: EndpointSlice, now: number): number {
  return (generation * MONTH_MS) / Math.max(MONTH_MS, now - Date.parse(creationTimestamp));
}

function slimService({ spec = {} }: Service, declared: Reach | undefined): ServiceInfo {
  const { clusterIP: address, ports = [], internalTrafficPolicy, externalTrafficPolicy } = spec;
  const hasAddress = !!address && address !== 'None';
  // internalTrafficPolicy applies to neither a headless Service's name nor a node port.
  const isLocal = hasAddress && internalTrafficPolicy === 'Local';
  const crossesByNodePort = ports.some(({ nodePort }) => nodePort) && externalTrafficPolicy !== 'Local';
  const tcp = ports.find(({ protocol = 'TCP' }) => protocol === 'TCP');
  return {
    reach: isLocal ? 'node' : (declared ?? 'cluster'),
    isSiteOnly: declared === 'node' || declared === 'pool',
    isUndeclared: declared === undefined && (!isLocal || crossesByNodePort),
    hasSelector: spec.selector !== undefined,
    endpoints: new Map(),
    hosts: new Map(),
    monthlyBytes: 0,
    socket: tcp && hasAddress ? { address, port: tcp.port, nodePort: tcp.nodePort } : undefined,
  };
}
