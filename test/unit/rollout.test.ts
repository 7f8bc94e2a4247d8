import { expect, test } from '@jest/globals';
import { rollOut, type RolloutOptions } from '../../src/engine/nodes/rollout.js';
import { FailureBudget } from '../../src/engine/pace/failure-budget.js';
import type { NodeState } from '../../src/results.js';

/** Nodes are named by their canary group, a number and their pool. Gives the nodes in flight each time that one starts. */
async function roll(
  names: string[],
  options: Partial<RolloutOptions>,
  states: Record<string, NodeState> = {},
  more = {},
) {
  const inFlight = new Set<string>();
  const starts: string[] = [];
  const leftOut: Record<string, string> = {};
  await rollOut(
    names.map((name) => ({ node: { name, uid: name }, canaryGroup: name[0], site: name[2] })),
    { canary: 1, concurrency: 2, maxFailures: { percent: 10 }, ...options },
    {
      ...more,
      gate: async () => undefined,
      signal: new AbortController().signal,
      leaveOut: ({ node: { name } }, { reason }) => void (leftOut[name] = reason),
      async work({ node: { name } }) {
        starts.push([...inFlight.add(name)].join('+'));
        await new Promise(setImmediate);
        inFlight.delete(name);
        return { name, role: 'edge', state: states[name] ?? 'converted' };
      },
    },
  );
  return { starts, leftOut };
}

test('a canary of each group ends before the rest go through a sliding window', async () => {
  expect((await roll(['a1', 'a2', 'a3', 'a4', 'b1'], {})).starts).toEqual(['a1', 'a1+b1', 'a2', 'a2+a3', 'a3+a4']);
});

test('a failed canary stops the run whatever the budget', async () => {
  const { leftOut } = await roll(['a1', 'a2'], { maxFailures: { nodes: 9 } }, { a1: 'failed' });
  expect(leftOut).toEqual({ a2: 'CanaryFailed' });
});

test('a skipped canary is replaced by the next of its group', async () => {
  const { starts, leftOut } = await roll(['a1', 'a2', 'a3'], {}, { a1: 'skipped', a2: 'running' });
  expect([starts, leftOut]).toEqual([['a1', 'a2'], { a3: 'CanaryFailed' }]);
});

test('no node starts once more than the budget have failed, and a share is rounded down', async () => {
  const options = { canary: 0, concurrency: 1, maxFailures: { percent: 49 } };
  const { leftOut } = await roll(['a1', 'a2', 'a3', 'a4'], options, { a1: 'failed', a3: 'failed' });
  expect(leftOut).toEqual({ a4: 'TooManyFailures' });
});

test('a pool has only so many in flight, and its failure stops no other pool', async () => {
  const options = { canary: 0, concurrency: 9, maxPerPool: 1, maxFailures: { nodes: 9 } };
  expect(await roll(['a1x', 'a2x', 'a3y', 'a4y'], options, { a1x: 'failed' })).toEqual({
    starts: ['a1x', 'a1x+a3y', 'a4y'],
    leftOut: { a2x: 'PoolStopped' },
  });
});

test('a canary that falls ill while it is watched stops the run, and one whose watch is cut short proves nothing', async () => {
  const ill = await roll(['a1', 'a2'], {}, {}, { watchCanaries: async (canaries) => canaries });
  expect(ill.leftOut).toEqual({ a2: 'CanaryFailed' });
  expect((await roll(['a1', 'a2', 'a3'], {}, {}, { watchCanaries: async () => undefined })).starts).toEqual([
    'a1',
    'a2',
    'a3',
  ]);
});

test('a canary whose watch was cut short is watched again before any other node starts', async () => {
  const failureBudget = new FailureBudget({ maxFailures: { nodes: 9 } });
  await roll(['a1'], {}, {}, { failureBudget, watchCanaries: async () => undefined });
  const watchCanaries = async (canaries) => canaries.filter(({ node }) => node.name === 'a1');
  expect((await roll(['a2', 'a3'], {}, {}, { failureBudget, watchCanaries })).leftOut).toEqual({
    a2: 'CanaryFailed',
    a3: 'CanaryFailed',
  });
});

test('failures add up over passes, until a node that was lost from sight turns out well', async () => {
  const options = { canary: 0, concurrency: 1, maxFailures: { nodes: 1 } };
  const failureBudget = new FailureBudget(options);
  await roll(['a1'], options, { a1: 'failed' }, { failureBudget });
  expect((await roll(['a2', 'a3'], options, { a2: 'running' }, { failureBudget })).leftOut).toEqual({
    a3: 'TooManyFailures',
  });
  expect(await roll(['a3', 'a2'], options, {}, { failureBudget })).toEqual({ starts: ['a2', 'a3'], leftOut: {} });
});
