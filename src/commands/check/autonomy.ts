import { type Check, type Finding, onNodes } from '../../checks/check.js';
import { readRecord } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { onThese } from '../../cluster/nodes/repairs.js';
import { listPodsOn } from '../../cluster/pods/on-nodes.js';
import { type PodInfo, podName, secondsTolerated, slimPod } from '../../cluster/pods/pods.js';
import { groupBy } from '../../collections.js';
import { readHubConfig } from '../../components/hub/config.js';
import { NETWORK_AGENTS } from '../../components/hub/network-agents.js';
import { nodesWith } from '../../components/site-features.js';
import { parseDuration } from '../../duration.js';
import type { KubeReader } from '../../kube/client.js';
import type { Pod } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { agentsIn, uncachedAmong } from '../../settings/cache-agents.js';
import { startsWithoutPull } from '../../servant/features.js';
import { sample, shellLine } from '../../text.js';
import type { ConvertedInput } from './components.js';
import { GRACE_MS } from './fleet.js';
import { addToWorkloads, type EdgeWorkload } from './offline/workloads.js';

/** Of the pods on edge nodes, only those that could spoil an outage. */
export interface EdgePods {
  /** Kubernetes would evict these sooner than their node's autonomy says. */
  impatient: PodInfo[];
  network: (PodInfo & { namesServer?: boolean })[];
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
        ? { ...info, isNetwork: true, namesServer: namesServer(pod) }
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

function namesServer({ spec }: Pod): boolean {
  return spec?.containers.some(({ env }) => env?.some(({ name }) => name === 'KUBERNETES_SERVICE_HOST')) ?? false;
}

const nodesOf = (pods: readonly PodInfo[]): { name: string }[] =>
  [...new Set(pods.map(({ node }) => node))].map((name) => ({ name }));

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

const network: Check<ConvertedInput> = {
  name: 'autonomy-network',
  title: 'kube-proxy, flannel, Cilium and Calico, if there, could start offline',
  problem: "the network's agents could not start offline",
  async test(input) {
    const { reader, nodes, pods, inventory, mend } = input;
    const privateHubs = new Set(nodesWith(input, 'privateHub').map(({ name }) => name));
    const config = await readHubConfig(reader, inventory.settings.hubNamespace);
    const since = new Map(nodes.map((node) => [node.name, edgeRecord(node)?.since ?? 0]));
    return groupBy((await pods).network, ({ ownerName = '' }) => ownerName).flatMap(
      ([daemonSet, same]): (Finding | undefined)[] => {
        const agents = NETWORK_AGENTS.get(daemonSet);
        const uncached = uncachedAmong(agents ?? ['*'], config?.data?.cache_agents);
        const early = same.filter(({ started, node }) => started && started.first < (since.get(node) ?? 0));
        const cacheAgents = [
          ...new Set([...inventory.settings.cacheAgents, ...agentsIn(config?.data?.cache_agents), ...uncached]),
        ].join();
        return [
          onNodes(uncached.length > 0 ? nodesOf(same) : [], {
            severity: 'error',
            message: `the hub does not cache what ${daemonSet} reads, so pods get no network after an offline reboot of`,
            ...(agents
              ? { remedy: 'Add its User-Agents:', command: mend('--cache-agents', cacheAgents) }
              : { remedy: 'It has no User-Agent by which the hub could cache for it alone. Use flannel at the edge.' }),
          }),
          onNodes(nodesOf(same.filter((pod) => pod.namesServer && privateHubs.has(pod.node))), {
            severity: 'error',
            message: `${daemonSet} sets KUBERNETES_SERVICE_HOST itself, and so bypasses the private hub, on`,
            remedy: 'Take that variable out, or convert with --no-private-hub, which lets every pod use the hub.',
          }),
          onNodes(
            nodesOf(early),
            {
              severity: 'error',
              message: `${daemonSet} started before the conversion, and so bypasses the hub, on`,
              remedy: 'Restart the system pods that started too early, and no others:',
            },
            onThese('convert', '--restart-pods', 'system'),
          ),
        ];
      },
    );
  },
};

export const AUTONOMY_CHECKS = [marks, tolerations, network];
