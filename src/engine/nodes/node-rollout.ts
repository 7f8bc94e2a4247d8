import { mapConcurrently } from '../../async.js';
import type { StoredFailure } from '../../cluster/nodes/last-failure.js';
import { hasGone, NODE_DELETED, type NodeIdentity, type NodeInfo } from '../../cluster/nodes/nodes.js';
import { deleteOwnTokens } from '../../cluster/tokens/servant-tokens.js';
import { messageOf, toYurtctlError } from '../../errors.js';
import type { NodeResult, Problem } from '../../results.js';
import { hintFor } from '../../servant/hints.js';
import type { ServantInformers } from '../../servant/informers.js';
import type { Inspection } from '../../servant/job.js';
import type { JobInfo } from '../../servant/observed.js';
import type { PodCache, PodsOn } from '../../servant/pod-cache.js';
import { QueueGauge } from '../../servant/queue-gauge.js';
import { Servants } from '../../servant/servants.js';
import { explainWait } from '../../waiting.js';
import type { Session } from '../change-cluster.js';
import type { Facts } from '../facts.js';
import type { RunOptions } from '../options.js';
import { watchCanaries, whyUnhealthy } from '../pace/canaries.js';
import { RECORDED_FLAGS } from '../pace/flags.js';
import type { RolloutItem } from '../pace/rollout-item.js';
import { noteOutcome } from './failures.js';
import { LaterHolds } from './later-holds.js';
import { type Rollout, rollOut } from './rollout.js';
import { clearsByWaiting, HELD, skipReasonOf, YIELDED } from './skip-reasons.js';

/** A session, plus what the work on one node needs during a rollout. */
export interface NodeSession extends Session {
  informers: ServantInformers;
  servants: Servants;
  podsNow: PodsOn;
  options: RunOptions;
}

export interface NodeWork<Step> {
  /** The command that retries a failed node. */
  command: StoredFailure['command'];
  facts: Pick<Facts, 'nodes' | 'holds' | 'places'>;
  steps: readonly Step[];
  /** Jobs that earlier runs left on nodes that need no servant now. */
  staleJobs: readonly JobInfo[];
  podCache: PodCache;
  /** Set if the run has its own ConfigMap with the servant's script. */
  inspection?: Inspection;
  work: (step: Step, session: NodeSession) => Promise<NodeResult>;
  judge?: Rollout<Step>['judge'];
}

export function skipped(name: string, why: Problem): NodeResult {
  return { name, role: 'edge', state: 'skipped', ...why };
}

export function leftOut(name: string, why: Problem): NodeResult {
  return {
    name,
    role: 'edge',
    state: clearsByWaiting(why.reason) || why.reason === HELD ? 'skipped' : 'not-started',
    ...why,
  };
}

export function failed(name: string, problem: Problem): NodeResult {
  return { name, role: 'edge', state: 'failed', ...problem };
}

export function failedBy(name: string, error: unknown): NodeResult {
  const { code: reason, message, hint } = toYurtctlError(error);
  return failed(name, { reason, message, hint });
}

/** Works through the nodes, and cleans up after the servants. One node's error never stops another's work. */
export function rollOutNodes<Step extends RolloutItem & { node: NodeInfo }>(
  session: Session,
  options: RunOptions,
  nodeWork: NodeWork<Step>,
): Promise<void> {
  const { client, cluster, emit, report, signal } = session;
  const gauge = new QueueGauge((message) => report.warn(message));
  const patience = { serverMinor: cluster.version.minor, timeoutMs: options.jobTimeoutMs, signal, emit, gauge };
  const pools = new Map(nodeWork.steps.map(({ node, site }) => [node.name, site]));
  const mayStartNow = (node: string): boolean => options.schedule?.allows(pools.get(node), client.serverNow()) ?? true;
  const { facts, inspection, podCache } = nodeWork;
  return Servants.during(
    client,
    facts.nodes,
    { ...patience, mayStartNow, inspection, sharedPods: podCache.servants },
    (servants) => workThrough(session, options, nodeWork, servants),
  );
}

