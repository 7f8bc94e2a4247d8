import { mapInWindow } from '../../async.js';
import type { StoredFailure } from '../../cluster/nodes/last-failure.js';
import { hasGone, NODE_DELETED, type NodeIdentity, type NodeInfo } from '../../cluster/nodes/nodes.js';
import { deleteOwnTokens } from '../../cluster/tokens/servant-tokens.js';
import { explain, messageOf } from '../../errors.js';
import type { Listing } from '../../kube/client.js';
import type { NodeResult, Problem } from '../../results.js';
import type { Board } from '../../servant/board.js';
import { hintFor } from '../../servant/hints.js';
import type { Survey } from '../../servant/job.js';
import type { JobInfo } from '../../servant/observed.js';
import { QueueGauge } from '../../servant/queue-gauge.js';
import { Servants } from '../../servant/servants.js';
import type { PodsOn, Tenants } from '../../servant/tenants.js';
import { explainWait } from '../../waiting.js';
import type { Session } from '../change-cluster.js';
import type { RunOptions } from '../options.js';
import { watchCanaries } from '../pace/canaries.js';
import { noteOutcome } from './failures.js';
import { isMatterOfTime, obstacleOn, YIELDED } from './obstacles.js';
import { rollOut, type RolloutItem, type RolloutOptions } from './rollout.js';

type Pace = RolloutOptions &
  Pick<RunOptions, 'jobTimeoutMs'> &
  Pick<RunOptions, 'settings'> &
  Partial<Pick<RunOptions, 'restartPods' | 'canaryWaitMs' | 'schedule' | 'ledger'>>;

/** What the work on one node has at hand. */
export interface NodeSession extends Session {
  board: Board;
  servants: Servants;
  podsNow: PodsOn;
  options: Pace;
}

export interface NodeWork<Step> {
  /** The one that tries a failed node again. */
  command: StoredFailure['command'];
  nodes: Listing<NodeInfo>;
  steps: readonly Step[];
  /** Left by earlier runs, on nodes that need no servant now. */
  staleJobs: readonly JobInfo[];
  tenants: Tenants;
  /** Where the run brings its own copy of the script. */
  survey?: Survey;
  work: (step: Step, session: NodeSession) => Promise<NodeResult>;
}

export function skipped(name: string, why: Problem): NodeResult {
  return { name, role: 'edge', state: 'skipped', ...why };
}

export function leftOut(name: string, why: Problem): NodeResult {
  return { name, role: 'edge', state: isMatterOfTime(why.reason) ? 'skipped' : 'not-started', ...why };
}

export function failed(name: string, problem: Problem): NodeResult {
  return { name, role: 'edge', state: 'failed', ...problem };
}

export function failedBy(name: string, error: unknown): NodeResult {
  const { code: reason, message, hint } = explain(error);
  return failed(name, { reason, message, hint });
}

/** Works through the nodes, and cleans up after the servants. One node's error never stops another's work. */
export function rollOutNodes<Step extends RolloutItem & { node: NodeInfo }>(
  session: Session,
  options: Pace,
  nodeWork: NodeWork<Step>,
): Promise<void> {
  const { client, cluster, emit, report, signal } = session;
  const gauge = new QueueGauge((message) => report.warn(message));
  const patience = { serverMinor: cluster.version.minor, timeoutMs: options.jobTimeoutMs, signal, emit, gauge };
  const pools = new Map(nodeWork.steps.map(({ node, site }) => [node.name, site]));
  const mayStartNow = (node: string): boolean => options.schedule?.allows(pools.get(node), client.serverNow()) ?? true;
  const { nodes, survey, tenants } = nodeWork;
  return Servants.during(
    client,
    nodes,
    { ...patience, mayStartNow, survey, sharedPods: tenants.servants },
    (servants) => workThrough(session, options, nodeWork, servants),
  );
}

async function workThrough<Step extends RolloutItem & { node: NodeInfo }>(
  session: Session,
  options: Pace,
  { command, steps, staleJobs, tenants, work }: NodeWork<Step>,
  servants: Servants,
): Promise<void> {
  const { client, emit, report, signal } = session;
  const { board } = servants;
  const podsNow = tenants.forRollout(client, board, signal);

  const resultOfError = (name: string, error: unknown): NodeResult => {
    const result = failedBy(name, error);
    if (error !== signal.reason) return result;
    return { ...result, state: servants.visited.has(name) ? 'running' : 'not-started' };
  };

  const workOn = async (step: Step): Promise<NodeResult> => {
    const { name } = step.node;
    emit({ type: 'node-started', name });
    const outcome = await work(step, { ...session, board, servants, podsNow, options }).catch((error: unknown) =>
      resultOfError(name, error),
    );
    // Whatever failed, it may be for want of the Node, and the watch may not have told of that yet.
    const isGone = outcome.state === 'failed' && (await hasGone(client, step.node).catch(() => false));
    const result: NodeResult = isGone
      ? { ...failed(name, NODE_DELETED), state: servants.visited.has(name) ? 'failed' : 'skipped' }
      : outcome;
    report.setNode(result);
    await noteOutcome(session, command, step.node, result);
    emit({ type: 'node-finished', result });
    return result;
  };

  const watch = async (canaries: readonly RolloutItem[], waitMs: number): Promise<RolloutItem[] | undefined> => {
    const troubles = await watchCanaries(
      session,
      board,
      canaries.map(({ node }) => node),
      waitMs,
    );
    for (const { node } of canaries) {
      const trouble = troubles?.get(node.name);
      if (!trouble) continue;
      report.setNode(failed(node.name, trouble));
      const current = board.current(node);
      if (current) await noteOutcome(session, command, current, failed(node.name, trouble));
    }
    return troubles && canaries.filter(({ node }) => troubles.has(node.name));
  };

  const { canaryWaitMs, schedule, ledger } = options;
  await mapInWindow(staleJobs, options.concurrency, (job) => servants.remove(job));
  if (steps.length > 0) emit({ type: 'rollout', total: steps.length });
  await rollOut(steps, options, {
    gate: session.whenSafe,
    signal,
    work: workOn,
    leaveOut: ({ node, site }, why) => report.setNode({ ...leftOut(node.name, why), pool: site || undefined }),
    whyNotNow: ({ site }) => (session.isLockWanted() ? YIELDED : schedule?.whyNot(site, client.serverNow())),
    watchCanaries: canaryWaitMs ? (canaries) => watch(canaries, canaryWaitMs) : undefined,
    ledger,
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
export async function obstacleNow(
  { board, podsNow }: NodeSession,
  planned: NodeIdentity,
): Promise<Problem | undefined> {
  const pods = await podsNow(planned.name);
  const node = board.current(planned);
  return node ? obstacleOn(node, pods) : NODE_DELETED;
}

export async function whyNotReadyAgain(
  { board, emit, options, signal }: NodeSession,
  node: NodeIdentity,
): Promise<Problem | undefined> {
  const tell = explainWait(emit, node.name);
  const look = (): true | undefined => {
    if (board.current(node)?.ready !== false) return true;
    tell('its servant has succeeded, but it is not Ready');
    return undefined;
  };
  if (await board.until(node.name, look, Date.now() + options.jobTimeoutMs, signal)) return undefined;
  return {
    reason: 'NotReadyAfterSwitch',
    message: 'its servant succeeded, but the node is not Ready',
    hint: hintFor('NotReadyAfterSwitch', node.name),
  };
}
