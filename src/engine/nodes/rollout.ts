import { mapInWindow } from '../../async.js';
import { NODE_DELETED } from '../../cluster/nodes/nodes.js';
import type { NodeResult, Problem } from '../../results.js';
import { count, sample } from '../../text.js';
import type { RunOptions } from '../options.js';

export type FailureBudget = { nodes: number } | { percent: number };

export type RolloutOptions = Pick<RunOptions, 'canary' | 'concurrency' | 'maxFailures'>;

export interface RolloutItem {
  /** Left out where the item needs no canary, because others of its kind have gone this way already. */
  canaryGroup?: string;
}

export interface Rollout<T> {
  /** Resolves when another item may start. */
  gate: () => Promise<void>;
  signal: AbortSignal;
  work: (item: T) => Promise<NodeResult>;
  leaveOut: (item: T, why: Problem) => void;
}

/** Canaries first, then the rest through a sliding window, until too many have failed. */
export async function rollOut<T extends RolloutItem>(
  items: readonly T[],
  { canary, concurrency, maxFailures }: RolloutOptions,
  { gate, signal, work, leaveOut }: Rollout<T>,
): Promise<void> {
  const budget = 'nodes' in maxFailures ? maxFailures.nodes : Math.floor((items.length * maxFailures.percent) / 100);
  const proven = new Map<string | undefined, number>();
  const failures: string[] = [];
  let halt: Problem | undefined;

  const runOne = async (item: T, isCanary: boolean): Promise<void> => {
    await gate();
    const why = signal.aborted ? INTERRUPTED : halt;
    if (why) {
      leaveOut(item, why);
      return;
    }
    const { name, state, reason } = await work(item);
    // A Node that went says nothing of the change, for it or against it.
    if (reason === NODE_DELETED.reason) return;
    if (state === 'failed' || state === 'running') {
      failures.push(name);
      if (isCanary) halt ??= haltedBy('CanaryFailed', `canary ${name} failed`);
      if (failures.length > budget) {
        halt ??= haltedBy(
          'TooManyFailures',
          `${count(failures.length, 'node')} failed (${sample(failures, 3)}), more than --max-failures allows`,
        );
      }
    } else if (state !== 'skipped') {
      proven.set(item.canaryGroup, (proven.get(item.canaryGroup) ?? 0) + 1);
    }
  };

  // A canary that is skipped proves nothing, so the next of its group takes its place.
  let waiting = items;
  for (;;) {
    const canaries = pickCanaries(waiting, canary, proven);
    if (canaries.size === 0 || halt || signal.aborted) break;
    await mapInWindow([...canaries], concurrency, (item) => runOne(item, true));
    waiting = waiting.filter((item) => !canaries.has(item));
  }
  await mapInWindow(waiting, concurrency, (item) => runOne(item, false));
}

function pickCanaries<T extends RolloutItem>(
  items: readonly T[],
  perGroup: number,
  proven: ReadonlyMap<string | undefined, number>,
): Set<T> {
  const taken = new Map(proven);
  return new Set(
    items.filter(({ canaryGroup }) => {
      const already = taken.get(canaryGroup) ?? 0;
      taken.set(canaryGroup, already + 1);
      return canaryGroup !== undefined && already < perGroup;
    }),
  );
}

const INTERRUPTED: Problem = {
  reason: 'Interrupted',
  message: 'the run stopped before its turn',
  hint: 'Run the same command again.',
};

function haltedBy(reason: string, message: string): Problem {
  return { reason, message, hint: 'Deal with the failure first, then run the same command again.' };
}