async function workThrough<Step extends RolloutItem & { node: NodeInfo }>(
  session: Session,
  options: RunOptions,
  { command, facts, steps, staleJobs, podCache, work, judge }: NodeWork<Step>,
  servants: Servants,
): Promise<void> {
  const { client, emit, report, signal } = session;
  const { informers } = servants;
  const podsNow = podCache.forRollout(client, informers, signal);

  const holds = new LaterHolds(client, facts, command === 'revert');

  const resultOfError = (name: string, error: unknown): NodeResult => {
    const result = failedBy(name, error);
    if (error !== signal.reason) return result;
    return { ...result, state: servants.visited.has(name) ? 'running' : 'not-started' };
  };

  const workOn = async (step: Step): Promise<NodeResult> => {
    const { name } = step.node;
    emit({ type: 'node-started', name });
    const outcome = await work(step, { ...session, informers, servants, podsNow, options }).catch((error: unknown) =>
      resultOfError(name, error),
    );
    // Any failure may be due to the Node's deletion, which the watch may not have reported yet.
    const isGone = outcome.state === 'failed' && (await hasGone(client, step.node).catch(() => false));
    // `hold` deletes a Job that has not started.
    const held = outcome.reason === 'JobDeleted' && (await holds.refresh(0).then(() => holds.whyHeld(name)));
    const result: NodeResult = isGone
      ? { ...failed(name, NODE_DELETED), state: servants.visited.has(name) ? 'failed' : 'skipped' }
      : held
        ? skipped(name, held)
        : outcome;
    report.setNode(result);
    await noteOutcome(session, command, step.node, result);
    emit({ type: 'node-finished', result });
    return result;
  };

  const watch = async (canaries: readonly RolloutItem[], waitMs: number): Promise<RolloutItem[] | undefined> => {
    const troubles = await watchCanaries(
      session,
      (canary) => whyUnhealthy(informers.current(canary)),
      canaries.map(({ node }) => node),
      waitMs,
    );
    for (const { node } of canaries) {
      const trouble = troubles?.get(node.name);
      if (!trouble) continue;
      report.setNode(failed(node.name, trouble));
      const current = informers.current(node);
      if (current) await noteOutcome(session, command, current, failed(node.name, trouble));
    }
    return troubles && canaries.filter(({ node }) => troubles.has(node.name));
  };

  const { canaryWaitMs, schedule, failureBudget } = options;
  await mapConcurrently(staleJobs, options.concurrency, (job) => servants.remove(job));
  if (steps.length > 0) emit({ type: 'rollout', total: steps.length });
  await rollOut(steps, options, {
    gate: () => session.whenSafe().then(() => holds.refresh()),
    signal,
    work: workOn,
    leaveOut: ({ node, site }, why) => report.setNode({ ...leftOut(node.name, why), pool: site || undefined }),
    whyNotNow: ({ node, site }) =>
      holds.whyHeld(node.name) ?? (session.isLockWanted() ? YIELDED : schedule?.whyNot(site, client.serverNow())),
    watchCanaries: canaryWaitMs ? (canaries) => watch(canaries, canaryWaitMs) : undefined,
    // The last canaries are watched only if the result is recorded, or --follow or --canary-wait was typed.
    watchesLast:
      judge !== undefined || options.followMs !== undefined || RECORDED_FLAGS.canaryWaitMs.name in options.typedPace,
    judge,
    failureBudget,
  });
  signal.throwIfAborted();
  if (steps.length > 0) emit({ type: 'step', message: 'Cleaning up the servant Jobs' });
  await Promise.all([servants.waitForPodsToGo(), servants.areAnyAtWork() || deleteOwnTokens(client)]);
}

/** The node is done and verified by now, so a Job that stays does not make it a failure. */
export async function discardJob({ servants, report }: NodeSession, job: JobInfo): Promise<void> {
  await servants.remove(job).catch((error: unknown) => {
    report.warn(`Job ${job.name} was not deleted, and the next run will delete it: ${messageOf(error)}`);
  });
}

/** A large rollout reaches a node long after the plan was made, so look again before touching its host. */
export async function currentSkipReason(
  { informers, podsNow }: NodeSession,
  planned: NodeIdentity,
): Promise<Problem | undefined> {
  const pods = await podsNow(planned.name);
  const node = informers.current(planned);
  return node ? skipReasonOf(node, pods) : NODE_DELETED;
}

export async function whyNotReadyAgain(
  { informers, emit, options, signal }: NodeSession,
  node: NodeIdentity,
): Promise<Problem | undefined> {
  const tell = explainWait(emit, node.name);
  const look = (): true | undefined => {
    if (informers.current(node)?.ready !== false) return true;
    tell('its servant has succeeded, but it is not Ready');
    return undefined;
  };
  if (await informers.until(node.name, look, Date.now() + options.jobTimeoutMs, signal)) return undefined;
  return {
    reason: 'NotReadyAfterSwitch',
    message: 'its servant succeeded, but the node is not Ready',
    hint: hintFor('NotReadyAfterSwitch', node.name),
  };
}
