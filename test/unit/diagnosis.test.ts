import { expect, test } from '@jest/globals';
import { diagnose } from '../../src/servant/diagnosis.js';

const job = { name: 'job', uid: '1', node: 'a', state: 'running', deleting: false } as const;

test('a servant that has exited with 0 has succeeded, even while its pod is still Running', () => {
  const exit = { code: 0, reason: 'Completed', message: 'outcome=converted\nswitchedAt=7\n' };
  const pod = { name: 'pod', node: 'a', createdAt: '', phase: 'Running', exit };
  expect(diagnose(job, [pod], undefined)).toEqual({ kind: 'succeeded', switchedAt: 7, verdict: exit.message });
});
