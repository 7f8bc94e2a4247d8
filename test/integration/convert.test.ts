import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { load } from 'js-yaml';
import type { Json } from '../support/control-plane/index.js';
import { EDGE, Fleet, MANAGER, POOL, RECORD, SYSTEM } from '../support/fleet.js';
import { ON_OLDER_TOO } from '../support/older.js';
import { IS_OLD_LINE, MANAGER_NAME, RELEASE } from '../support/release-line.js';
import { testOnNewLine, warningsOf } from '../support/versions.js';
import { succeeded, yurtctl } from '../support/yurtctl.js';

const DURATION = 'node.openyurt.io/autonomy-duration';
const FOREVER = 'node.beta.openyurt.io/autonomy';

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([
    { name: 'cp', controlPlane: true },
    { name: 'a', labels: { site: 'oslo' } },
    { name: 'b', labels: { site: 'oslo' } },
    { name: 'c', labels: { site: 'rome' } },
  ]);
});
afterEach(() => fleet.reset());
afterAll(() => fleet.stop());

const imageOf = (pod: Json) => pod.spec.containers[0].image;

test(`convert labels every node and leaves no Job, a rerun writes nothing, and revert restores every object ${ON_OLDER_TOO}`, async () => {
  const before = await fleet.snapshot();
  const converted = await fleet.run('convert', '-t');
  expect(converted.states).toEqual({ cp: 'converted', a: 'converted', b: 'converted', c: 'converted' });
  expect(converted.node('cp').role).toBe('cloud');
  const pools = converted.json.objects.filter(({ kind }: Json) => kind === 'NodePool');
  expect(pools).toEqual(IS_OLD_LINE ? [] : [{ kind: 'NodePool', name: 'edge', action: 'create', done: true }]);
  expect((await fleet.metadataOf('cp')).labels[EDGE]).toBe('false');
  expect(await fleet.metadataOf('a')).toMatchObject({
    labels: { [EDGE]: 'true', ...(!IS_OLD_LINE && { [POOL]: 'edge' }) },
    annotations: { [FOREVER]: 'true', ...(!IS_OLD_LINE && { [DURATION]: '0s' }) },
  });
  expect(fleet.takeServantNodes()).toEqual(['a', 'b', 'c']);
  expect(await fleet.jobNames()).toEqual([]);

  const again = await fleet.writesDuring(() => fleet.run('convert'));
  expect(new Set(Object.values(again.result.states))).toEqual(new Set(['unchanged']));
  expect(again.writes).toEqual([]);

  const reverted = await fleet.run('revert');
  expect(reverted.states).toEqual({ cp: 'reverted', a: 'reverted', b: 'reverted', c: 'reverted' });
  expect(await fleet.snapshot()).toEqual(before);
  expect((await fleet.writesDuring(() => fleet.run('revert'))).writes).toEqual([]);
});

test('a dry run plans the work and writes nothing', async () => {
  const dry = await fleet.writesDuring(() => fleet.run('convert', '--dry-run', '-t', '--bootstrap-mode=token'));
  expect(dry.result.states).toEqual({ cp: 'planned', a: 'planned', b: 'planned', c: 'planned' });
  expect(dry.requests.length).toBeGreaterThan(0);
  expect(dry.writes).toEqual([]);

  const real = await fleet.run('convert', '-t');
  expect(real.json.objects).toEqual(dry.result.json.objects.map((object: Json) => ({ ...object, done: true })));
  for (const args of [['revert'], ['markautonomous', '--autonomy-duration=off']]) {
    const { result, writes } = await fleet.writesDuring(() => fleet.run(...args, '--dry-run'));
    expect(result.states.a).toBe('planned');
    expect(writes).toEqual([]);
  }
});

