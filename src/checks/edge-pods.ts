import { readRecord } from '../cluster/nodes/conversion.js';
import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { listPodsOn } from '../cluster/pods/on-nodes.js';
import { type PodInfo, secondsTolerated, slimPod } from '../cluster/pods/pods.js';
import { NETWORK_AGENTS } from '../components/hub/network-agents.js';
import { parseDuration } from '../duration.js';
import type { NodeStatus } from '../engine/nodes/node-status.js';
import type { KubeReader } from '../kube/client.js';
import type { Pod } from '../kube/types.js';
import { startsWithoutPull } from '../servant/features.js';
import { type NetworkPod, networkVariablesOf } from './autonomy/network-pods.js';
import { addToWorkloads, type EdgeWorkload } from './edge-workloads.js';

/** A summary of the pods on edge nodes, with only what could cause trouble in an outage. */
export interface EdgePods {
  /** The pods that Kubernetes would evict sooner than their node's autonomy promises. */
  withShortTolerations: PodInfo[];
  /** The pods of kube-proxy and the CNI. */
  network: NetworkPod[];
  workloads: EdgeWorkload[];
  /** By a CronJob's NAMESPACE/NAME: the nodes that have one of its pods, finished or not. */
  cronJobs: ReadonlyMap<string, ReadonlySet<string>>;
  /** The uids of the pods that have not been ready for a while, on nodes that are online. */
  unready: ReadonlySet<string>;
}

/** Every pod field that this function reads must be in the `detailed` schema of every-pod.ts. */
export async function readEdgePods(
  reader: KubeReader,
  nodes: readonly (NodeInfo & { nodeStatus: NodeStatus })[],
  fleetSize: number,
): Promise<EdgePods> {
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const isPast = (time = ''): boolean => reader.serverNow() - Date.parse(time) >= GRACE_MS;
  const unready = new Set<string>();
  const cronJobs = new Map<string, Set<string>>();
  const workloads = new Map<string, EdgeWorkload>();
  const ofInterest = (pod: Pod): (EdgePods['network'][number] & { isNetwork: boolean }) | undefined => {
    const node = byName.get(pod.spec?.nodeName ?? '');
    const autonomy = node?.nodeStatus.autonomy;
    if (!autonomy) return undefined;
    const info = slimPod(pod);
    // A CronJob's Jobs have its name, and the minute for which they were made.
    const [, cronJob] = (info.owner === 'Job' && /^(.+)-\d{8,}$/.exec(info.ownerName ?? '')) || [];
    if (cronJob)
      cronJobs.set(
        `${info.namespace}/${cronJob}`,
        (cronJobs.get(`${info.namespace}/${cronJob}`) ?? new Set<string>()).add(node.name),
      );
    if (info.finished || info.terminating) return undefined;
    const { record } = readRecord(node);
    // A static pod's manifest does not pass through the agent.
    addToWorkloads(
      workloads,
      pod,
      info.owner !== 'Node' && record?.role === 'edge' && startsWithoutPull({ ...node, record }),
    );
    if (info.owner === 'Node') return undefined;
    const ready = pod.status?.conditions?.find(({ type }) => type === 'Ready');
    if (node.ready && ready?.status === 'False' && isPast(ready.lastTransitionTime)) unready.add(info.uid);
    if (info.owner === 'DaemonSet')
      return NETWORK_AGENTS.has(info.ownerName ?? '')
        ? { ...info, isNetwork: true, variables: networkVariablesOf(pod) }
        : undefined;
    const promised = autonomy === 'forever' ? Infinity : Math.floor((parseDuration(autonomy) ?? 0) / 1000);
    const isImpatient = isPast(pod.metadata.creationTimestamp) && secondsTolerated(pod) < promised;
    return isImpatient ? { ...info, isNetwork: false } : undefined;
  };
  const autonomous = nodes.filter(({ nodeStatus }) => nodeStatus.autonomy).map(({ name }) => name);
  const items = await listPodsOn(reader, autonomous, fleetSize, ofInterest, 'detailed');
  return {
    withShortTolerations: items.filter(({ isNetwork }) => !isNetwork),
    network: items.filter(({ isNetwork }) => isNetwork),
    workloads: [...workloads.values()],
    unready,
    cronJobs,
  };
}

/** How long a controller gets to act on a change before a check reports it. */
export const GRACE_MS = 5000;
