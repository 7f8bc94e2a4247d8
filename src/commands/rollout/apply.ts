import { mapConcurrently } from '../../async.js';
import type { NodeIdentity } from '../../cluster/nodes/nodes.js';
import { podName } from '../../cluster/pods/pods.js';
import { groupBy } from '../../collections.js';
import { type Session, signatureOf } from '../../engine/change-cluster.js';
import { LaterHolds } from '../../engine/nodes/later-holds.js';
import { failed, failedBy, leftOut } from '../../engine/nodes/node-rollout.js';
import { rollOut } from '../../engine/nodes/rollout.js';
import { NOT_READY, YIELDED } from '../../engine/nodes/skip-reasons.js';
import { watchCanaries } from '../../engine/pace/canaries.js';
import { FailureBudget } from '../../engine/pace/failure-budget.js';
import type { RolloutItem } from '../../engine/pace/rollout-item.js';
import { YurtctlError } from '../../errors.js';
import { podPath } from '../../kube/paths.js';
import type { NodeResult, Problem } from '../../results.js';
import { Informers } from './informers.js';
import { canarySilent, deletionOf, isReplacing, type RolloutPlan, type RolloutStep, whyClosed } from './plan.js';
import { PrePull, type SwapSession } from './pre-pull.js';
import { pullOnly, type SwapFailure, type SwapHooks, swapPod, TEMPLATE_CHANGED, WENT_OFFLINE } from './swap.js';
import { rollbackHint, verdictOn, VerdictStore, whyFailing, whyRejected } from './verdicts.js';
import type { WorkloadPod } from './workload.js';

// If a pull fails on this many nodes and has worked on none, the spec is at fault and the run stops.
const PULL_FAILURES_UNTIL_STOP = 3;
const COUNT_FAILING_EVERY_MS = 250;
// Stands in for the pool of unscheduled pods. No real pool can have this name.
const UNSCHEDULED = '/';

export async function applyRollout(plan: RolloutPlan, base: Session): Promise<void> {
  const { observed, steps, stalePods, unscheduled } = plan;
  const { client, emit, signal } = base;
  const store = new VerdictStore(client, observed.workload, plan.verdicts);
  const session = { ...base, observed, informers: new Informers(client, observed) };
  if (plan.clearsVerdict) await store.change(() => ({}));
  if (observed.options.rolloutState) observed.options.rolloutState.hasDecided = true;
  await mapConcurrently(stalePods, client.concurrency, (pod) => new PrePull(session, [pod]).remove());
  if (steps.length + unscheduled.length === 0) return;
  await session.informers.during(async () => {
    for (const pod of unscheduled) await replaceUnscheduled(session, pod);
    emit({ type: 'rollout', total: steps.length });
    await new RolloutPass(session, store).rollOut(steps);
  });
  signal.throwIfAborted();
}

async function replaceUnscheduled(
  { client, informers, observed, report, signal }: SwapSession,
  pod: WorkloadPod,
): Promise<void> {
  await client.delete(podPath(pod), { uid: pod.uid });
  report.setObject(deletionOf(pod, true));
  const successor = (): WorkloadPod | undefined => informers.successorIn(pod.slot, pod.uid);
  if (
    await informers.until(
      '',
      () => successor()?.ready || undefined,
      Date.now() + observed.options.readyTimeoutMs,
      signal,
    )
  )
    return;
  signal.throwIfAborted();
  const message = `${podName(pod)} was made again, and is not ready: ${successor()?.trouble ?? 'it has no successor'}`;
  throw new YurtctlError(
    'SuccessorNotReady',
    message,
    'No other pod was stopped. Fix that, then run the same command again.',
  );
}

/** One pass of a rollout over the nodes, which records whether the new revision passes or is rejected. */
class RolloutPass implements SwapHooks {
  private readonly holds: LaterHolds;
  private readonly slots: ReadonlyMap<string, string[]>;
  /** The new pods by node, each as it was when it became ready. */
  private readonly successors = new Map<string, WorkloadPod[]>();
  private readonly failureBudget: FailureBudget;
  private readonly pulls = { failures: 0, hasWorked: false };
  private failing: { countedAt: number; why?: Problem } = { countedAt: 0 };