testOnNewLine(
  'a narrowed convert touches no other worker, and a later one keeps the registry, cloud nodes and pools',
  async () => {
    const untouched = await fleet.metadataOf('b');
    await fleet.run(
      'convert',
      '--edge-nodes=a',
      '-c',
      'c',
      '--pool-from-label=site',
      '--image-registry=mirror.test:5000/oy',
    );
    expect(await fleet.metadataOf('b')).toEqual(untouched);
    expect(fleet.takeServantNodes()).toEqual(['a']);

    await fleet.sim.addNode({ name: 'd', labels: { site: 'lima' } });
    expect((await fleet.run('convert', '-l', 'site in (lima)')).states).toEqual({
      cp: 'unchanged',
      c: 'unchanged',
      d: 'converted',
    });
    expect(await fleet.metadataOf('b')).toEqual(untouched);

    const rest = await fleet.run('convert');
    expect(rest.states).toEqual({ cp: 'unchanged', a: 'unchanged', b: 'converted', c: 'unchanged', d: 'unchanged' });
    expect(fleet.sim.servantRuns.map(({ pod }) => imageOf(pod))).toEqual(
      Array(2).fill('mirror.test:5000/oy/yurthub:v1.7.0'),
    );
    expect((await fleet.metadataOf('b')).labels[POOL]).toBe('oslo');
    expect((await fleet.metadataOf('d')).labels[POOL]).toBe('lima');
    expect((await fleet.metadataOf('c')).labels[EDGE]).toBe('false');
    const { spec } = await fleet.api.get(MANAGER);
    expect([spec.replicas, imageOf(spec.template)]).toEqual([2, 'mirror.test:5000/oy/yurt-manager:v1.7.0']);
    await fleet.sim.removeNode('d');
  },
);

test('a changed hub image or hub flag rolls out, and the plan shows old and new', async () => {
  await fleet.run('convert', '--canary=0');
  fleet.takeServantNodes();
  const rolled = await fleet.run('convert', '--yurthub-image=mirror.test/hub:2');
  expect(rolled.json.changes).toEqual([{ setting: '--yurthub-image', from: '', to: 'mirror.test/hub:2' }]);
  expect(rolled.node('a').changes).toEqual([
    { setting: 'hub image', from: `openyurt/yurthub:${RELEASE}`, to: 'mirror.test/hub:2' },
  ]);
  expect(fleet.sim.servantRuns.map(({ pod }) => imageOf(pod))).toEqual(Array(3).fill('mirror.test/hub:2'));
  fleet.takeServantNodes();

  await fleet.run('convert');
  expect(fleet.takeServantNodes()).toEqual([]);
  await fleet.run('convert', '--hub-arg', '--v=4', '--edge-nodes=b');
  expect(fleet.sim.servantRuns.map(({ node, env }) => [node, env.HUB_ARGS.split('\n').at(-1)])).toEqual([
    ['b', '--v=4'],
  ]);
});

test('revert does not call an object deleted while a finalizer holds it', async () => {
  const role = `/apis/rbac.authorization.k8s.io/v1/clusterroles/${MANAGER_NAME}`;
  const plain = await fleet.snapshot();
  await fleet.run('convert', '--edge-nodes=a');
  await fleet.api.patch(role, { metadata: { finalizers: ['example.test/hold'] } });
  const { code, json } = await fleet.attempt('revert', '--wait-ready-timeout=10s');
  await fleet.api.patch(role, { metadata: { finalizers: null } });
  expect([code, json.error.code, json.error.message]).toEqual([
    1,
    'DeleteTimeout',
    expect.stringContaining('ClusterRole'),
  ]);
  await fleet.run('revert');
  expect(await fleet.snapshot()).toEqual(plain);
});

