// The year of docs/sites.md. The control plane is real, and the kubelets and servants are simulated.
import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import type { Json } from '../support/control-plane/index.js';
import { JOBS, POOL, SYSTEM } from '../support/fleet.js';
import { JOB_URL, nodesOf, nodesToAdd, RetailChain } from '../support/retail-chain.js';
import { testOnNewLine as test } from '../support/versions.js';
import { waitFor } from '../support/wait.js';

const STORES = Array.from({ length: 40 }, (_, index) => index + 1);
const NORTH = STORES.slice(0, 10);
const POOLS = '/apis/apps.openyurt.io/v1beta2/nodepools';
const BY = expect.stringMatching(new RegExp(`^jo@.* job ${JOB_URL}`));
const but = (stores: number[], ...left: number[]) => nodesOf(...stores.filter((store) => !left.includes(store)));

let chain: RetailChain;

beforeAll(async () => {
  chain = await RetailChain.start(STORES);
  await chain.grantRoles();
});
afterEach(() => chain.fleet.sim.onServant(undefined));
afterAll(() => chain.fleet.stop());

const catchUp = () => chain.operate('yurtctl convert --skip-unready');
const status = () => chain.viewJson('yurtctl status');

/** The night after a step, the schedule writes nothing at all. */
async function nightPasses() {
  expect((await chain.fleet.writesDuring(catchUp)).writes).toEqual([]);
}

async function step(line: string, visited: string[], code = 0) {
  const result = await chain.operate(line, code);
  expect(result.visited).toEqual(visited);
  await nightPasses();
  return result;
}

async function warningsOfPlan(line: string): Promise<string> {
  return (await chain.operate(`yurtctl ${line} --dry-run`)).warnings.join('\n');
}

async function comesBack(store: number) {
  await chain.setOnline(true, store);
  expect((await catchUp()).visited).toEqual(nodesOf(store));
}

test('before the conversion, the viewer can plan and check it', async () => {
  const { checks } = await chain.viewJson('yurtctl check');
  const notOk = checks.filter((it: Json) => it.status !== 'ok').map(({ name, checked }: Json) => [name, checked]);
  expect(Object.fromEntries(notOk)).toEqual({ permissions: false, admission: false });
  const plan = await chain.view('yurtctl convert --dry-run --pool-from-label store');
  expect(plan).toMatch(
    /because it is not converted: 120 nodes in 40 pools\n +store-1: store-1-a, store-1-b, store-1-c\n/,
  );
  const refused = await chain.as('viewer', 'yurtctl convert');
  expect([refused.code, refused.stderr]).toEqual([
    2,
    expect.stringMatching(/--role operator.*escalate, bind clusterroles/),
  ]);
});

test('a store, a region and then all are converted, with some dark', async () => {
  await chain.setOnline(false, 9, 30, 31);
  await step('yurtctl convert --pilot -l store=store-1 --pool-from-label store', nodesOf(1));
  await step('yurtctl convert --pilot -l region=north --skip-unready', but(NORTH, 1, 9));
  expect((await status()).pilot).toMatchObject({ isFirst: true, nodes: nodesOf(...NORTH), by: BY });
  await comesBack(9);
  expect(await warningsOfPlan('pilot promote --in-pool store-11')).toContain('takes 87 other nodes too');
  await step('yurtctl pilot promote --skip-unready', but(STORES, ...NORTH, 30, 31));
  await comesBack(30);
  await comesBack(31);
  expect(await chain.nodesByHub()).toEqual({ 'v1.7.0': nodesOf(...STORES) });
});

test('the viewer sees what the operator sees, but for Secrets', async () => {
  const [viewer, operator] = [await chain.viewJson('yurtctl check'), await chain.operate('yurtctl check')];
  const notOk = ({ checks }: Json) => checks.filter((it: Json) => it.status !== 'ok');
  expect(notOk(operator)).toEqual([]);
  expect(notOk(viewer)).toMatchObject([
    { name: 'drift', checked: false, title: expect.stringMatching(/^not checked/) },
  ]);
  const { nodes, objects } = await chain.viewJson('yurtctl convert --dry-run');
  expect([...nodes, ...objects].filter(({ state, action }: Json) => (state ?? action) !== 'unchanged')).toEqual([]);
  expect((await chain.view('yurtctl status')).match(/^store-\d+ /gm)).toHaveLength(40);
  await chain.view('yurtctl check rbac');
});

