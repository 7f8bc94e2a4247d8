import { afterAll, beforeAll, expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/index.js';
import { EDGE, Fleet, MANAGER, POOL } from '../support/fleet.js';
import { testOnNewLine } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec, workload } from '../support/workloads.js';

// The other tools are not run here. Each test plants what their source says that they leave in the API.

const BINDING = '/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:controller:node-controller';
const CONDITION = 'YurtNodeConversionFailed';

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a', 'b']);
});
afterAll(() => fleet.stop());

const mark = (node: string, labels: Json, annotations: Json = {}) =>
  fleet.api.patch(`/api/v1/nodes/${node}`, { metadata: { labels, annotations } });
const setCondition = (node: string, reason: string, status = 'False') =>
  fleet.api.patch(
    `/api/v1/nodes/${node}/status`,
    { status: { conditions: [{ type: CONDITION, status, reason }] } },
    'strategic',
  );
const withoutUid = (snapshot: Json, key: string) => ({
  ...snapshot,
  [key]: { ...snapshot[key], metadata: { ...snapshot[key].metadata, uid: '' } },
});

const addTheirManager = () =>
  fleet.create(
    workload('Deployment', 'yurt-controller-manager', podSpec('example.test/ycm', { nodeName: 'cp' }), 'kube-system'),
  );

function addSwitchedOffController(): Promise<Json> {
  const stock = barePod('kube-controller-manager-cp', podSpec('example.test/kcm', { nodeName: 'cp' }), 'kube-system');
  stock.metadata.labels = { component: 'kube-controller-manager' };
  stock.spec.containers[0].command = ['kube-controller-manager', '--controllers=-nodelifecycle,*'];
  return fleet.create(stock);
}

test("revert undoes the Go yurtctl's labels, both annotation keys, objects and deleted binding", async () => {
  const before = await fleet.snapshot();
  await mark('cp', { [EDGE]: 'false' }, { 'node.beta.openyurt.io/autonomy': 'false' });
  await mark('a', { [EDGE]: 'true' }, { 'node.beta.alibabacloud.com/autonomy': 'true' });
  await mark('b', { [EDGE]: 'true' }, { 'node.beta.openyurt.io/autonomy': 'true' });
  await addTheirManager();
  await fleet.cp.kubectl('create', 'serviceaccount', 'yurt-controller-manager', '--namespace=kube-system');
  await fleet.cp.kubectl('create', 'clusterrole', 'yurt-controller-manager', '--verb=get', '--resource=nodes');
  await fleet.api.delete(BINDING);

  const plan = await fleet.run('revert', '--dry-run');
  expect(plan.node('a')).toMatchObject({ state: 'planned', convertedBy: 'go-yurtctl' });
  expect(plan.json.objects).toContainEqual(expect.objectContaining({ kind: 'ClusterRoleBinding', action: 'create' }));

  // The shared objects stay for as long as one of its nodes does.
  await fleet.run('revert', '--edge-nodes=a');
  expect(await fleet.api.tryGet(BINDING)).toBeUndefined();
  const stock = await addSwitchedOffController();
  expect((await fleet.run('revert', '--dry-run')).json.objects).toContainEqual(
    expect.objectContaining({ name: stock.metadata.name, message: 'switch its node lifecycle controller on' }),
  );
  fleet.sim.onServant(({ node }) => (node === 'cp' ? { exitCode: 42, message: 'reason=ManifestNotFound' } : undefined));
  const blocked = await fleet.attempt('revert');
  expect([blocked.code, blocked.states.b, blocked.json.error.code]).toEqual([
    1,
    'reverted',
    'NodeControllerNotSwitched',
  ]);
  await fleet.readyPods('yurt-controller-manager', 1);
  fleet.sim.onServant(undefined);

  expect((await fleet.run('revert')).states).toEqual({ cp: 'reverted', a: 'unchanged', b: 'unchanged' });
  expect(fleet.takeServantNodes()).toEqual(['a', 'b', 'cp', 'cp']);
  await fleet.cp.kubectl('delete', 'pod', '--namespace=kube-system', stock.metadata.name);
  const recreated = 'clusterrolebindings//system:controller:node-controller';
  expect(withoutUid(await fleet.snapshot(), recreated)).toEqual(withoutUid(before, recreated));
});