test('a narrowed revert leaves the other nodes and the shared components', async () => {
  const plain = await fleet.metadataOf('a');
  await fleet.run('convert', '--canary=0');
  const [b, manager] = [await fleet.metadataOf('b'), await fleet.api.get(MANAGER)];
  fleet.takeServantNodes();

  expect((await fleet.run('revert', '--edge-nodes=a')).states).toEqual({ a: 'reverted' });
  expect(fleet.takeServantNodes()).toEqual(['a']);
  const { labels, annotations } = await fleet.metadataOf('a');
  expect({ labels, annotations }).toEqual({ labels: plain.labels, annotations: plain.annotations });
  expect(await fleet.metadataOf('b')).toEqual(b);
  expect((await fleet.api.get(MANAGER)).metadata.uid).toBe(manager.metadata.uid);
});

testOnNewLine('autonomy follows the flags, needs no servant, and is kept by a rerun', async () => {
  const autonomy = () =>
    Promise.all(
      ['a', 'b', 'c'].map(async (name) => {
        const { annotations } = await fleet.metadataOf(name);
        return annotations[FOREVER] ? 'forever' : (annotations[DURATION] ?? 'off');
      }),
    );
  await fleet.run('convert', '--canary=0', '-a', ' a, b,,a', '--autonomy-duration=2h');
  expect(await autonomy()).toEqual(['2h', '2h', 'off']);
  fleet.takeServantNodes();

  await fleet.run('markautonomous', '-a', 'b', '--autonomy-duration=forever');
  await fleet.run('convert');
  expect(await autonomy()).toEqual(['2h', 'forever', 'off']);
  await fleet.run('convert', '--autonomy-duration=3h');
  expect(await autonomy()).toEqual(['3h', '3h', 'off']);
  await fleet.run('markautonomous');
  expect(await autonomy()).toEqual(['3h', '3h', '3h']);
  await fleet.run('markautonomous', '-l', 'site=oslo', '--autonomy-duration=off');
  expect(await autonomy()).toEqual(['off', 'off', '3h']);
  expect(fleet.takeServantNodes()).toEqual([]);
  expect(await fleet.attempt('markautonomous', '-a', 'cp')).toMatchObject({
    code: 2,
    json: { error: { code: 'NotEdgeNode' } },
  });
});

testOnNewLine('a duration reaches every selected node, however the runs are split', async () => {
  await fleet.run('convert', '--canary=0', '--autonomy-duration=off');
  await fleet.run('convert', '--edge-nodes=a', '--autonomy-duration=1h');
  expect((await fleet.run('convert', '--autonomy-duration=1h')).states).toMatchObject({
    a: 'unchanged',
    b: 'converted',
  });
  await fleet.run('markautonomous', '-a', 'b', '--autonomy-duration=off');
  expect((await fleet.run('convert', '--edge-nodes=b', '--autonomy-duration=2h')).node('b').autonomy).toBe('2h');
});

testOnNewLine("a pool and autonomy that are given for one node do not become the fleet's defaults", async () => {
  await fleet.run('convert', '--edge-nodes=a', '--pool-from-label=site');
  await fleet.run('convert', '--edge-nodes=b', '--node-pool=special', '--autonomy-duration=off');
  const { node } = await fleet.run('convert');
  expect([node('b'), node('c')]).toMatchObject([
    { pool: 'special', autonomy: 'off' },
    { pool: 'rome', autonomy: 'forever' },
  ]);
});

test('a cloud node that becomes an edge node gives up the manager', async () => {
  await fleet.cp.kubectl('taint', 'node', 'cp', 'full:NoSchedule');
  await fleet.run('convert', '--edge-nodes=a', '-c', 'b');
  await fleet.cp.kubectl('taint', 'node', 'cp', 'full-');
  const { restartPods } = (await fleet.run('convert', '--edge-nodes=b', '--restart-pods=none')).node('b');
  expect(restartPods).toContainEqual(expect.stringContaining(`kube-system/${MANAGER_NAME}-`));
});

test('with the inventory deleted, convert takes up its own objects again and revert is still exact', async () => {
  const before = await fleet.snapshot();
  await fleet.run('convert', '--canary=0', '-t');
  await fleet.api.delete(`${SYSTEM}/configmaps/yurtctl-inventory`);
  expect(warningsOf((await fleet.run('convert')).json)).toEqual([expect.stringContaining('inventory is missing')]);
  await fleet.run('revert', '--canary=0');
  expect(await fleet.snapshot()).toEqual(before);
});