test("a pilot's hub reaches no store that comes back, and an abort takes it away", async () => {
  await chain.setOnline(false, 20);
  await step(
    'yurtctl convert --pilot --in-pool store-2 --yurthub-image registry.example.com/yurthub:v1.7.1',
    nodesOf(2),
  );
  await chain.setOnline(true, 20);
  await nightPasses();
  expect(await chain.nodesByHub()).toEqual({ 'v1.7.0': but(STORES, 2), 'v1.7.1': nodesOf(2) });
  const { pools } = await status();
  expect(pools.filter(({ converted, pilot }: Json) => converted !== 3 || pilot > 0)).toMatchObject([
    { name: 'store-2', converted: 3, pilot: 3 },
  ]);
  const other = await chain.operate('yurtctl convert --pilot --in-pool store-3 --hub-arg=--v=4', 2);
  expect(other.error.code).toBe('PilotUnderWay');
  expect((await status()).pilot.reached).toEqual(nodesOf(2));
  expect(await warningsOfPlan('convert --yurthub-image r.test/hub:v1.7.9')).toContain('keep their own --yurthub-image');
  const revert = await chain.operate('yurtctl revert --in-pool store-3 --dry-run');
  expect(revert.changes).toEqual([{ setting: 'hold', to: expect.stringContaining('until a convert selects it') }]);

  await step('yurtctl pilot abort --skip-unready', nodesOf(2));
  await step('yurtctl pilot abort --skip-unready', []);
  expect(await chain.nodesByHub()).toEqual({ 'v1.7.0': nodesOf(...STORES) });
});

test('a pilot that fails everywhere is dropped, and a narrowed change says how far it will spread', async () => {
  chain.fleet.sim.onServant(() => ({ exitCode: 42, message: 'reason=HubNotReady\nmessage=it crashed' }));
  const { warnings } = await chain.operate('yurtctl convert --pilot --in-pool store-2 --hub-arg=--bad', 1);
  expect(warnings).toContainEqual(expect.stringContaining('is dropped'));
  chain.fleet.sim.onServant(undefined);
  await catchUp();
  expect((await status()).pilot).toBeNull();
  const plan = await chain.viewJson('yurtctl convert --dry-run --in-pool store-2 --hub-arg=--v=4');
  expect(plan.warnings).toContainEqual(expect.stringContaining('117 other nodes will get them at their next convert'));
});

test('a promoted hub reaches all but the held and the dark, which stay protected and show so', async () => {
  await step('yurtctl hold --in-pool store-4 --reason stocktaking', []);
  await step('yurtctl revert --in-pool store-5 --hold --reason INC-4411', nodesOf(5));
  await chain.setOnline(false, 8);
  await step(
    'yurtctl convert --pilot --in-pool store-2,store-3 --yurthub-image registry.example.com/yurthub:v1.7.2',
    nodesOf(2, 3),
  );
  await step('yurtctl pilot promote --skip-unready', but(STORES, 2, 3, 4, 5, 8));
  expect(await chain.nodesByHub()).toEqual({ 'v1.7.0': nodesOf(4, 8), 'v1.7.2': but(STORES, 4, 5, 8) });

  const [held, reverted, dark] = await chain.viewJson('yurtctl get nodes store-4-a store-5-a store-8-a');
  expect(held).toMatchObject({ role: 'edge', conversion: 'outdated', hold: { reason: 'stocktaking', by: BY } });
  expect(reverted).toMatchObject({ pool: 'store-5', conversion: 'none', hubImage: null, hold: { reverts: true } });
  expect(dark).toMatchObject({ state: 'offline', conversion: 'outdated', offlineSince: expect.stringMatching(/Z$/) });
  expect(await chain.view('yurtctl get nodes --in-pool store-4')).toMatch(/^store-4-a .* outdated,held .* v1\.7\.0 /m);
  expect(await chain.view('yurtctl status --in-pool store-8')).toMatch(/^store-8-a +offline +since \S+; outdated$/m);
  expect(await chain.view('yurtctl status')).toMatch(/^Holds +"stocktaking" on 3 nodes of store-4/m);
  await chain.view('yurtctl check --in-pool store-4,store-5');

  await step('yurtctl markautonomous --autonomy-duration 1h --in-pool store-4', []);
  for (const command of ['renew', 'revert'])
    expect((await chain.operate(`yurtctl ${command} --in-pool store-4`, 1)).visited).toEqual([]);
  expect(await warningsOfPlan('renew --edge-nodes store-4-a')).toContain('These are held');
  expect((await chain.operate('yurtctl pool delete store-4', 2)).error.hint).toContain('--reason stocktaking');
  await step('yurtctl convert --edge-nodes store-4-a', ['store-4-a']);
  await chain.operate('yurtctl unhold --in-pool store-4,store-5');
  expect((await catchUp()).visited).toEqual(nodesOf(4, 5).slice(1));
});

