import { expect, test } from '@jest/globals';
import { evacuator } from '../../src/components/evacuator/index.js';
import { clearMarks, setMark } from '../../src/components/evacuator/marks.js';
import { renderComponents } from '../../src/components/render.js';
import { DEFAULT_SETTINGS } from '../../src/engine/settings.js';
import type { Json } from '../support/control-plane/index.js';

test.each([
  [30, [], [{ apiGroups: [''], resources: ['nodes'], verbs: ['patch'] }], false],
  [29, [], [], true],
  [29, ['--annotation=example.test/stopping'], [], false],
  [30, ['--annotation=example.test/stopping'], [], false],
])(
  'on Kubernetes 1.%i with %j its token has no right that a policy does not confine',
  (serverMinor, evacuateArgs, rules, isCordon) => {
    const settings = { ...DEFAULT_SETTINGS, terminationNotice: '/run/ups/low', evacuateArgs };
    const objects: Json[] = renderComponents(settings, { serverMinor }, [evacuator]);
    const ofKind = (pattern: RegExp) => objects.filter(({ kind }) => pattern.test(kind));
    expect([
      ofKind(/Role$/).flatMap((role) => role.rules),
      ofKind(/Policy$/).length,
      ofKind(/DaemonSet/)[0].spec.template.spec.containers[0].args.includes('--cordon'),
    ]).toEqual([rules, rules.length, isCordon]);
  },
);

test.each([undefined, true])('a cordon is set and cleared, unless it was there before: %s', async (before) => {
  const node: Json = { metadata: { annotations: {} }, spec: { unschedulable: before } };
  const client: Json = {
    find: async () => node,
    async patch(_: string, body: Json) {
      const { metadata, spec } = JSON.parse(JSON.stringify(body));
      Object.assign(node.metadata.annotations, metadata.annotations);
      Object.assign(node.spec, spec);
    },
  };
  await setMark(client, { name: 'a' }, { isCordon: true }, 'notice');
  expect(node.spec.unschedulable).toBe(true);
  await clearMarks(client, { name: 'a' }, ['notice']);
  expect(node.spec.unschedulable).toBe(before ?? null);
});
