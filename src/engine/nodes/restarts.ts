import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { type PodInfo, podName } from '../../cluster/pods/pods.js';
import { WORKLOADS } from '../../components/index.js';
import { EDGE_LABEL } from '../../releases/keys.js';
import type { NodeResult, Role } from '../../results.js';
import { hasFeature } from '../../servant/features.js';

export const RESTART_MODES = ['system', 'all', 'none'] as const;
export type RestartMode = (typeof RESTART_MODES)[number];

// A container learns the API server's address once, when it starts. Behind an open hub it is given the hub's.

export interface Restarts {
  evict: PodInfo[];
  /** Pods that need a restart too, but that no controller would recreate, or that --restart-pods excludes. */
  leave: PodInfo[];
}

export const NO_RESTARTS: Restarts = { evict: [], leave: [] };

const appsOn = (role: Role): string[] => WORKLOADS.filter(({ on }) => on === role).map(({ name }) => name);
// The manager approves the hub's certificates, so it must not come to depend on a hub.
const CLOUD_APPS = appsOn('cloud');
// The pods of these apps leave a node when its edge label is removed.
const EDGE_APPS = appsOn('edge');

type HubTimes = Pick<EdgeRecord, 'since' | 'privateSince' | 'certifiedAt'>;

/** A record's times after a hub opens to pods, as in a first conversion, or turns private and drops its address. */
export function afterHubChange(
  { since, privateSince, certifiedAt }: HubTimes,
  hubExposureChange: 'open' | 'private' | undefined,
  at: number,
): HubTimes {
  if (hubExposureChange === 'open') return { since: at, privateSince: undefined, certifiedAt };
  return { since, privateSince: hubExposureChange === 'private' ? at : privateSince, certifiedAt };
}

/** Pods that started before the switch, or before the host had its CA, bypass the hub, so they would lose the API with the uplink. */
export function restartsAfterConvert(
  pods: readonly PodInfo[],
  switchedAt: number,
  mode: RestartMode = 'system',
  times?: HubTimes,
): Restarts {
  // A node that was in the cloud must give our cloud components back, whatever the mode.
  const misplaced = pods.filter(
    ({ app = '', nodeSelector, terminating }) =>
      CLOUD_APPS.includes(app) && nodeSelector?.[EDGE_LABEL] === 'false' && !terminating,
  );
  const { since = 0, privateSince = 0, certifiedAt = 0 } = times ?? {};
  const trustedAt = Math.max(switchedAt, certifiedAt);
  const hasLostHub = (pod: RunningPod): boolean => startedAtOpenHub(pod, since, privateSince);
  if (mode === 'none') return { evict: misplaced, leave: running(pods, CLOUD_APPS).filter(hasLostHub) };
  const stale = running(pods, []).filter(
    (pod) =>
      !misplaced.includes(pod) &&
      (hasLostHub(pod) ||
        (!CLOUD_APPS.includes(pod.app ?? '') && pod.started.first < trustedAt && (mode === 'all' || pod.system))),
  );
  return { evict: [...misplaced, ...stale.filter(comesBack)], leave: stale.filter((pod) => !comesBack(pod)) };
}

/**
 * Pods that started behind an open hub hold an address that is about to vanish. A private hub gives its address to no
 * pod, but has edited the configuration of system pods on the host's network, such as kube-proxy's.
 */
export function restartsAfterRevert(
  pods: readonly PodInfo[],
  record: Pick<EdgeRecord, 'since' | 'until' | 'privateSince' | 'features' | 'isOpening'>,
  mode: RestartMode = 'system',
): Restarts {
  const { since, until = Infinity, privateSince = since, isOpening } = record;
  const openUntil = hasFeature(record, 'privateHub') && !isOpening ? privateSince : Infinity;
  const usedHub = (pod: RunningPod): boolean =>
    startedAtOpenHub(pod, since, openUntil) || (pod.system && pod.hostNetwork && pod.started.last >= since);
  const stale = running(pods, EDGE_APPS).filter((pod) => pod.started.first < until && (mode === 'all' || usedHub(pod)));
  const isEvicted = (pod: PodInfo): boolean => mode !== 'none' && comesBack(pod);
  return { evict: stale.filter(isEvicted), leave: stale.filter((pod) => !isEvicted(pod)) };
}

export function describeRestarts({ evict, leave }: Restarts): Pick<NodeResult, 'restartPods' | 'leftPods'> {
  return {
    restartPods: evict.length > 0 ? evict.map(podName) : undefined,
    leftPods: leave.length > 0 ? leave.map(podName) : undefined,
  };
}

type RunningPod = PodInfo & Required<Pick<PodInfo, 'started'>>;

/** Whether a pod that may call the API has a container that started between these times. */
function startedAtOpenHub({ started, system, mountsToken }: RunningPod, since: number, until: number): boolean {
  return since < until && started.first < until && started.last >= since && (system || mountsToken);
}

/** Static pods are left out: they use kubeconfig files of their own, and eviction does not restart them. */
function running(pods: readonly PodInfo[], exceptApps: readonly string[]): RunningPod[] {
  return pods.filter(
    (pod): pod is RunningPod =>
      pod.started !== undefined && !pod.terminating && pod.owner !== 'Node' && !exceptApps.includes(pod.app ?? ''),
  );
}

function comesBack({ owner }: PodInfo): boolean {
  return owner !== undefined && owner !== 'Job';
}