test('a stock node controller that was out of sight at a failed revert is switched on by the next', async () => {
  await addTheirManager();
  await mark('a', { [EDGE]: 'true' });
  fleet.sim.onServant(() => ({ exitCode: 42, message: 'reason=DirectPathBroken\nhostUnchanged=yes' }));
  expect((await fleet.attempt('revert')).states.a).toBe('failed');
  fleet.sim.onServant(undefined);
  fleet.takeServantNodes();

  const stock = await addSwitchedOffController();
  await fleet.run('revert');
  await fleet.cp.kubectl('delete', 'pod', '--namespace=kube-system', stock.metadata.name);
  expect(fleet.takeServantNodes()).toEqual(['a', 'cp']);
});

test("convert skips a node that OpenYurt's servant converted and converts the rest, and revert undoes both", async () => {
  const before = await fleet.snapshot();
  await mark('a', { [EDGE]: 'true', [POOL]: 'theirs' });
  await setCondition('a', 'Converted');

  const converted = await fleet.attempt('convert');
  expect([converted.code, converted.json.error.message, converted.states.b]).toEqual([
    1,
    '1 node was not converted: a (ForeignConversion)',
    'converted',
  ]);
  expect((await fleet.run('revert')).node('a')).toMatchObject({ state: 'reverted', convertedBy: 'node-servant' });
  expect(await fleet.snapshot()).toEqual(before);
});

test("a node that the Go yurtctl's own failed revert left with a hub and no label keeps the manager until it is reverted", async () => {
  const hub = barePod('yurt-hub-a', podSpec('example.test/hub', { nodeName: 'a' }), 'kube-system');
  await fleet.create({ ...hub, metadata: { ...hub.metadata, labels: { 'k8s-app': 'yurt-hub' } } });
  await addTheirManager();
  await mark('b', { [EDGE]: 'true' });
  await fleet.sim.setReady('a', false);
  expect((await fleet.attempt('revert')).states).toMatchObject({ a: 'skipped', b: 'reverted' });
  await fleet.readyPods('yurt-controller-manager', 1);

  await fleet.sim.setReady('a', true);
  expect((await fleet.run('revert')).node('a')).toMatchObject({ state: 'reverted', convertedBy: 'go-yurtctl' });
  await fleet.readyPods('yurt-controller-manager', 0);
  await fleet.cp.kubectl('delete', 'pod', '--namespace=kube-system', 'yurt-hub-a');
});

test('an edge label that no known tool explains is left alone', async () => {
  await mark('a', { [EDGE]: 'true' });
  const { result, writes } = await fleet.writesDuring(() => fleet.attempt('revert'));
  expect([result.code, result.node('a').reason, writes]).toEqual([1, 'ForeignConversion', []]);
  await mark('a', { [EDGE]: null });
});

testOnNewLine(
  'under a stock yurt-manager, revert removes the pool label, waits for that manager, and leaves it installed',
  async () => {
    const spec = podSpec('example.test/yurt-manager', { nodeName: 'cp' });
    spec.containers[0].args = ['--controllers=-nodelifecycle,*'];
    await fleet.create(workload('Deployment', 'yurt-manager', spec, 'kube-system'));
    for (const node of ['a', 'b']) await mark(node, { [EDGE]: 'true', [POOL]: 'theirs' });
    fleet.takeServantNodes();

    const actAsManager = async (node: string, succeeds: boolean) => {
      await waitFor(`${node} to leave its pool`, async () => !(await fleet.metadataOf(node)).labels[POOL]);
      expect((await fleet.metadataOf(node)).labels[EDGE]).toBe('true');
      if (!succeeds) return void (await setCondition(node, 'RevertFailed', 'True'));
      await setCondition(node, 'Reverting');
      await mark(node, { [EDGE]: null });
      await setCondition(node, 'Reverted');
    };
    const [result] = await Promise.all([
      fleet.attempt('revert', '--canary=0'),
      actAsManager('a', true),
      actAsManager('b', false),
    ]);
    expect([result.code, result.states.a, result.node('b').reason]).toEqual([1, 'reverted', 'RevertFailed']);

    await actAsManager('b', true);
    expect((await fleet.run('revert')).states.b).toBe('reverted');
    expect(fleet.takeServantNodes()).toEqual([]);
    expect(await fleet.api.tryGet(MANAGER)).toBeDefined();
  },
);
