import { evictPods } from '../../cluster/pods/evictions.js';
import { NOT_READY } from '../../engine/nodes/skip-reasons.js';
import type { Problem } from '../../results.js';
import { shellLine } from '../../text.js';
import { explainWait, stuckDetector } from '../../waiting.js';
import type { RolloutStep, Swap } from './plan.js';
import { PrePull, type Replacement, type SwapSession } from './pre-pull.js';
import { whyNoHost, whyOutOfOrder } from './successors.js';
import { isServing, type WorkloadPod } from './workload.js';

const SUCCESSOR_NOT_READY = 'SuccessorNotReady';

export const TEMPLATE_CHANGED: Problem = {
  reason: 'TemplateChanged',
  message: 'someone changed the workload during this run',
  hint: 'Run the same command again, to roll out what it is now.',
};

export const WENT_OFFLINE: Problem = {
  reason: 'OfflineInSwap',
  message: 'it went offline while its pod was being replaced',
  hint: 'Run the same command again when it is back, to see that the new pod gets ready.',
};

const LAST_READY_POD: Problem = {
  reason: 'LastReadyPod',
  message: "its pod is the only one of its site that is ready, and another box's should be",
  hint: 'Fix the other pod, then run the same command again.',
};

/** Why a swap did not succeed, and the state in which that leaves the node. */
export type SwapFailure = Problem & { state: 'skipped' | 'failed' | 'running' };

/** What a swap on one node asks of, and reports to, the rollout as a whole. */
export interface SwapHooks {
  /** Says why no pod may be stopped on the step's node now. */
  whyNotNow: (step: RolloutStep) => Problem | undefined;
  /** Must be awaited before an eviction. */
  prepare: (step: RolloutStep) => Promise<void>;
  /** Records that the revision has failed on the node, and returns a hint on how to roll back. */
  reject: (node: string, problem: Problem) => Promise<string>;
  /** Records a pull's outcome. After a failure, returns whether the node is only skipped or has failed. */
  notePull: (problem: Problem | undefined) => SwapFailure | undefined;
  /** The slots of the workload's pods in a pool, and of those that have no node. */
  slotsIn: (pool: string) => readonly string[];
}

export async function pullOnly(
  session: SwapSession,
  step: RolloutStep,
  swap: Replacement,
  hooks: SwapHooks,
): Promise<SwapFailure | undefined> {
  const prePull = new PrePull(session);
  return hooks.notePull(await prePull.run(step, swap, false).finally(() => prePull.remove()));
}

/** Pre-pulls, evicts and waits. The pre-pull pod stays if the outcome is unknown, so that the next run judges it. */
export async function swapPod(
  session: SwapSession,
  step: RolloutStep,
  swap: Swap,
  hooks: SwapHooks,
): Promise<SwapFailure | undefined> {
  const prePull = new PrePull(session, swap.kind === 'judge' ? swap.prePullPods : []);
  if (swap.kind === 'replace') {
    const early = whyNotStop(session, step, swap, hooks);
    if (early) return { ...early, state: 'skipped' };
    const unpulled = await prePull.run(step, swap, true).catch(async (error: unknown) => {
      await prePull.remove();
      throw error;
    });
    const unstopped = hooks.notePull(unpulled) ?? (await stopPod(session, step, swap, hooks));
    if (unstopped) return prePull.remove().then(() => unstopped);
  }
  const shortfall = await awaitSuccessor(session, step, swap);
  const isRejected = shortfall?.reason === SUCCESSOR_NOT_READY;
  const hint = isRejected ? await hooks.reject(step.node.name, shortfall) : undefined;
  if (shortfall?.state !== 'running') await prePull.remove();
  return shortfall && { ...shortfall, hint: hint ?? shortfall.hint };
}

/** Says why the old pod must not be stopped. It is asked again just before the eviction, as a pull may take an hour. */
function whyNotStop(
  { informers, observed: { workload, options } }: SwapSession,
  step: RolloutStep,
  { old, homes }: Replacement,
  hooks: SwapHooks,
): Problem | undefined {
  if (!informers.isOnline(step.node.name)) return NOT_READY;
  const siblings = (): WorkloadPod[] =>
    hooks
      .slotsIn(step.site)
      .flatMap((slot) => (slot === old.slot ? [] : informers.pods.inGroup(slot)))
      .filter(({ node }) => node === '' || informers.isOnline(node));
  const hasServingSibling = hooks
    .slotsIn(step.site)
    .some((slot) => slot !== old.slot && informers.pods.inGroup(slot).some(isServing));
  const isLast = !hasServingSibling && informers.pods.inGroup(old.slot).some(isServing) && siblings().length > 0;
  return (
    hooks.whyNotNow(step) ??
    whyNoHost(
      workload,
      homes.flatMap(({ name }) => informers.nodes.get(name) ?? []),
    ) ??
    whyOutOfOrder(workload, old, () => informers.pods.values()) ??
    // Whoever allows more than one pod of a pool at a time has accepted losing the site's last ready pod.
    (isLast && options.maxPerPool === 1 ? LAST_READY_POD : undefined)
  );
}