test('-t=false removes the tunnel and nothing else', async () => {
  await fleet.run('convert', '--edge-nodes=a', '-t');
  const { json } = await fleet.run('convert', '--edge-nodes=a', '-t=false');
  const deleted = json.objects.filter(({ action }: Json) => action === 'delete').map(({ name }: Json) => name);
  expect(deleted).toEqual(expect.arrayContaining(['yurt-tunnel-server', 'yurt-tunnel-agent']));
  expect(deleted.filter((name: string) => !name.includes('tunnel'))).toEqual([]);
  expect((await fleet.api.get('/apis/apps/v1/daemonsets')).items).toEqual([]);
});

testOnNewLine('applying the components again blanks nothing that the manager wrote', async () => {
  const hooks =
    '/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/yurt-manager-validating-webhook-configuration';
  const secret = `${SYSTEM}/secrets/yurt-manager-webhook-certs`;
  await fleet.run('convert', '--edge-nodes=a');
  const outdated = { op: 'replace', path: '/metadata/annotations/yurtctl.openyurt.io~1applied', value: 'older' };
  await fleet.api.patch(
    hooks,
    [{ op: 'add', path: '/webhooks/0/clientConfig/caBundle', value: 'Y2E=' }, outdated],
    'json',
  );
  // The real manager replaces the Secret's metadata too.
  await fleet.api.patch(secret, { metadata: { annotations: null }, data: { key: 'a2V5' } });

  const { json } = await fleet.run('convert', '--edge-nodes=a');
  expect(json.objects.filter(({ action }: Json) => action !== 'unchanged')).toMatchObject([
    { kind: 'ValidatingWebhookConfiguration' },
  ]);
  expect((await fleet.api.get(hooks)).webhooks[0].clientConfig.caBundle).toBe('Y2E=');
  expect((await fleet.api.get(secret)).data).toEqual({ key: 'a2V5' });
  await fleet.run('revert');
  expect(await fleet.api.tryGet(secret)).toBeUndefined();
});

test('node names of 253 characters, with dots, or with a long common prefix each get their own Job', async () => {
  const prefix = ['p', 'q', 'r', 's'].map((letter) => letter.repeat(62)).join('.');
  const names = [`${prefix}-1`, `${prefix}-2`, `${'x'.repeat(25)}.${'y'.repeat(40)}`, 'edge.example.com', '123'];
  expect(names[0]).toHaveLength(253);
  for (const name of names) await fleet.sim.addNode({ name });

  await fleet.run('convert', '--canary=0', `--edge-nodes=${names}`);
  expect(fleet.sim.servantRuns.map(({ env }) => env.NODE_NAME).sort()).toEqual(names.toSorted());
  await fleet.run('revert', '--canary=0');
  for (const name of names) {
    expect((await fleet.metadataOf(name)).annotations[RECORD]).toBeUndefined();
    await fleet.sim.removeNode(name);
  }
});

test('without a terminal, progress is plain lines on stderr and the result is on stdout', async () => {
  const env = { KUBECONFIG: fleet.cp.kubeconfig };
  const { stdout, stderr } = succeeded(await yurtctl(['convert', '--canary=0'], { env }));
  expect(stderr.split('\n')[0]).toContain(`Context rig, server ${fleet.cp.server}`);
  expect(stderr).toMatch(/^a: converted in \d+s \(\d\/3\)$/m);
  expect(stdout).toContain('converted: a, b, c\n');
  expect((stdout + stderr).replaceAll('\n', '')).not.toMatch(/\p{Cc}/u);
  expect(load((await yurtctl(['convert', '-o', 'yaml'], { env })).stdout)).toEqual((await fleet.run('convert')).json);
});
