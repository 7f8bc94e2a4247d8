import { nodesBehindHubs } from '../../cluster/nodes/conversion.js';
import type { NodeIdentity, NodeInfo } from '../../cluster/nodes/nodes.js';
import { describeRef } from '../../kube/paths.js';
import type { Change, NodeResult, ObjectResult, RunResult } from '../../results.js';
import { clearsByWaiting, NO_POOL, TRIAL_SKIP_REASONS } from '../nodes/skip-reasons.js';
import type { PlanSummary } from '../report.js';
import { FailureBudget, type Limits } from './failure-budget.js';

const MOST_TRIES = 3;

/** The codes of transient errors, which say nothing about the change itself. */
export const TRANSIENT_ERRORS = ['Unreachable', 'ApiError', 'Unauthorized', 'Kubeconfig', 'LockLost'];

/** What all the passes of one run with --follow have done. Its size grows with the fleet, and not with time. */
export class RolloutState {
  readonly failureBudget: FailureBudget;
  /** The nodes that have the run's images. */
  readonly pulled = new Set<string>();
  /** Set once a pass has stored its decisions. Later passes leave the holds and canary results as others set them. */
  hasDecided = false;
  /** The nodes that a revert of a selection has seen under its own hold. */
  readonly held = new Set<string>();
  /** By uid: the pool of each Node that the run has seen converted. */
  private readonly pools = new Map<string, string>();
  private readonly results = new Map<string, NodeResult>();
  /** The uid of each Node that the run has finished with, by name. */
  private readonly finished = new Map<string, string>();
  private readonly tries = new Map<string, number>();
  private readonly objects = new Map<string, ObjectResult>();
  private readonly changes = new Map<string, Change>();
  private release: string | undefined;

  constructor(limits: Limits) {
    this.failureBudget = new FailureBudget(limits);
  }

  /** Whether the run is done with this Node. It never goes back, so as not to undo what others do there later. */
  isFinished({ name, uid }: NodeIdentity): boolean {
    return this.finished.get(name) === uid;
  }

  poolWhenConverted({ uid }: NodeIdentity): string | undefined {
    return this.pools.get(uid);
  }

  /** Replaces results that others have since made untrue. */
  correct(results: readonly NodeResult[]): void {
    for (const result of results) this.results.set(result.name, result);
  }

  resultOf(name: string): NodeResult | undefined {
    return this.results.get(name);
  }

  pending(): NodeResult[] {
    return [...this.results.values()].filter(({ name, role }) => role === 'edge' && !this.finished.has(name));
  }

  /** The pending nodes that are worth waiting for, since no failure or canary trial blocks them. */
  awaited(): NodeResult[] {
    const { failureBudget } = this;
    return this.pending().filter(
      ({ name, pool, reason = '' }) =>
        failureBudget.hasFailed(name) ||
        !(TRIAL_SKIP_REASONS.includes(reason) || failureBudget.whyHalted(name) || failureBudget.whyPoolStopped(pool)),
    );
  }

  /** Merges in the result of a pass. `nodes` are the Nodes that its plan was made from. */
  absorb({ nodes: results, objects, changes, release }: RunResult, nodes: readonly NodeInfo[]): void {
    const uids = new Map(nodes.map(({ name, uid }) => [name, uid]));
    for (const { uid, record } of nodesBehindHubs(nodes)) this.pools.set(uid, record.pool);
    const named = new Set(results.map(({ name }) => name));
    // A pending node that this pass does not list was deleted, or no longer matches the selection.
    for (const { name } of this.pending().filter(({ name }) => !named.has(name))) {
      this.results.delete(name);
      this.failureBudget.clearFailure(name);
    }
    for (const result of results) this.note(result, uids.get(result.name) ?? '');
    for (const object of objects)
      if (object.done || !this.objects.get(describeRef(object))?.done) this.objects.set(describeRef(object), object);
    for (const change of changes) this.changes.set(`${change.setting} ${change.from ?? ''} ${change.to ?? ''}`, change);
    this.release = release ?? this.release;
  }

  outcome(warnings: readonly string[]): PlanSummary {
    const nodes = [...this.results.values()].map((result) => {
      const stop = this.failureBudget.whyHalted(result.name) ?? this.failureBudget.whyPoolStopped(result.pool);
      const isStopped = stop && !this.finished.has(result.name) && result.role === 'edge' && !isUnsure(result);
      return isStopped ? { ...result, state: 'not-started' as const, ...stop } : asDeferred(result);
    });
    const { release } = this;
    return {
      release,
      nodes,
      changes: [...this.changes.values()],
      objects: [...this.objects.values()],
      warnings: [...warnings],
    };
  }

  private note(result: NodeResult, uid: string): void {
    const { name, role, state } = result;
    if (role === 'cloud' && state === 'unchanged' && this.results.has(name)) return;
    if (role === 'edge' && state === 'converted') this.pools.set(uid, result.pool ?? '');
    const earlier = this.results.get(name);
    const hasWaited = isWaiting(result) || state === 'not-started';
    // A node that is now offline keeps its earlier failure, since being offline does not tell how its servant ended.
    this.results.set(name, hasWaited && earlier && this.failureBudget.hasFailed(name) ? earlier : result);
    if (state === 'unchanged') this.failureBudget.clearFailure(name);
    if (isUnsure(result)) this.tries.set(name, (this.tries.get(name) ?? 0) + 1);
    const isOpen = hasWaited || (isUnsure(result) && (this.tries.get(name) ?? 0) < MOST_TRIES);
    if (isOpen || role === 'cloud') this.finished.delete(name);
    else this.finished.set(name, uid);
  }
}

function isWaiting({ state, reason }: NodeResult): boolean {
  return state === 'skipped' && (clearsByWaiting(reason) || reason === NO_POOL.reason);
}

/** Whether the outcome is unknown, because the node or the API went away. Until known, it counts as a failure. */
function isUnsure({ state, reason = '' }: NodeResult): boolean {
  return state === 'running' || (state === 'failed' && TRANSIENT_ERRORS.includes(reason));
}

export function asDeferred(result: NodeResult): NodeResult {
  return isWaiting(result) ? { ...result, state: 'deferred' } : result;
}
