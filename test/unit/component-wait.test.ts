import { expect, test } from '@jest/globals';
import { NODE_POOL_CRD } from '../../src/components/pools/index.js';
import { waitUntilReady } from '../../src/cluster/objects/readiness.js';
import type { Json } from '../support/control-plane/index.js';

test('a CRD that is so new that its conditions are null is waited for', async () => {
  const answers = [null, [{ type: 'Established', status: 'True' }]];
  const reader: Json = { get: async () => ({ ...NODE_POOL_CRD, status: { conditions: answers.shift() } }) };
  const patience = { timeoutMs: 60_000, signal: new AbortController().signal, emit: () => undefined };
  await waitUntilReady(reader, NODE_POOL_CRD, patience);
  expect(answers).toEqual([]);
});