  constructor(
    private readonly session: SwapSession,
    private readonly store: VerdictStore,
  ) {
    const { facts, workload, options } = session.observed;
    const byPool = groupBy(workload.pods.items, ({ node }) => facts.places.get(node)?.pool ?? UNSCHEDULED);
    this.slots = new Map(byPool.map(([pool, pods]) => [pool, pods.map(({ slot }) => slot)]));
    this.holds = new LaterHolds(session.client, facts, true);
    this.failureBudget = options.failureBudget ?? new FailureBudget(options);
    // Canaries that an earlier pass left unwatched are already in the plan, from the stored verdict.
    this.failureBudget.unwatched = [];
  }

  rollOut(steps: readonly RolloutStep[]): Promise<void> {
    const { report, signal, observed } = this.session;
    const { options } = observed;
    const { canaryWaitMs } = options;
    // A download stops no pod, so a pool's nodes need not wait for each other.
    return rollOut(steps, options.prePull === 'only' ? { ...options, maxPerPool: undefined } : options, {
      signal,
      failureBudget: this.failureBudget,
      gate: () => this.gate(),
      work: (step) => this.workOn(step),
      whyNotNow: (step) => this.whyNotNow(step),
      leaveOut: ({ node, planned }, why) => report.setNode({ ...leftOut(node.name, why), role: planned.role }),
      watchCanaries: canaryWaitMs ? (canaries) => this.watch(canaries, canaryWaitMs) : undefined,
      watchesLast: true,
      judge: (passed) => this.pass(passed),
    });
  }

  slotsIn(pool: string): readonly string[] {
    return [...(this.slots.get(pool) ?? []), ...(this.slots.get(UNSCHEDULED) ?? [])];
  }

  notePull(problem: Problem | undefined): SwapFailure | undefined {
    const { pulls } = this;
    pulls.hasWorked ||= problem === undefined;
    const isOfSpec =
      problem !== undefined &&
      problem !== NOT_READY &&
      !pulls.hasWorked &&
      ++pulls.failures >= PULL_FAILURES_UNTIL_STOP;
    return problem && { ...problem, state: isOfSpec ? 'failed' : 'skipped' };
  }

  whyNotNow(step: RolloutStep): Problem | undefined {
    const { client, informers, observed, isLockWanted } = this.session;
    if (informers.hasTemplateChanged) return TEMPLATE_CHANGED;
    return (
      whyRejected(observed.workload, this.store.verdicts) ??
      (isReplacing(step) ? (this.whyFailing() ?? this.holds.whyHeld(step.node.name)) : undefined) ??
      (isLockWanted() ? YIELDED : whyClosed(step, observed.options, client.serverNow()))
    );
  }

  /** Records a canary before its pod is evicted, so that no later run takes the revision for untried. */
  async prepare({ node, canaryGroup }: RolloutStep): Promise<void> {
    const isCanary =
      canaryGroup !== undefined &&
      (this.failureBudget.passedCanaries.get(canaryGroup) ?? 0) < this.session.observed.options.canary;
    if (isCanary)
      await this.store.change(({ canaries }) => ({
        canaries: [...new Set([...canaries, node.name])],
        canaryWaitMs: this.session.observed.options.canaryWaitMs,
      }));
    await this.gate();
  }

  async reject(node: string, { reason, message }: Problem): Promise<string> {
    const { at } = signatureOf(this.session);
    await this.store.change(({ rejection }) => ({
      rejection: rejection ?? { node, reason, message, at },
      canaries: [],
    }));
    return rollbackHint(this.session.observed.workload, this.store.verdicts);
  }

  /** Says whether the new revision is failing, judged by the pods that this pass has seen become ready. */
  private whyFailing(): Problem | undefined {
    const { informers, observed } = this.session;
    if (Date.now() - this.failing.countedAt < COUNT_FAILING_EVERY_MS) return this.failing.why;
    const pods = [...this.successors.values()]
      .flat()
      .flatMap(({ slot }) => informers.successorIn(slot, undefined) ?? [])
      .filter(({ node }) => informers.isOnline(node));
    const share = { updated: pods.length, budget: observed.options.maxFailures };
    const why = whyFailing(
      observed.workload,
      this.store.verdicts,
      pods.filter(({ ready }) => !ready),
      share,
    );
    this.failing = { countedAt: Date.now(), why };
    return why;
  }

