import { expect, test } from '@jest/globals';
import type { NodeState } from '../../src/results.js';
import { rollOut, type RolloutOptions } from '../../src/engine/nodes/rollout.js';

/** Nodes are named by their canary group and a number. Gives the nodes in flight each time that one starts. */
async function roll(names: string[], options: Partial<RolloutOptions>, states: Record<string, NodeState> = {}) {
  const inFlight = new Set<string>();
  const starts: string[] = [];
  const leftOut: Record<string, string> = {};
  await rollOut(
    names.map((name) => ({ name, canaryGroup: name[0] })),
    { canary: 1, concurrency: 2, maxFailures: { percent: 10 }, ...options },
    {
      gate: async () => undefined,
      signal: new AbortController().signal,
      leaveOut: ({ name }, { reason }) => void (leftOut[name] = reason),
      async work({ name }) {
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