test('on-call learns from one command why a node failed, and what to run', async () => {
  const { fleet } = chain;
  const holders: string[] = [];
  fleet.sim.onServant(async ({ node }) => {
    holders.push((await status()).run.holder);
    if (node === 'store-8-a')
      return { exitCode: 42, message: 'reason=DiskFull\nmessage=/var has 3 MB free\nhostUnchanged=yes' };
  });
  await chain.setOnline(true, 8);
  await chain.operate('yurtctl convert --skip-unready --max-failures 3', 1);
  expect(holders).toEqual([BY, BY, BY]);
  // A day later the Job is gone.
  for (const name of await fleet.jobNames()) await fleet.api.delete(`${JOBS}/${name}?propagationPolicy=Background`);

  const shown = await chain.view('yurtctl get nodes store-8-a');
  expect(shown).toMatch(
    new RegExp(`^Failure: +convert at \\S+Z, by jo@.*${JOB_URL}.*\\n +DiskFull: /var has 3 MB free\\n +Free`, 'm'),
  );
  expect(await chain.view('yurtctl status')).toMatch(/^store-8-a +failed +convert at \S+: \/var has 3 MB free$/m);
  fleet.sim.onServant(undefined);
  await step(/^Try again: +(.*)$/m.exec(shown)![1], ['store-8-a']);
  expect((await status()).failures).toEqual([]);
});

test('a store opens, a node moves, and a store closes', async () => {
  const { fleet } = chain;
  await step('yurtctl pool create store-41', []);
  expect((await fleet.api.get(`${POOLS}/store-41`)).spec.type).toBe('Edge');
  expect((await status()).emptyPools).toEqual(['store-41']);
  for (const node of nodesToAdd(41)) await fleet.sim.addNode(node);
  await comesBack(41);

  await fleet.api.patch('/api/v1/nodes/store-6-c', { metadata: { labels: { store: 'store-41' } } });
  await nightPasses();
  const move = 'yurtctl convert --pool-from-label store --edge-nodes store-6-c';
  expect((await status()).misplaced).toMatchObject([{ name: 'store-6-c', misplaced: { command: move } }]);
  expect(await chain.view('yurtctl check')).toMatch(new RegExp(`! some nodes are in the wrong pool[^]*${move}`));
  await step(move, ['store-6-c']);
  expect((await fleet.metadataOf('store-6-c')).labels[POOL]).toBe('store-41');

  expect((await chain.operate('yurtctl pool delete store-7', 2)).error.code).toBe('PoolInUse');
  await step('yurtctl revert --in-pool store-7 --hold --reason closed', nodesOf(7));
  expect((await chain.operate('yurtctl pool delete store-7')).changes).toEqual([]);
  for (const name of nodesOf(7)) await fleet.sim.removeNode(name);
  expect((await step('yurtctl pool delete store-7', [])).changes).toMatchObject([{ setting: 'hold' }]);
  await expect(fleet.api.get(`${POOLS}/store-7`)).rejects.toThrow('404');
  expect((await fleet.api.get(`${SYSTEM}/configmaps/yurtctl-inventory`)).data['inventory.json']).not.toContain(
    '"store-7"',
  );
  expect(await status()).toMatchObject({ holds: [], emptyPools: [] });
  for (const line of ['status', 'get nodes -l region=north'])
    expect((await chain.operate(`yurtctl ${line} --in-pool store-7`, 2)).error.code).toBe('UnknownPool');
});