  private async gate(): Promise<void> {
    await this.session.whenSafe();
    await this.holds.refresh();
  }

  private async workOn(step: RolloutStep): Promise<NodeResult> {
    const { emit, report, signal, observed } = this.session;
    const { name, role, changes, restartPods } = step.planned;
    emit({ type: 'node-started', name });
    const shortfall = await this.swapAll(step).catch((error: unknown): NodeResult => ({
      ...failedBy(name, error),
      state: error === signal.reason ? 'not-started' : 'failed',
    }));
    const state = observed.options.prePull === 'only' ? 'pulled' : 'updated';
    const result: NodeResult = shortfall ? { name, ...shortfall, role } : { name, role, state, changes, restartPods };
    report.setNode(result);
    emit({ type: 'node-finished', result });
    return result;
  }

  private async swapAll(step: RolloutStep): Promise<SwapFailure | undefined> {
    const { session } = this;
    const { name } = step.node;
    for (const swap of step.swaps) {
      const isPull = swap.kind === 'replace' && session.observed.options.prePull === 'only';
      const shortfall = await (isPull ? pullOnly(session, step, swap, this) : swapPod(session, step, swap, this));
      if (!shortfall) continue;
      const isCanary = verdictOn(this.store.verdicts, session.observed.workload.wanted.hash).canaries.includes(name);
      // A canary that was skipped, or whose pod was not ready before, is replaced by another.
      if (isCanary && shortfall.state === 'skipped')
        await this.store.change(({ canaries }) => ({ canaries: canaries.filter((other) => other !== name) }));
      // A node that goes offline and is no canary is only skipped. Its pre-pull pod stays, so a later run checks it.
      const isMerelyOffline = !isCanary && shortfall.reason === WENT_OFFLINE.reason;
      return isMerelyOffline ? { ...shortfall, state: 'skipped', reason: NOT_READY.reason } : shortfall;
    }
    this.successors.set(
      name,
      step.swaps.flatMap(({ slot }) => session.informers.successorIn(slot, undefined) ?? []),
    );
    return undefined;
  }

  /** Watches the canaries. One that goes offline stays a canary, since either the revision or the uplink may be why. */
  private async watch(canaries: readonly RolloutItem[], waitMs: number): Promise<RolloutItem[] | undefined> {
    const { informers, report } = this.session;
    const examine = ({ name }: NodeIdentity): string | undefined => {
      if (!informers.isOnline(name)) return 'it was offline';
      const troubles = (this.successors.get(name) ?? []).map((first) => {
        const pod = informers.successorIn(first.slot, undefined);
        if (pod?.uid !== first.uid) return `${first.name} was gone`;
        return pod.restarts > first.restarts ? `${pod.name} had restarted` : pod.trouble && `${pod.name} was not ready`;
      });
      return troubles.find(Boolean);
    };
    const troubles = await watchCanaries(
      this.session,
      examine,
      canaries.map(({ node }) => node),
      waitMs,
    );
    for (const [name, trouble] of troubles ?? [])
      report.setNode(
        informers.isOnline(name)
          ? failed(name, { ...trouble, hint: await this.reject(name, trouble) })
          : { ...failed(name, canarySilent(name)), state: 'running' },
      );
    return troubles && canaries.filter(({ node }) => troubles.has(node.name));
  }

  private async pass(canaries: readonly RolloutItem[]): Promise<void> {
    if (canaries.length === 0) return;
    await this.store.change((verdict) => {
      const passed = { ...verdict.passed };
      for (const { canaryGroup = '' } of canaries) passed[canaryGroup] = (passed[canaryGroup] ?? 0) + 1;
      return { passed, canaries: verdict.canaries.filter((name) => !canaries.some(({ node }) => node.name === name)) };
    });
  }
}
