import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { complaintsIn, runRemedy } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { EDGE, Fleet, POOL, RECORD, SYSTEM } from '../support/fleet.js';
import { editInventory, INVENTORY, inventoryOf } from '../support/inventory.js';
import { deleteWithPods, testOnNewLine, warningsOf } from '../support/versions.js';
import { podSpec, workload } from '../support/workloads.js';

const HUB_CONFIG = '/api/v1/namespaces/kube-public/configmaps/yurt-hub-cfg';
const NO_IMAGE = { exitCode: 42, message: 'reason=HubCannotRun\nmessage=no hub in it\nhostUnchanged=yes' };

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([
    { name: 'cp', controlPlane: true },
    { name: 'a', labels: { store: 'oslo' } },
    { name: 'b', labels: { store: 'rome' } },
  ]);
});
afterEach(() => fleet.reset());
afterAll(() => fleet.stop());

const writtenBy = ({ json }: Json) =>
  json.objects
    .filter(({ action }: Json) => !['unchanged', 'keep'].includes(action))
    .map(({ action, kind, name }: Json) => `${action} ${kind} ${name}`);
const recordOf = async (node: string) => JSON.parse((await fleet.metadataOf(node)).annotations[RECORD]);

testOnNewLine("after a failed revert of another tool's node with no pool, convert and revert both work", async () => {
  const before = await fleet.snapshot();
  await fleet.create(workload('Deployment', 'yurt-controller-manager', podSpec('example.test/ycm'), 'kube-system'));
  await fleet.api.patch('/api/v1/nodes/a', { metadata: { labels: { [EDGE]: 'true' } } });
  fleet.sim.onServant(() => ({ exitCode: 42, message: 'reason=DirectPathBroken\nhostUnchanged=yes' }));
  expect((await fleet.attempt('revert')).states.a).toBe('failed');
  fleet.sim.onServant(undefined);

  expect((await fleet.attempt('convert')).states).toMatchObject({ a: 'skipped', b: 'converted' });
  await fleet.run('revert');
  expect(await fleet.snapshot()).toEqual(before);
});

testOnNewLine('an inventory that lists a pool with no name opens', async () => {
  await fleet.run('convert', '--canary=0');
  const nameless = { apiVersion: 'apps.openyurt.io/v1beta2', kind: 'NodePool', name: '' };
  await editInventory(fleet, (inventory) =>
    Object.assign(inventory, { format: 1, templatesOf: '0.1.0', objects: [...inventory.objects, nameless] }),
  );
  expect((await fleet.run('revert')).states).toEqual({ cp: 'reverted', a: 'reverted', b: 'reverted' });
});

testOnNewLine('with the inventory deleted, convert reads every setting back and changes nothing else', async () => {
  await fleet.run(
    ...['convert', '--canary=0', '-t', '--yurt-tunnel-server-address=tunnel.test:10262', '--pool-from-label=store'],
    ...['--image-registry=mirror.test/oy', '--yurthub-image=mirror.test/hub:v1.7.1', '--bootstrap-mode=token'],
    ...['--cache-agents=cilium-agent,cilium', '--toleration=dedicated=infra:NoSchedule', '--autonomy-duration=2h'],
    ...['--termination-notice=/run/ups/$low', '--evacuate-arg=--within=5m', '--volume-guard', '--cloud-drivers=x.test'],
  );
  const [{ settings }, before] = [await inventoryOf(fleet), await fleet.snapshot()];
  fleet.takeServantNodes();
  await fleet.api.delete(INVENTORY);

  expect(writtenBy(await fleet.run('convert'))).toEqual([]);
  expect((await inventoryOf(fleet)).settings).toEqual(settings);
  const key = 'configmaps/kube-system/yurtctl-inventory';
  expect({ ...(await fleet.snapshot()), [key]: before[key] }).toEqual(before);
  expect(fleet.takeServantNodes()).toEqual([]);
});

testOnNewLine('an opening outlasts a lost inventory, and fails check until it is chosen again', async () => {
  await fleet.run('convert', '--canary=0', '--no-private-hub', '--no-confine-nodes');
  await fleet.api.delete(INVENTORY);
  fleet.takeServantNodes();
  const verdict = async () => complaintsIn(await fleet.attempt('check'))['security-certificates'];
  await fleet.run('convert');
  expect(warningsOf((await fleet.run('convert')).json)).toEqual([
    expect.stringContaining('--private-hub=false'),
    expect.stringContaining('--confine-nodes=false'),
  ]);
  expect(await verdict()).toMatch(/^failed/);
  await fleet.run('convert', '--no-private-hub', '--no-confine-nodes');
  expect([await verdict(), fleet.takeServantNodes()]).toEqual([expect.stringMatching(/^warning/), []]);
});

