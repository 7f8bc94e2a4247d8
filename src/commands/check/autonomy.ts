import { type Check, type Finding, onNodes } from '../../checks/check.js';
import { readRecord } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { onThese } from '../../cluster/nodes/repairs.js';
import { listPodsOn } from '../../cluster/pods/on-nodes.js';
import { nodesOf, type PodInfo, podName, secondsTolerated, slimPod } from '../../cluster/pods/pods.js';
import { NETWORK_AGENTS } from '../../components/hub/network-agents.js';
import { parseDuration } from '../../duration.js';
import type { KubeReader } from '../../kube/client.js';
import type { Pod } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { startsWithoutPull } from '../../servant/features.js';
import { sample, shellLine } from '../../text.js';
import type { ConvertedInput } from './components.js';
import { GRACE_MS } from './fleet.js';
import { networkCheck, type NetworkPod, networkVariablesOf } from './network.js';
import { addToWorkloads, type EdgeWorkload } from './offline/workloads.js';

/** Of the pods on edge nodes, only those that could spoil an outage. */
export interface EdgePods {
  /** Kubernetes would evict these sooner than their node's autonomy says. */
  impatient: PodInfo[];
  network: NetworkPod[];
  workloads: EdgeWorkload[];
  /** By NAMESPACE/NAME: the nodes that have a pod of each, finished or not. */
  cronJobs: ReadonlyMap<string, ReadonlySet<string>>;
  /** The uids of those that have not been ready for a while, on nodes that are online. */
  unready: ReadonlySet<string>;
}

/** A field of a pod that this reads must be among the detailed ones of every-pod.ts. */
export async function readEdgePods(
  reader: KubeReader,
  nodes: ConvertedInput['nodes'],
  fleetSize: number,
): Promise<EdgePods> {
  const byName = new Map(nodes.map((node) => [node.name, node]));
  const isPast = (time = ''): boolean => reader.serverNow() - Date.parse(time) >= GRACE_MS;
  const unready = new Set<string>();
  const cronJobs = new Map<string, Set<string>>();
  const workloads = new Map<string, EdgeWorkload>();
  const ofInterest = (pod: Pod): (EdgePods['network'][number] & { isNetwork: boolean }) | undefined => {
    const node = byName.get(pod.spec?.nodeName ?? '');
    const autonomy = node?.standing.autonomy;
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
  const autonomous = nodes.filter(({ standing }) => standing.autonomy).map(({ name }) => name);
  const items = await listPodsOn(reader, autonomous, fleetSize, ofInterest, 'detailed');
  return {
    impatient: items.filter(({ isNetwork }) => !isNetwork),
    network: items.filter(({ isNetwork }) => isNetwork),
    workloads: [...workloads.values()],
    unready,
    cronJobs,
  };
}

function edgeRecord(node: NodeInfo): { autonomy: string; since: number } | undefined {
  const { record } = readRecord(node);
  return record?.role === 'edge' && record.state === 'converted' ? record : undefined;
}

const marks: Check<ConvertedInput> = {
  name: 'autonomy-marks',
  title: 'autonomous nodes have their label and annotation',
  problem: 'some autonomous nodes lack their label or annotation',
  test({ nodes }) {
    const promised = nodes.filter((node) => (edgeRecord(node)?.autonomy ?? 'off') !== 'off');
    const isInvalid = (autonomy: string | null): boolean =>
      autonomy !== null && autonomy !== 'forever' && parseDuration(autonomy) === undefined;
    return [
      onNodes(
        promised.filter(({ standing }) => standing.autonomy === null),
        {
          severity: 'error',
          message: 'without the edge label, these lose their pods in an outage',
          remedy: 'Put it back:',
        },
        onThese('convert'),
      ),
      onNodes(
        promised.filter(({ standing }) => isInvalid(standing.autonomy)),
        {
          severity: 'error',
          message: 'the autonomy annotation is gone or is no duration, so these lose their pods in an outage',
          remedy: 'Set it again, or give off in place of forever if that is meant:',
        },
        (names) => shellLine('yurtctl', 'markautonomous', '-a', names.join(), '--autonomy-duration', 'forever'),
      ),
    ];
  },
};

const tolerations: Check<ConvertedInput> = {
  name: 'autonomy-tolerations',
  title: 'their pods would not be evicted in an outage',
  problem: 'some pods would be evicted in an outage',
  async test({ inventory, pods }) {
    const { impatient } = await pods;
    // That manager spares the pods itself, and changes no toleration.
    if (releaseNamed(inventory.settings.release).replacesNodeController) return undefined;
    return onNodes(nodesOf(impatient), {
      severity: 'error',
      message: `the tolerations of ${sample(impatient.map(podName), 3)} have not been extended, on`,
      remedy: "yurt-manager's podbinding controller does that. See its log, and run `yurtctl check rbac`.",
    });
  },
};

export const AUTONOMY_CHECKS = [marks, tolerations, networkCheck];
