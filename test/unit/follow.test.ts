import { afterEach, expect, jest, test } from '@jest/globals';
import { Board } from '../../src/servant/board.js';
import { followJob } from '../../src/servant/follow.js';

afterEach(() => void jest.useRealTimers());

test('a pod that the watch never showed counts from its creation, for the queue and for the timeout', async () => {
  jest.useFakeTimers({ now: 0 });
  const job = { name: 'job', uid: '1', node: 'a', state: 'running', deleting: false } as const;
  const pod = {
    metadata: { name: 'pod', creationTimestamp: '1970-01-01T00:00:02Z', ownerReferences: [{ kind: 'Job', uid: '1' }] },
    spec: { nodeName: 'a' },
  };
  const reader = {
    serverNow: Date.now,
    find: async () => ({ metadata: job, spec: { template: pod } }),
    list: async (_path: string, _query: object, slim: (item: object) => object) => ({ items: [slim(pod)] }),
  } as never;
  const board = new Board(reader);
  jest.spyOn(board.jobs, 'get').mockReturnValue(job);
  jest.spyOn(board.nodes, 'get').mockReturnValue({} as never);

  const onFirstPod = jest.fn();
  const options = { timeoutMs: 60_000, signal: new AbortController().signal, emit: jest.fn() };
  const ended = followJob(reader, board, job, options, onFirstPod).then((ending) => [ending, Date.now()]);
  await jest.runAllTimersAsync();
  expect(await ended).toEqual([undefined, 63_000]);
  expect(onFirstPod.mock.calls).toEqual([[expect.objectContaining({ name: 'pod' }), 3000]]);
});