test('hub flags that a lost inventory took with it are asked for, after a narrowed revert too', async () => {
  await fleet.run('convert', '--canary=0', '--hub-arg=--v=4');
  await fleet.api.delete(INVENTORY);
  await fleet.run('revert', '--edge-nodes=b');
  fleet.takeServantNodes();

  const { result, writes } = await fleet.writesDuring(() => fleet.attempt('convert'));
  expect([result.code, writes]).toEqual([2, []]);
  expect(result.json.error.message).toMatch(/\[inventory\] .*: a$/);
  await fleet.run('convert', '--hub-arg=--v=4', '-l', 'store');
  await fleet.run('convert', '--edge-nodes=b', '--hub-arg=--v=5');
  expect(fleet.takeServantNodes()).toEqual(['b', 'b']);
});

test("a newer yurtctl's fields are kept, and convert refuses where it would have to understand them", async () => {
  await fleet.run('convert', '--canary=0');
  await editInventory(fleet, (inventory) => {
    inventory.holds = ['a'];
    inventory.settings.laterFeature = false;
  });
  const annotations = { [RECORD]: JSON.stringify({ ...(await recordOf('a')), pilot: 'x' }) };
  await fleet.api.patch('/api/v1/nodes/a', { metadata: { annotations } });
  await fleet.run('convert', '--canary=0', '--hub-arg=--v=4');
  await fleet.run('markautonomous', '--autonomy-duration=off');
  expect(await inventoryOf(fleet)).toMatchObject({ holds: ['a'], settings: { laterFeature: false } });
  expect((await recordOf('a')).pilot).toBe('x');

  const { version } = await inventoryOf(fleet);
  await editInventory(fleet, (inventory) => (inventory.version = '0.100.0'));
  for (const args of [['convert'], ['convert', '-t'], ['renew']])
    expect((await fleet.attempt(...args)).json.error).toMatchObject({ code: 'NewerFormat' });
  expect(complaintsIn(await fleet.attempt('check'))['up-to-date']).toContain('Upgrade yurtctl');

  await editInventory(fleet, (inventory) => {
    inventory.version = version;
    inventory.settings.laterFeature = true;
  });
  const { result, writes } = await fleet.writesDuring(() => fleet.attempt('convert'));
  expect([result.code, result.json.error.message, writes]).toEqual([2, expect.stringContaining('laterFeature'), []]);
  await fleet.run('revert', '--edge-nodes=a');
  expect((await inventoryOf(fleet)).settings.laterFeature).toBe(true);
});

test('a newer yurtctl adds and drops objects, makes again what was deleted, and touches no host that has its programs', async () => {
  await fleet.run('convert', '--canary=0');
  const dropped = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'kube-system', name: 'dropped' };
  const annotations = { 'yurtctl.openyurt.io/applied': 'older' };
  await fleet.api.post(`${SYSTEM}/configmaps`, { metadata: { name: 'dropped', annotations } });
  await fleet.api.delete(HUB_CONFIG);
  await fleet.api.delete('/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/yurt-hub');
  await editInventory(fleet, (inventory) => {
    inventory.version = '0.0.1';
    inventory.objects = [...inventory.objects.filter(({ name }: Json) => name !== 'yurt-hub-cfg'), dropped];
  });

  fleet.takeServantNodes();
  expect(complaintsIn(await fleet.attempt('check'))['up-to-date']).toMatch(/yurt-hub-cfg, .*dropped/);
  expect((await fleet.run('status')).json.behind).toEqual({
    componentsOf: '0.0.1',
    defaults: [],
    hosts: [],
    unmoved: [],
  });

  expect(writtenBy(await fleet.run('convert'))).toEqual([
    'create ClusterRoleBinding yurt-hub',
    'create ConfigMap yurt-hub-cfg',
    'delete ConfigMap dropped',
  ]);
  expect([fleet.takeServantNodes(), (await fleet.run('status')).json.behind]).toEqual([[], null]);
});

test("a host gets this yurtctl's programs in place of other ones, but keeps a newer yurtctl's", async () => {
  await fleet.run('convert', '--canary=0');
  for (const [node, version] of Object.entries({ a: '0.0.1', b: '0.100.0' })) {
    const annotations = { [RECORD]: JSON.stringify({ ...(await recordOf(node)), programs: { digest: 'x', version } }) };
    await fleet.api.patch(`/api/v1/nodes/${node}`, { metadata: { annotations } });
  }
  fleet.takeServantNodes();
  expect((await fleet.run('convert')).node('a').why).toBe("its host lacks this yurtctl's programs");
  expect(fleet.takeServantNodes()).toEqual(['a']);
  expect((await fleet.attempt('convert', '--hub-arg=--v=4')).node('b')).toMatchObject({ reason: 'NewerFormat' });
  expect(fleet.takeServantNodes()).toEqual(['a']);
});

