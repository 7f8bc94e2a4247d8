import { expect, test } from '@jest/globals';
import { slimNode } from '../../src/cluster/nodes/nodes.js';
import { slimPod } from '../../src/cluster/pods/pods.js';
import { skipReasonOf } from '../../src/engine/nodes/skip-reasons.js';
import type { Json } from '../support/control-plane/index.js';

const node = slimNode({
  metadata: { name: 'a', labels: { disk: 'ssd', cores: '4' } },
  status: { conditions: [{ type: 'Ready', status: 'True' }], allocatable: { pods: '2' } },
});
const pod = (spec: Json, phase = 'Running') =>
  slimPod({ metadata: { name: 'p' }, spec: { containers: [], ...spec }, status: { phase } });
const needing = (...terms: Json[]) => ({
  affinity: { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: terms } } },
});
const label = (key: string, operator: string, ...values: string[]) => ({
  matchExpressions: [{ key, operator, values }],
});

test.each([
  [{ nodeSelector: { disk: 'ssd' } }, true],
  [{ nodeSelector: { disk: 'hdd' } }, false],
  [needing(label('disk', 'In', 'hdd'), label('cores', 'Gt', '2')), true],
  [needing(label('cores', 'Lt', '4')), false],
  [needing(label('gpu', 'NotIn', 'x')), true],
  [needing(label('constructor', 'Exists')), false],
  [needing(label('disk', 'DoesNotExist')), false],
  [needing({ matchFields: [{ key: 'metadata.name', operator: 'In', values: ['a'] }] }), true],
  [needing({}), false],
])('a restarted kubelet would admit a pod with %j: %s', (spec, admitted) => {
  expect(skipReasonOf(node, [pod(spec)])?.reason).toBe(admitted ? undefined : 'PodWouldBeRejected');
});

test('finished pods hold no slot', () => {
  expect(skipReasonOf(node, [pod({}), pod({})])?.reason).toBe('NodeFull');
  expect(skipReasonOf(node, [pod({}), pod({ nodeSelector: { gone: 'x' } }, 'Succeeded')])).toBeUndefined();
});
