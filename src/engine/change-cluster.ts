import { anySignal } from '../async.js';
import { isLockedByYurtctl, Lock } from '../cluster/lock.js';
import { beforeAnyChange, messageOf, Refusal, toYurtctlError, YurtctlError } from '../errors.js';
import type { Emit } from '../events.js';
import type { Values } from '../flags/flag.js';
import { DEFAULT_WIDTH, type KubeClient } from '../kube/client.js';
import type { ObjectRef } from '../kube/types.js';
import type { RunResult } from '../results.js';
import { isoSeconds } from '../text.js';
import { type Cluster, connect, type Context } from './connect.js';
import type { PLAN_FLAGS, RunOptions } from './options.js';
import { type PlanSummary, Report } from './report.js';

// Bounds on parallel requests outside the rollout, which follow --concurrency. With the few beside them, a run uses at
// most ten connections more than its concurrency. A plan that lists pods node by node may need as many again.
const WIDTH = { least: 4, most: 50 };

export interface Plan {
  planSummary: PlanSummary;
  hasWork: boolean;
  /** A risky action, worded as the start of a question. Without a terminal, the run then needs --yes. */
  hazard?: string;
}

/** What a command has while it holds the lock. */
export interface Session {
  cluster: Cluster;
  /** A client that writes only while the lock is certainly held. */
  client: KubeClient;
  /** Who runs the command, as recorded in the lock. */
  identity: string;
  report: Report;
  emit: Emit;
  /** Fires on an interruption, and when the lock is lost. */
  signal: AbortSignal;
  /** Resolves when the lock is certainly held. Await it before each new piece of work. */
  whenSafe: () => Promise<void>;
  /** Whether another run waits for the lock, in which case this one is to start no more nodes. */
  isLockWanted: () => boolean;
}

/** A command that changes the cluster, as the steps that `changeCluster` runs. */
export interface ClusterChange<Observed, P extends Plan> {
  command: RunResult['command'];
  options: Values<typeof PLAN_FLAGS> & Partial<RunOptions>;
  /** Set if all of the command's writes are safe beside another run. */
  needsNoLock?: boolean;
  /** A lock to take instead of the cluster's, for a change that can run beside a convert. */
  lockIn?: (cluster: Cluster) => ObjectRef;
  /** Whether skipping a held node fails the run, because no later convert would do that work. */
  isHeldAFailure?: boolean;
  /** Returns why the run is to do nothing at all, if an operator has decided that. */
  whyIdle?: (cluster: Cluster) => Promise<string | undefined>;
  /** Reads everything that the plan needs. */
  observe: (cluster: Cluster) => Promise<Observed>;
  /** Computes the plan, with no I/O. */
  plan: (observed: Observed) => P;
  /** Runs the checks that need the plan. Throws a Refusal, or returns warnings. */
  vet?: (plan: P, observed: Observed, cluster: Cluster) => Promise<string[]>;
  apply: (plan: P, session: Session) => Promise<void>;
}

/** How a run ended. */
export interface Conclusion {
  result: RunResult;
  /** The run stopped before it changed anything. */
  refused: boolean;
  cause?: Error;
  /** Whether the run's last plan had something to do. */
  hasWork?: boolean;
}

/** Who and when, for what a run records. */
export function signatureOf({ client, identity }: Session): { by: string; at: string } {
  return { by: identity, at: isoSeconds(client.serverNow()) };
}

export function notConfirmed(): Refusal {
  return new Refusal('Declined', 'Not confirmed, so nothing was changed', 'Answer y, or pass --yes.');
}

export async function planOf<Observed, P extends Plan>(
  change: ClusterChange<Observed, P>,
  cluster: Cluster,
): Promise<P> {
  const observed = await change.observe(cluster);
  const plan = change.plan(observed);
  const warnings = [...((await change.vet?.(plan, observed, cluster)) ?? []), ...plan.planSummary.warnings];
  return { ...plan, planSummary: { ...plan.planSummary, warnings } };
}

/**
 * Observes, plans, asks, locks and applies. A run with nothing to do takes no lock, so a run that has work observes
 * again once it holds the lock. Never throws: any error is in the result.
 */
