import { afterEach, beforeEach, expect, jest, test } from '@jest/globals';
import { followJob } from '../../src/servant/follow.js';
import { ServantInformers } from '../../src/servant/informers.js';
import { slimServantPod } from '../../src/servant/observed.js';

const JOB = { name: 'job', uid: '1', node: 'a', state: 'running', deleting: false } as const;
const POD = {
  metadata: { name: 'pod', creationTimestamp: '1970-01-01T00:00:02Z', ownerReferences: [{ kind: 'Job', uid: '1' }] },
  spec: { nodeName: 'a' },
};

beforeEach(() => void jest.useFakeTimers({ now: 0 }));
afterEach(() => void jest.useRealTimers());

/** The server has a running Job and its pod. The watches show the Job in this state, and no pod yet. */
function follow(state: 'running' | 'complete') {
  const reader = {
    serverNow: Date.now,
    find: jest.fn(async () => ({ metadata: JOB, spec: { template: POD } })),
    list: async (_path: string, _query: object, slim: (item: object) => object) => ({ items: [slim(POD)] }),
  };
  const informers = new ServantInformers(reader as never);
  jest.spyOn(informers.jobs, 'get').mockReturnValue({ ...JOB, state });
  jest.spyOn(informers.nodes, 'get').mockReturnValue({} as never);
  const onFirstPod = jest.fn();
  const options = { timeoutMs: 60_000, signal: new AbortController().signal, emit: jest.fn() };
  const ended = followJob(reader as never, informers, JOB, options, onFirstPod).then((ending) => [ending, Date.now()]);
  return { reader, informers, onFirstPod, ended };
}

test('a pod that the watch never showed counts from its creation, for the queue and for the timeout', async () => {
  const { ended, onFirstPod } = follow('running');
  await jest.runAllTimersAsync();
  expect(await ended).toEqual([undefined, 63_000]);
  expect(onFirstPod.mock.calls).toEqual([[expect.objectContaining({ name: 'pod' }), 3000]]);
});

test('a Job that shows as complete a moment before its pod costs no request', async () => {
  const { reader, informers, ended } = follow('complete');
  await jest.advanceTimersByTimeAsync(700);
  const exit = { code: 0, reason: 'Completed', message: 'outcome=converted' };
  jest.spyOn(informers.pods, 'inGroup').mockReturnValue([{ ...slimServantPod(POD as never), exit }]);
  await jest.runAllTimersAsync();
  expect((await ended)[0]).toMatchObject({ kind: 'succeeded', verdict: exit.message });
  expect(reader.find).not.toHaveBeenCalled();
});
