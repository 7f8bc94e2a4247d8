import { mapConcurrently, pause } from '../../async.js';
import { evict } from '../../cluster/pods/changes.js';
import { type PodInfo, podName, PODS_PATH, slimPod } from '../../cluster/pods/pods.js';
import { messageOf } from '../../errors.js';
import type { KubeClient, KubeReader } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import { podPath } from '../../kube/paths.js';
import type { Pod } from '../../kube/types.js';
import { didYouMean } from '../../text.js';
import type { Marker } from './marks.js';

const LOOK_EVERY_MS = 100;
const ASK_EVERY_MS = 1000;
const ASK_WIDTH = 16;
// A pod outlasts its grace period by a moment, while its kubelet cleans up.
const CLEAN_UP_MS = 3000;
const FORCE_AHEAD_MS = 10_000;
// A controller replaces a pod a moment after it goes, and the replacement may come back here.
const REPLACEMENT_MS = 1000;

export const CAME_LATER = 'it came after the node was marked';

/** What an evacuation needs in order to run. */
export interface Evacuator {
  client: KubeClient;
  /** The client that marks the Node, if that needs another identity than `client` has. */
  marker?: Marker;
  signal: AbortSignal;
  log: (line: string) => void;
}

export interface DrainOptions {
  node: string;
  withinMs: number;
  /** The last part of `withinMs`, kept for system pods. */
  systemGraceMs: number;
  /** The pods to leave running, as NAMESPACE/NAME. */
  excluded: readonly string[];
  force: boolean;
}

/** What became of one pod in a drain. `-o json` prints this as it is. */
export interface PodOutcome {
  name: string;
  state: 'planned' | 'evicted' | 'deleted' | 'kept' | 'left';
  reason?: string;
}

type DrainPod = PodInfo & { graceSeconds: number; createdAt: number };

interface Removal {
  pod: DrainPod;
  /** The time by which the pod should be gone. */
  by: number;
  askAt: number;
  how?: 'evicted' | 'deleted';
  blocker?: string;
}

function slimDrainPod(pod: Pod): DrainPod {
  const [graceSeconds, createdAt] = [
    pod.spec?.terminationGracePeriodSeconds ?? 30,
    Date.parse(pod.metadata.creationTimestamp ?? ''),
  ];
  return { ...slimPod(pod), graceSeconds, createdAt };
}

// A pod that finishes no longer matches this selector, so the watch reports it as deleted.
const unfinishedPodsOn = (node: string): Record<string, string> => ({
  fieldSelector: `spec.nodeName=${node},status.phase!=Succeeded,status.phase!=Failed`,
});

function whyKept(pod: PodInfo, { excluded }: DrainOptions): string | undefined {
  if (excluded.includes(podName(pod))) return 'it is excluded';
  return pod.owner === 'Node'
    ? 'it is a static pod'
    : pod.owner === 'DaemonSet'
      ? 'it belongs to a DaemonSet'
      : undefined;
}

export async function planDrain(reader: KubeReader, options: DrainOptions): Promise<PodOutcome[]> {
  const { items } = await reader.list(PODS_PATH, unfinishedPodsOn(options.node), slimDrainPod);
  return items.map((pod) => ({
    name: podName(pod),
    state: whyKept(pod, options) ? 'kept' : 'planned',
    reason: whyKept(pod, options),
  }));
}

/** Removes ordinary pods, then system pods, until none is left, the deadline comes or the signal fires. */
export async function drain(
  { client, signal, log }: Evacuator,
  options: DrainOptions,
  deadline: number,
): Promise<PodOutcome[]> {
  const pods = new Informer(client, {
    path: PODS_PATH,
    query: unfinishedPodsOn(options.node),
    slim: slimDrainPod,
    keyOf: ({ uid }) => uid,
    onChange: () => undefined,
  });
  await pods.start();
  const names = pods.values().map(podName);
  for (const name of options.excluded.filter((name) => !names.includes(name))) {
    log(`warning: the excluded pod ${name} is not on ${options.node}. ${didYouMean(name, names)}`.trimEnd());
  }
  const markedAt = client.serverNow();
  const systemTurn = deadline - options.systemGraceMs;
  const removals = new Map<string, Removal>();
  const remaining = (): Removal[] => {
    // A pod created after the node was marked tolerates or ignores the mark, and so would its replacement.
    for (const pod of pods
      .values()
      .filter((pod) => !removals.has(pod.uid) && !whyKept(pod, options) && pod.createdAt <= markedAt)) {
      removals.set(pod.uid, { pod, by: pod.system ? deadline : systemTurn, askAt: 0 });
    }
    return [...removals.values()].filter(({ pod }) => pods.get(pod.uid));
  };

  try {
    for (let left = remaining(); left.length > 0 && Date.now() < deadline && !signal.aborted; left = remaining()) {
      const isSystemTurn = Date.now() >= systemTurn || left.every(({ pod }) => pod.system);
      const due = left.filter(({ pod, how, askAt }) => !how && Date.now() >= askAt && (isSystemTurn || !pod.system));
      await mapConcurrently(due, ASK_WIDTH, (removal) => tryToRemove(client, removal, options, deadline));
      await pause(LOOK_EVERY_MS, signal);
    }
    const mayBeReplaced = [...removals.values()].some(({ pod }) => pod.owner);
    if (mayBeReplaced) await pause(Math.max(0, Math.min(REPLACEMENT_MS, deadline - Date.now())), signal);
  } finally {
    pods.stop();
  }
  const gone = [...removals.values()].filter(({ pod }) => !pods.get(pod.uid));
  return [
    ...gone.map(({ pod, how = 'evicted' }): PodOutcome => ({ name: podName(pod), state: how })),
    ...pods.values().map((pod): PodOutcome => {
      const kept = whyKept(pod, options);
      return { name: podName(pod), state: kept ? 'kept' : 'left', reason: kept ?? whyLeft(removals.get(pod.uid)) };
    }),
  ];
}

function whyLeft(removal: Removal | undefined): string {
  if (!removal) return CAME_LATER;
  return removal.how ? 'it is still stopping' : (removal.blocker ?? 'its turn had not come');
}

async function tryToRemove(
  client: KubeClient,
  removal: Removal,
  options: DrainOptions,
  deadline: number,
): Promise<void> {
  const { pod, by } = removal;
  const leftMs = (Date.now() < by ? by : deadline) - Date.now();
  // Never zero, which would remove the pod from the API while it still runs.
  const gracePeriodSeconds = Math.max(1, Math.min(pod.graceSeconds, Math.floor((leftMs - CLEAN_UP_MS) / 1000)));
  const turnMs = pod.system ? options.systemGraceMs : options.withinMs - options.systemGraceMs;
  const isShort = Date.now() >= by - Math.min(FORCE_AHEAD_MS, turnMs / 2);
  removal.askAt = Date.now() + ASK_EVERY_MS;
  try {
    removal.blocker = await evict(client, pod, gracePeriodSeconds);
  } catch (error) {
    removal.blocker = messageOf(error);
  }
  if (removal.blocker === undefined) removal.how = 'evicted';
  else if (options.force && isShort) {
    const deletion = client.delete(podPath(pod), { uid: pod.uid }, { gracePeriodSeconds });
    await deletion.then(
      () => (removal.how = 'deleted'),
      (error: unknown) => (removal.blocker = messageOf(error)),
    );
  }
}
