import { mapConcurrently } from '../../async.js';
import { NODE_DELETED } from '../../cluster/nodes/nodes.js';
import { groupBy } from '../../collections.js';
import type { NodeResult, Problem } from '../../results.js';
import type { RunOptions } from '../options.js';
import { FailureBudget, type Limits } from '../pace/failure-budget.js';
import type { RolloutItem } from '../pace/rollout-item.js';

export type RolloutOptions = Pick<RunOptions, 'canary' | 'concurrency'> & Limits;

/** The callbacks through which `rollOut` does its work. */
export interface Rollout<T> {
  /** Resolves when another item may start. */
  gate: () => Promise<void>;
  signal: AbortSignal;
  /** Works on one item. It must return an error as a failed result, or the failure budget would not count it. */
  work: (item: T) => Promise<NodeResult>;
  leaveOut: (item: T, why: Problem) => void;
  whyNotNow?: (item: T) => Problem | undefined;
  /** Returns the canaries that became unhealthy, or undefined if the watch was cut short. */
  watchCanaries?: (canaries: readonly RolloutItem[]) => Promise<readonly RolloutItem[] | undefined>;
  /** Canaries are watched even where no other item waits for them. */
  watchesLast?: boolean;
  /** Records what a round of canaries has shown, before any other item starts. */
  judge?: (passed: readonly RolloutItem[], failed: readonly RolloutItem[]) => Promise<void>;
  /** The failure budget of earlier passes, if there were any. */
  failureBudget?: FailureBudget;
}

/** Canaries first, then the rest through a sliding window, until too many have failed. */
export async function rollOut<T extends RolloutItem>(
  items: readonly T[],
  options: RolloutOptions,
  {
    gate,
    signal,
    work,
    leaveOut,
    whyNotNow,
    watchCanaries,
    watchesLast,
    judge,
    failureBudget = new FailureBudget(options),
  }: Rollout<T>,
): Promise<void> {
  failureBudget.expect(items, options);
  // An earlier pass could not learn how these items ended. They go first, despite any failure, since they may clear it.
  const unsure = new Set(items.filter(({ node }) => failureBudget.hasFailed(node.name)));
  const halts = new Map<string | undefined, Problem | undefined>();
  const whyHalted = ({ node, config }: RolloutItem): Problem | undefined =>
    halts.set(config, halts.get(config) ?? failureBudget.whyHalted(node.name)).get(config);
  const whyNot = (item: T): Problem | undefined => {
    if (signal.aborted) return INTERRUPTED;
    const stopped = unsure.has(item) ? undefined : (whyHalted(item) ?? failureBudget.whyPoolStopped(item.site));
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
    // A skipped or deleted Node counts neither for nor against the change.
    if (state === 'skipped' || state === 'not-started' || reason === NODE_DELETED.reason) return false;
    const hasFailed = state === 'failed' || state === 'running';
    if (hasFailed) failureBudget.fail(name, item.site, isCanary);
    else failureBudget.clearFailure(name);
    if (!hasFailed && unsure.has(item)) halts.clear();
    return !hasFailed;
  };
  const runAll = async (some: readonly T[], areCanaries: boolean): Promise<T[]> => {
    const done: T[] = [];
    await inLanes(some, options, async (item) => {
      if (await succeeds(item, areCanaries)) done.push(item);
    });
    return done;
  };

  // An unhealthy canary ends the watch. The canaries of other configurations are then watched again.
  const watch = async (): Promise<void> => {
    for (;;) {
      const due = failureBudget.unwatched.filter((item) => !whyHalted(item));
      const ill = due.length > 0 && (watchCanaries ? await watchCanaries(due) : []);
      // Canaries whose watch was cut short are watched along with the next ones.
      if (!ill) return;
      for (const { node, site } of ill) failureBudget.fail(node.name, site, true);
      const passed = ill.length === 0 ? due : [];
      for (const { canaryGroup } of passed) failureBudget.prove(canaryGroup);
      failureBudget.unwatched = failureBudget.unwatched.filter((item) => !ill.includes(item) && !passed.includes(item));
      await judge?.(passed, ill);
    }
  };

  // A canary that is skipped proves nothing, so the next of its group takes its place.
  let waiting = [...unsure, ...items.filter((item) => !unsure.has(item))];
  failureBudget.expect(failureBudget.unwatched, options);
  const groups = new Set(items.map(({ canaryGroup }) => canaryGroup));
  if (failureBudget.unwatched.some(({ canaryGroup }) => groups.has(canaryGroup))) await watch();
  while (!signal.aborted) {
    const open = waiting.filter((item) => unsure.has(item) || !whyHalted(item));
    const canaries = pickCanaries(open, options.canary, failureBudget.passedCanaries);
    if (canaries.size === 0) break;
    const done = await runAll([...canaries], true);
    waiting = waiting.filter((item) => !canaries.has(item));
    const failed = [...canaries].filter(({ node }) => failureBudget.hasFailed(node.name));
    if (failed.length > 0) await judge?.([], failed);
    failureBudget.unwatched.push(...done);
    if (done.length > 0 && (watchesLast || waiting.length > 0)) await watch();
  }
  await runAll(waiting, false);
}

/** Limits concurrency per pool: each has --max-per-pool lanes, and a lane takes that pool's items one at a time. */
async function inLanes<T extends RolloutItem>(
  items: readonly T[],
  { concurrency, maxPerPool }: RolloutOptions,
  work: (item: T) => Promise<void>,
): Promise<void> {
  const lanes = groupBy(items, ({ site = '' }) => (maxPerPool === undefined ? '' : site)).flatMap(([, members]) => {
    const queue = members.values();
    return Array.from({ length: Math.min(maxPerPool ?? concurrency, members.length) }, () => queue);
  });
  await mapConcurrently(lanes, concurrency, async (queue) => {
    for (const item of queue) await work(item);
  });
}

function pickCanaries<T extends RolloutItem>(
  items: readonly T[],
  perGroup: number,
  passedCanaries: ReadonlyMap<string | undefined, number>,
): Set<T> {
  const taken = new Map(passedCanaries);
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
