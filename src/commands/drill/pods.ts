import { callsOf } from '../../cluster/pods/calls.js';
import { listPodsOn } from '../../cluster/pods/on-nodes.js';
import { lastSeenOn, type PodInfo, podName, PODS_PATH, secondsTolerated, slimPod } from '../../cluster/pods/pods.js';
import type { KubeReader } from '../../kube/client.js';
import type { Pod } from '../../kube/types.js';
import { SERVANT_APP } from '../../releases/keys.js';

/** How long a pod tolerates an unreachable node before it is evicted. */
export interface PodPatience {
  /** NAMESPACE/NAME. */
  name: string;
  node: string;
  secondsTolerated: number;
}

export interface DrillPod extends PodPatience {
  uid: string;
  /** The pod is ready and has restartPolicy Always, so it must survive the drill. */
  mustLast: boolean;
  isSystem: boolean;
  hasOwnAddress: boolean;
  usesClusterDns: boolean;
  pullsAlways: boolean;
  calls: string[];
}

export async function drillPodsOn(reader: KubeReader, node: string): Promise<DrillPod[]> {
  return (await reader.list(PODS_PATH, lastSeenOn(node), slim)).items;
}

/** Lists only what a plan needs to know of the nodes' pods, since they may be those of a whole fleet. */
export function patienceOfPodsOn(
  reader: KubeReader,
  nodes: readonly string[],
  fleetSize: number,
): Promise<PodPatience[]> {
  return listPodsOn(reader, nodes, fleetSize, (pod) => patienceOf(pod, slimPod(pod)));
}

function patienceOf(pod: Pod, info: PodInfo): PodPatience | undefined {
  if (info.finished || info.terminating || info.app === SERVANT_APP) return undefined;
  // A static pod keeps running even if its mirror pod is evicted.
  return {
    name: podName(info),
    node: info.node,
    secondsTolerated: info.owner === 'Node' ? Infinity : secondsTolerated(pod),
  };
}

function slim(pod: Pod): DrillPod | undefined {
  const info = slimPod(pod);
  const patience = patienceOf(pod, info);
  if (!patience) return undefined;
  const { containers = [], initContainers = [], restartPolicy, hostNetwork, dnsPolicy } = pod.spec ?? {};
  const all = [...initContainers, ...containers];
  const isReady = pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
  return {
    ...patience,
    uid: info.uid,
    mustLast: isReady && restartPolicy === 'Always',
    isSystem: info.system,
    hasOwnAddress: !hostNetwork,
    usesClusterDns: dnsPolicy === 'ClusterFirstWithHostNet' || (dnsPolicy === 'ClusterFirst' && !hostNetwork),
    pullsAlways: all.some(({ imagePullPolicy }) => imagePullPolicy === 'Always'),
    calls: all.flatMap((container) => callsOf(info.namespace, container)),
  };
}