export async function changeCluster<Observed, P extends Plan>(
  context: Context,
  change: ClusterChange<Observed, P>,
): Promise<Conclusion> {
  const { command, options, isHeldAFailure } = change;
  const report = new Report({ command, dryRun: options.dryRun }, { ...options, isHeldAFailure }, context.emit);
  const concurrency = Math.min(Math.max(options.concurrency ?? DEFAULT_WIDTH, WIDTH.least), WIDTH.most);
  try {
    const { cluster, client, close } = await beforeAnyChange(() => connect(context, { concurrency }));
    report.cluster = { context: cluster.context, server: cluster.server };
    await planAndApply(context, change, cluster, client, report).finally(close);
    return { result: report.finish(), refused: false, hasWork: report.hasWork };
  } catch (error) {
    const cause = toYurtctlError(error);
    return { result: report.finish(cause), refused: cause instanceof Refusal, cause };
  }
}

async function planAndApply<Observed, P extends Plan>(
  context: Context,
  change: ClusterChange<Observed, P>,
  cluster: Cluster,
  client: KubeClient,
  report: Report,
): Promise<void> {
  const { emit, confirm } = context;
  const { dryRun, yes } = change.options;
  const makePlan = async (): Promise<P> => {
    const plan = await beforeAnyChange(() => planOf(change, cluster));
    report.adopt(plan.planSummary);
    report.hasWork = plan.hasWork;
    context.signal.throwIfAborted();
    return plan;
  };
  const present = async ({ hasWork, hazard }: P): Promise<void> => {
    if (!hasWork) return;
    emit({ type: 'plan', plan: report.snapshot() });
    if (hazard && !yes && !confirm)
      throw new Refusal('Declined', 'There is no terminal to ask on, so nothing was changed', 'Pass --yes.');
    if (yes || !confirm || (await confirm(`${hazard ?? 'Go ahead'} on ${cluster.context}?`))) return;
    context.signal.throwIfAborted();
    throw notConfirmed();
  };

  const isIdle = async (): Promise<boolean> => {
    const why = await beforeAnyChange(async () => change.whyIdle?.(cluster));
    if (why !== undefined) report.adopt({ changes: [], nodes: [], objects: [], warnings: [why] });
    return why !== undefined;
  };

  emit({ type: 'step', message: 'Reading the cluster' });
  if (await isIdle()) return;
  const shown = await makePlan();
  const lockRef = change.lockIn?.(cluster);
  // A run killed at its very end leaves only its lock. Taking and releasing the lock clears it.
  const isLockLeft = async (): Promise<boolean> => !change.needsNoLock && isLockedByYurtctl(cluster.reader, lockRef);
  if (dryRun || !(shown.hasWork || (await beforeAnyChange(isLockLeft)))) return;
  await present(shown);

  const user = await cluster.reader.userName(cluster.version.minor);
  const identity = user === undefined ? context.identity : `${context.identity} as ${user}`;
  const apply = (plan: P, own: Pick<Session, 'client' | 'signal' | 'whenSafe' | 'isLockWanted'>): Promise<void> =>
    change.apply(plan, { cluster, identity, report, emit, ...own }).catch((error: unknown) => {
      // Renewing credentials can fail as loading them does, but by now it is too late to refuse.
      throw error instanceof Refusal
        ? new YurtctlError(error.code, error.message, error.hint, { cause: error })
        : error;
    });
  if (change.needsNoLock)
    return apply(shown, {
      client,
      signal: context.signal,
      whenSafe: () => Promise.resolve(),
      isLockWanted: () => false,
    });

  const lock = new Lock(client, identity, change.options.followMs !== undefined, lockRef);
  await beforeAnyChange(() => lock.acquire(emit, context.signal));
  try {
    if (await isIdle()) return;
    const plan = await makePlan();
    if (fingerprintOf(plan) !== fingerprintOf(shown)) {
      emit({ type: 'step', message: 'The cluster changed meanwhile, so the plan did too' });
      await present(plan);
    }
    const signal = anySignal(context.signal, lock.lost);
    const guarded = client.guardedBy(() => lock.requireHeld(signal));
    await apply(plan, { client: guarded, signal, whenSafe: () => lock.whenSafe(signal), isLockWanted: lock.isWanted });
  } finally {
    await lock.release().catch((error: unknown) => {
      report.warn(`The lock was not released, and the next run will take it over: ${messageOf(error)}`);
    });
  }
}

/** A plan as text, for comparison. Warnings are left out, since they may quote a server whose words vary. */
function fingerprintOf({ planSummary }: Plan): string {
  return JSON.stringify({ ...planSummary, warnings: undefined });
}