test('a hub setting that failed on every node that tried it is not kept, and one that worked anywhere is', async () => {
  await fleet.run('convert', '--canary=0');
  const { settings } = await inventoryOf(fleet);
  fleet.sim.onServant(() => NO_IMAGE);
  const typo = await fleet.attempt('convert', '-l', 'store=oslo', '--yurthub-image=typo:v1.7.0');
  expect([typo.code, warningsOf(typo.json)]).toEqual([
    1,
    [expect.stringMatching(/1 other node will get them/), expect.stringMatching(/^Not kept.*--yurthub-image=typo/)],
  ]);
  expect((await inventoryOf(fleet)).settings).toEqual(settings);
  expect(complaintsIn(await fleet.attempt('check')).conversions).not.toContain('hub configuration');
  fleet.takeServantNodes();
  await fleet.run('convert');
  expect(fleet.takeServantNodes()).toEqual([]);

  // A full or read-only disk is no verdict on the setting, and the run that gives one need not be the one that named it.
  for (const reason of ['DiskFull', 'HostChangeFailed', 'NewerFormat']) {
    fleet.sim.onServant(() => ({ exitCode: 42, message: `reason=${reason}\nhostUnchanged=yes` }));
    await fleet.attempt('convert', '--hub-arg=--typo');
    expect([reason, (await inventoryOf(fleet)).settings.hubArgs]).toEqual([reason, ['--typo']]);
    if (reason === 'DiskFull')
      expect(complaintsIn(await fleet.attempt('check')).conversions).toContain('No node has proved it');
  }
  fleet.sim.onServant(() => NO_IMAGE);
  await fleet.attempt('convert');
  expect((await inventoryOf(fleet)).settings).toEqual(settings);

  fleet.sim.onServant(({ node }) => (node === 'b' ? NO_IMAGE : undefined));
  for (const args of [['--hub-arg=--v=4'], []])
    expect((await fleet.attempt('convert', ...args)).states.b).toBe('failed');
  expect((await inventoryOf(fleet)).settings.hubArgs).toEqual(['--v=4']);
});

testOnNewLine("the other line's image flag is no change, and is not recorded", async () => {
  await fleet.run('convert', '--canary=0');
  const { result, writes } = await fleet.writesDuring(() =>
    fleet.run('convert', '--yurt-controller-manager-image=c:1'),
  );
  expect([result.json.changes, result.json.warnings, writes]).toEqual([[], [expect.stringContaining('no effect')], []]);
});

testOnNewLine(
  'the remedy for an agent that a hand edit took out of the cache works, and keeps what was added',
  async () => {
    await fleet.create(workload('DaemonSet', 'cilium', podSpec('example.test/cilium'), 'kube-system'));
    await fleet.run('convert', '--canary=0');
    await fleet.readyPods('cilium', 2);
    await fleet.api.patch(HUB_CONFIG, { data: { cache_agents: '' } });
    await runRemedy(await fleet.attempt('check'), 'autonomy-network');
    expect((await fleet.api.get(HUB_CONFIG)).data.cache_agents).toBe('cilium-agent,cilium,cilium-dbg');

    await fleet.api.patch(HUB_CONFIG, { data: { cache_agents: 'till' } });
    await runRemedy(await fleet.attempt('check'), 'autonomy-network');
    expect((await fleet.api.get(HUB_CONFIG)).data.cache_agents).toBe('cilium-agent,cilium,cilium-dbg,till');
    await deleteWithPods(fleet.api, '/apis/apps/v1/namespaces/kube-system/daemonsets/cilium');
  },
);

testOnNewLine(
  'the hint for a node with no pool label moves that node alone, and emptying pools is warned of',
  async () => {
    await fleet.run('convert', '--canary=0', '--pool-from-label=store');
    await fleet.sim.addNode({ name: 'c' });
    const [, command] = /`yurtctl (.*)`/.exec((await fleet.attempt('convert')).json.error.hint)!;
    expect((await fleet.run(...command!.split(' '))).json.warnings).toEqual([]);
    await fleet.run('convert', '--pool-from-label=store');
    const pools = await Promise.all(['a', 'b', 'c'].map(async (name) => (await fleet.metadataOf(name)).labels[POOL]));
    expect(pools).toEqual(['oslo', 'rome', 'unassigned']);

    const { json } = await fleet.run('convert', '--dry-run', '--node-pool=unassigned');
    expect(json.warnings).toEqual([expect.stringContaining('empties 2 pools (oslo, rome)')]);
    await fleet.sim.removeNode('c');
  },
);

testOnNewLine('a lost inventory does not put the next store into the pool of the first', async () => {
  await fleet.run('convert', '-l', 'store=oslo', '--pool-from-label=store');
  await fleet.api.delete(INVENTORY);
  expect(complaintsIn(await fleet.attempt('check')).inventory).toMatch(
    /^warning: the inventory is missing.*label store/,
  );
  expect((await fleet.run('convert', '--dry-run')).node('b').pool).toBe('rome');
});

test('the remedy for a deleted object makes it again, and converts no node that a rollout has left out', async () => {
  await fleet.run('convert', '--edge-nodes=a');
  await fleet.api.delete(HUB_CONFIG);
  await runRemedy(await fleet.attempt('check'), 'drift');
  expect([Boolean(await fleet.api.tryGet(HUB_CONFIG)), fleet.takeServantNodes()]).toEqual([true, ['a']]);
});
