import { expect, test } from '@jest/globals';
import { waitUntilReady } from '../../src/cluster/objects/readiness.js';
import { WORKLOADS } from '../../src/components/index.js';
import { NODE_POOL_CRD } from '../../src/components/pools/index.js';
import { awaitDaemonSets } from '../../src/engine/objects/health.js';
import type { Json } from '../support/control-plane/index.js';

test('a CRD that is so new that its conditions are null is waited for', async () => {
  const answers = [null, [{ type: 'Established', status: 'True' }]];
  const reader: Json = { get: async () => ({ ...NODE_POOL_CRD, status: { conditions: answers.shift() } }) };
  const patience = { timeoutMs: 60_000, signal: new AbortController().signal, emit: () => undefined };
  await waitUntilReady(reader, NODE_POOL_CRD, patience);
  expect(answers).toEqual([]);
});

test.each([
  ['fails its nodes', undefined, { failed: ['a'], warnings: [] }],
  [
    'is only a warning if the run can do without it',
    'it is dark',
    { failed: [], warnings: ['beacon is not ready on a. Until it runs, it is dark.'] },
  ],
])('a DaemonSet with no pod %s', async (_, whileDown, expected) => {
  const ref = { apiVersion: 'apps/v1', kind: 'DaemonSet', namespace: 'kube-system', name: 'beacon' };
  const live = { ...ref, metadata: { ...ref, generation: 1 } };
  const outcome: Json = { failed: [], warnings: [] };
  const session: Json = {
    client: { get: async () => live, patch: async () => ({}), serverNow: Date.now, concurrency: 1 },
    identity: 'test',
    report: {
      snapshot: () => ({ nodes: [{ name: 'a', role: 'edge', state: 'converted' }] }),
      setNode: ({ name }: Json) => outcome.failed.push(name),
      warn: (warning: string) => outcome.warnings.push(warning),
    },
    emit: () => undefined,
    signal: new AbortController().signal,
  };
  (WORKLOADS as Json).push({ name: 'beacon', on: 'edge', whileDown });
  const fleet: Json = [{ name: 'a', labels: {}, taints: [] }];
  await awaitDaemonSets(session, [{ ref, live, action: 'unchanged' }], fleet, 0).finally(() =>
    (WORKLOADS as Json).pop(),
  );
  expect(outcome).toEqual(expected);
});