test('credentials that may not read the holds are told so', async () => {
  const { fleet } = chain;
  const rules = [
    {
      apiGroups: [''],
      resources: ['configmaps'],
      resourceNames: ['yurtctl-inventory', 'yurtctl-lock'],
      verbs: ['get'],
    },
    {
      apiGroups: ['', 'apps', 'batch'],
      resources: ['nodes', 'pods', 'jobs', 'deployments', 'daemonsets'],
      verbs: ['get', 'list'],
    },
  ];
  await fleet.create({
    apiVersion: 'rbac.authorization.k8s.io/v1',
    kind: 'ClusterRole',
    metadata: { name: 'old' },
    rules,
  });
  await fleet.cp.kubectl('create', 'clusterrolebinding', 'old', '--clusterrole=old', '--user=old');
  const asOld = ['--kubeconfig', await fleet.cp.kubeconfigFor('old', [])];
  const seen = await waitFor('the role to apply', () => fleet.run('status', ...asOld));
  expect([seen.json.holdsChecked, (await status()).holdsChecked]).toEqual([false, true]);
  const plan = await fleet.run('markautonomous', '--autonomy-duration=1h', '--dry-run', ...asOld);
  expect(plan.json.warnings).toEqual([expect.stringContaining('may be held')]);
  expect((await fleet.attempt('hold', '--fleet', '--reason=r', ...asOld)).json.error.code).toBe('Forbidden');
});

test("the operator's role is enough for the add-ons and for a drill's plan", async () => {
  const addOns = '-t --volume-guard --termination-notice http://127.0.0.1:1/notice';
  await chain.operate(`yurtctl convert ${addOns} -l openyurt.io/is-edge-worker=false`);
  await chain.operate('yurtctl drill --in-pool store-1 --dry-run');
});

test('the chain leaves OpenYurt with one store dark', async () => {
  const line = 'yurtctl revert --hold --reason leaving';
  await chain.setOnline(false, 33);
  await step(line, but([...STORES, 41], 7, 33), 1);
  expect(await chain.view('yurtctl status')).toMatch(
    /^Revert +waits for 3 nodes of store-33, offline.*`yurtctl revert`/m,
  );
  expect((await status()).pools.filter(({ pending }: Json) => pending > 0)).toEqual([]);

  expect((await chain.operate('yurtctl unhold --in-pool store-33')).changes).toEqual([]);

  await chain.setOnline(true, 33);
  await nightPasses();
  await step(line, nodesOf(33));
  expect(await status()).toMatchObject({ release: null, revert: null, holds: [{ reason: 'leaving', fleet: true }] });
  await chain.operate('yurtctl unhold --fleet');
  await waitFor('nothing of yurtctl to be left', async () => {
    const { items } = await chain.fleet.api.get(`${SYSTEM}/configmaps`);
    return items.every(({ metadata }: Json) => !metadata.name.startsWith('yurt'));
  });
});

test('the page has no command that was not run, and the roles refused nothing but writes to the viewer', async () => {
  expect([...chain.untried]).toEqual([]);
  const denied = (await chain.fleet.cp.auditEvents())
    .filter(({ user, code }) => ['viewer', 'operator'].includes(user) && code === 403)
    .map(({ user, verb, objectRef }) => `${user} ${verb} ${objectRef?.resource}`);
  expect([...new Set(denied)].sort()).toEqual(['viewer create jobs', 'viewer create pods']);
});
