import { mapInWindow } from '../../async.js';
import { NODE_DELETED, type NodeIdentity } from '../../cluster/nodes/nodes.js';
import { groupBy } from '../../collections.js';
import type { NodeResult, Problem } from '../../results.js';
import type { RunOptions } from '../options.js';
import { Ledger, type Limits } from '../pace/ledger.js';

export type RolloutOptions = Pick<RunOptions, 'canary' | 'concurrency'> & Limits;

export interface RolloutItem {
  node: NodeIdentity;
  /** The pool that it is in, or else is to join. */
  site?: string;
  /** Left out where the item needs no canary, because others of its kind have gone this way already. */
  canaryGroup?: string;
}

export interface Rollout<T> {
  /** Resolves when another item may start. */
  gate: () => Promise<void>;
  signal: AbortSignal;
  /** An error must come as the item's failure, or it would not count against the others. */
  work: (item: T) => Promise<NodeResult>;
  leaveOut: (item: T, why: Problem) => void;
  whyNotNow?: (item: T) => Problem | undefined;
  /** Gives those that fell ill, or nothing if it could not watch to the end. */
  watchCanaries?: (canaries: readonly RolloutItem[]) => Promise<readonly RolloutItem[] | undefined>;
  /** Where earlier passes have one. */
  ledger?: Ledger;
}

/** Canaries first, then the rest through a sliding window, until too many have failed. */
export async function rollOut<T extends RolloutItem>(
  items: readonly T[],
  options: RolloutOptions,
  { gate, signal, work, leaveOut, whyNotNow, watchCanaries, ledger = new Ledger(options) }: Rollout<T>,
): Promise<void> {
  ledger.expect(items.map(({ node }) => node.name));
  // An earlier pass could not learn how these ended. They go first and whatever has failed, since they may clear that.
  const unsure = new Set(items.filter(({ node }) => ledger.hasFailed(node.name)));
  let halt: Problem | undefined;
  const whyNot = (item: T): Problem | undefined => {
    if (signal.aborted) return INTERRUPTED;
    const stopped = unsure.has(item) ? undefined : ((halt ??= ledger.whyHalted()) ?? ledger.whyPoolStopped(item.site));
    return stopped ?? whyNotNow?.(item);
  };

  const succeeds = async (item: T, isCanary: boolean): Promise<boolean> => {
    await gate();
    const why = whyNot(item);
    if (why) {
      leaveOut(item, why);
      return false;
    }
    const { name, state, reason } = await work(item);
    // A Node that went says nothing of the change, for it or against it.
    if (state === 'skipped' || state === 'not-started' || reason === NODE_DELETED.reason) return false;
    const hasFailed = state === 'failed' || state === 'running';
    if (hasFailed) ledger.fail(name, item.site, isCanary);
    else ledger.acquit(name);
    return !hasFailed;
  };
  const runAll = async (some: readonly T[], areCanaries: boolean): Promise<T[]> => {
    const done: T[] = [];
    await inLanes(some, options, async (item) => {
      if (await succeeds(item, areCanaries)) done.push(item);
    });
    return done;
  };

  // A canary that is skipped proves nothing, so the next of its group takes its place.
  let waiting = [...unsure, ...items.filter((item) => !unsure.has(item))];
  for (;;) {
    const canaries = pickCanaries(waiting, options.canary, ledger.proven);
    if (canaries.size === 0 || signal.aborted) break;
    if (![...canaries].some((item) => unsure.has(item)) && (halt ??= ledger.whyHalted())) break;
    const done = await runAll([...canaries], true);
    // Those whose watch was cut short are watched along with the next.
    ledger.unwatched.push(...done);
    const ill =
      done.length === 0
        ? undefined
        : watchCanaries && !ledger.whyHalted()
          ? await watchCanaries([...ledger.unwatched])
          : [];
    const watched = ill ? ledger.unwatched.splice(0) : [];
    for (const { node, site } of ill ?? []) ledger.fail(node.name, site, true);
    if (ill?.length === 0) for (const { canaryGroup } of watched) ledger.prove(canaryGroup);
    waiting = waiting.filter((item) => !canaries.has(item));
  }
  await runAll(waiting, false);
}

/** Each pool has so many lanes, and a lane takes that pool's items one after another. */
async function inLanes<T extends RolloutItem>(
  items: readonly T[],
  { concurrency, maxPerPool }: RolloutOptions,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const lanes = groupBy(items, ({ site = '' }) => (maxPerPool === undefined ? '' : site)).flatMap(([, members]) => {
    const queue = members.values();
    return Array.from({ length: Math.min(maxPerPool ?? concurrency, members.length) }, () => queue);
  });
  await mapInWindow(lanes, concurrency, async (queue) => {
    for (const item of queue) await work(item);
  });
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
