// The EndpointSlice controller's work, for the pods of one node.
import * as v from 'valibot';
import { hasFinished } from '../../cluster/pods/images.js';
import { SLICE_OF } from '../../cluster/topology.js';
import { shortHash } from '../../hash.js';
import type { Container, EndpointSlice, Labels, Pod, Service } from '../../kube/types.js';
import { familyOf } from '../network.js';
import { type Backend, port } from './backend-schema.js';
import { withReadiness } from './table.js';

const HEADLESS = 'service.kubernetes.io/headless';
const HINT_ANNOTATIONS = ['service.kubernetes.io/topology-mode', 'service.kubernetes.io/topology-aware-hints'];

/** The parts of a Service that are needed to build its EndpointSlices from its pods. */
export interface SliceTemplate {
  selector: Labels;
  labels: Labels;
  ports: NonNullable<NonNullable<Service['spec']>['ports']>;
  families: string[];
}

/** The fields of a Pod that are needed to build EndpointSlices. */
export interface BackendPod extends Pick<Backend, 'uid' | 'addresses' | 'hostname' | 'isServing' | 'isTerminating'> {
  name: string;
  namespace: string;
  labels: Labels;
  subdomain: string | undefined;
  ports: NonNullable<Container['ports']>;
}

/** Returns undefined for a Service with no selector, or with topology hints, which depend on the whole cluster. */
export function sliceTemplate({ metadata, spec = {} }: Service): SliceTemplate | undefined {
  const { selector = {}, ports = [], ipFamilies: families = [] } = spec;
  const hasHints = !!spec.trafficDistribution || HINT_ANNOTATIONS.some((key) => metadata.annotations?.[key]);
  if (Object.keys(selector).length === 0 || spec.type === 'ExternalName' || hasHints) return undefined;
  const labels = {
    ...metadata.labels,
    [SLICE_OF]: metadata.name,
    ...(spec.clusterIP === 'None' && { [HEADLESS]: '' }),
  };
  return { selector, labels, ports, families };
}

export function backendPod(pod: Pod): BackendPod {
  const { metadata, spec, status } = pod;
  const { name, namespace = '', uid = '', labels = {} } = metadata;
  const sidecars = spec?.initContainers?.filter(({ restartPolicy }) => restartPolicy === 'Always') ?? [];
  return {
    ...{ name, namespace, uid, labels, hostname: spec?.hostname, subdomain: spec?.subdomain },
    ports: [...(spec?.containers ?? []), ...sidecars].flatMap(({ ports = [] }) => ports),
    addresses: hasFinished(pod) ? [] : (status?.podIPs ?? []).map(({ ip }) => ip),
    isServing: status?.conditions?.some(({ type, status: holds }) => type === 'Ready' && holds === 'True') ?? false,
    isTerminating: metadata.deletionTimestamp !== undefined,
  };
}

/** `pods` are those of the Service's namespace. */
export function backendsOf(
  { selector, labels, ports, families }: SliceTemplate,
  pods: readonly BackendPod[],
): Backend[] {
  const isSelected = (pod: BackendPod): boolean =>
    pod.addresses.length > 0 && Object.entries(selector).every(([key, value]) => pod.labels[key] === value);
  const portsOf = (pod: BackendPod): Backend['ports'] =>
    ports.flatMap(({ name = '', protocol = 'TCP', appProtocol, port: own, targetPort = own }) => {
      const named = pod.ports.find((one) => one.name === targetPort && (one.protocol ?? 'TCP') === protocol);
      const number = typeof targetPort === 'number' ? targetPort : named?.containerPort;
      return number ? [v.parse(port, { name, port: number, protocol, appProtocol })] : [];
    });
  const isOfService = (address: string): boolean => families.some((one) => one.toLowerCase() === familyOf(address));
  return pods.filter(isSelected).map((pod) => ({
    ...{ pod: pod.name, uid: pod.uid, addresses: pod.addresses.filter(isOfService), ports: portsOf(pod) },
    hostname: pod.subdomain === labels[SLICE_OF] ? pod.hostname : undefined,
    ...{ isServing: pod.isServing, isTerminating: pod.isTerminating },
  }));
}

/** Returns one slice for each of the Service's address families in which the pod has an address. */
export function slicesOfBackend(
  { namespace, publishesNotReady }: { namespace: string; publishesNotReady: boolean },
  { labels, families }: SliceTemplate,
  nodeName: string,
  { pod, uid, addresses, ports, hostname, isServing, isTerminating }: Backend,
): EndpointSlice[] {
  return families.flatMap((addressType) => {
    const address = addresses.find((one) => familyOf(one) === addressType.toLowerCase());
    if (address === undefined) return [];
    const name = `yurtctl-${shortHash([labels[SLICE_OF], nodeName, uid, addressType])}`;
    const targetRef = { kind: 'Pod', namespace, name: pod, uid };
    const endpoint = {
      addresses: [address],
      conditions: { terminating: isTerminating },
      hostname,
      targetRef,
      nodeName,
    };
    const endpoints = [withReadiness(endpoint, isServing, publishesNotReady)];
    // A client may tell objects apart by their uid.
    return [{ metadata: { name, namespace, uid: name, labels }, addressType, ports, endpoints }];
  });
}