async function stopPod(
  session: SwapSession,
  step: RolloutStep,
  swap: Replacement,
  hooks: SwapHooks,
): Promise<SwapFailure | undefined> {
  const { client, emit, signal, observed } = session;
  await hooks.prepare(step);
  let why: Problem | undefined;
  const mayGoOn = (): boolean => !signal.aborted && !(why = whyNotStop(session, step, swap, hooks));
  const staying = await evictPods(
    client,
    [swap.old],
    { timeoutMs: observed.options.readyTimeoutMs, signal, emit },
    mayGoOn,
  );
  if (staying.length === 0) return undefined;
  signal.throwIfAborted();
  if (why) return { ...why, state: 'skipped' };
  return {
    state: 'failed',
    reason: 'DisruptionBudget',
    message: `a disruption budget did not let ${swap.old.name} go`,
    hint: `No pod was stopped there. See \`${shellLine('kubectl', '-n', swap.old.namespace, 'get', 'pdb')}\`: a dark site's pods count as unavailable.`,
  };
}

async function awaitSuccessor(
  session: SwapSession,
  { node }: RolloutStep,
  swap: Swap,
): Promise<SwapFailure | undefined> {
  const { informers, observed, emit, signal } = session;
  const { workload, options } = observed;
  const oldUid = swap.kind === 'replace' ? swap.old.uid : swap.oldUid;
  const minReadyMs = (workload.object.spec?.minReadySeconds ?? 0) * 1000;
  const graceMs = (workload.podSpec.terminationGracePeriodSeconds ?? 30) * 1000;
  const [tell, isStuck] = [explainWait(emit, node.name), stuckDetector()];
  const isOldThere = (): boolean => informers.pods.inGroup(swap.slot).some(({ uid }) => uid === oldUid);
  const [startedAt, limitMs] = [Date.now(), options.readyTimeoutMs + minReadyMs];
  let [readySince, goneAt] = [Infinity, Infinity];

  const look = (): SwapFailure | 'ready' | undefined => {
    const successor = informers.successorIn(swap.slot, oldUid);
    if (!informers.isOnline(successor?.node || node.name)) return { ...WENT_OFFLINE, state: 'running' };
    if (successor && successor.revision !== workload.wanted.hash) return { ...TEMPLATE_CHANGED, state: 'skipped' };
    readySince = successor?.ready ? Math.min(readySince, Date.now()) : Infinity;
    if (Date.now() - readySince >= minReadyMs) return 'ready';
    if (!isOldThere()) goneAt = Math.min(goneAt, Date.now());
    const why = successor
      ? `${successor.name}: ${successor.trouble ?? 'it has not been ready for minReadySeconds'}`
      : isOldThere()
        ? 'the old pod has not ended'
        : 'its controller has made no new pod';
    tell(why);
    const isLate = Date.now() > (goneAt < Infinity ? goneAt : startedAt + graceMs) + limitMs;
    if (!isStuck(successor?.cannotStart === true) && !isLate) return undefined;
    if (isOldThere())
      return { state: 'failed', reason: 'OldPodStuck', message: why, hint: 'See what holds it, such as a finalizer.' };
    if (swap.wasReady) return { state: 'failed', reason: SUCCESSOR_NOT_READY, message: why, hint: '' };
    // The old pod was not ready either, so this failure says nothing about the new revision.
    return {
      state: 'skipped',
      reason: 'StillNotReady',
      message: `its pod was not ready before, and is not now: ${why}`,
      hint: 'Look at that node.',
    };
  };
  const outcome = await informers.until(node.name, look, Infinity, signal);
  if (outcome === 'ready') return undefined;
  return (
    outcome ?? {
      state: 'running',
      reason: 'Interrupted',
      message: 'the run stopped while its pod was being replaced',
      hint: 'Run the same command again.',
    }
  );
}
