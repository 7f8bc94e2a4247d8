import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { SYSTEM } from '../support/fleet.js';
import { closedWindow, NODES, ScheduledFleet } from '../support/scheduled.js';
import { clusterDns, CORE_DNS } from '../support/simulation/cluster-dns.js';
import { testOnNewLine as test } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { isPodReady } from '../support/workloads.js';

const EVACUATOR = 'yurtctl-evacuator';

let site: ScheduledFleet;

beforeAll(async () => {
  site = await ScheduledFleet.start();
});
afterEach(() => site.reset());
afterAll(() => site.fleet.stop());

const podsOf = async (app: string): Promise<Json[]> =>
  (await site.fleet.api.get(`${SYSTEM}/pods?labelSelector=app.kubernetes.io/name=${app}`)).items.filter(
    ({ metadata }: Json) => !metadata.deletionTimestamp,
  );
const hostsOf = async (app: string, test: (pod: Json) => boolean = () => true) =>
  (await podsOf(app))
    .filter(test)
    .map(({ spec }) => spec.nodeName)
    .sort();
const withClosedPool = (pool: string, settings = {}) => ({ settings, pools: [{ name: pool, window: closedWindow() }] });

test('a window binds every later command, and on-call gets past it for one run', async () => {
  await site.convertAll();
  const window = closedWindow();
  await site.run(['convert', '--skip-unready', '--window', window, '--max-per-pool=1', '--hub-arg=--v=4']);
  expect((await site.run('get settings')).json.rollout).toEqual({ window, 'max-per-pool': '1' });
  for (const line of [
    'convert',
    'renew',
    'revert --in-pool=a',
    'convert --pilot --in-pool=b --hub-arg=--v=5',
    'pilot promote',
  ]) {
    const { visited, json } = await site.run(line);
    expect([line, visited, json.error.message]).toEqual([line, [], expect.stringContaining('OutsideWindow')]);
  }
  expect((await site.run('convert --in-pool=c --window=always')).visited).toEqual(['c1', 'c2']);
  expect((await site.scheduled()).visited).toEqual([]);
  expect((await site.run('convert --window=off')).visited).toEqual(['b1', 'b2']);
});

test('a scheduled run that takes over from one that follows keeps to its pace', async () => {
  await site.convertAll();
  const following = site.begin('convert --hub-arg=--v=4 --follow=1h --max-per-pool=1 --canary-wait=15m');
  await following.says('Watching a1');
  const scheduled = site.begin('convert --skip-unready');
  await scheduled.says('Watching a1 for 15m');
  await Promise.all([site.kill(following), site.kill(scheduled)]);

  const atWork = new Set<string>();
  const shared: string[] = [];
  site.fleet.sim.onServant(async ({ node }) => {
    if ([...atWork].some((other) => other[0] === node[0])) shared.push(node);
    atWork.add(node);
    await site.fleet.jobNames();
    atWork.delete(node);
  });
  expect([(await site.run('convert --canary-wait=1s')).visited, shared]).toEqual([NODES.slice(1), []]);
});

test("a file's windows bind a run without the file", async () => {
  await site.convertAll();
  await site.scheduled(withClosedPool('b'));
  expect((await site.run('convert --skip-unready --hub-arg=--v=4')).visited).toEqual(['a1', 'a2', 'c1', 'c2']);
  expect((await site.run('get settings')).json.pools).toContainEqual({
    name: 'b',
    window: expect.stringMatching(/UTC$/),
  });
});

test("a DaemonSet's pods change, and go, only in their node's window and under no hold", async () => {
  await site.convertAll('--termination-notice=/run/ups/low');
  await site.run('hold --in-pool=c --reason=stocktaking');
  await site.scheduled(withClosedPool('b'));
  const isNew = ({ spec }: Json) => spec.containers[0].args.includes('--within=5m');
  const changed = await site.run('convert --skip-unready --evacuate-arg=--within=5m');
  expect([changed.code, changed.node('b1').reason, await hostsOf(EVACUATOR, isNew)]).toEqual([
    0,
    'OutsideWindow',
    ['a1', 'a2'],
  ]);

  const account = `${SYSTEM}/serviceaccounts/${EVACUATOR}`;
  await site.run('convert --skip-unready --termination-notice=');
  expect([await hostsOf(EVACUATOR), await site.fleet.api.tryGet(account)]).toEqual([
    ['b1', 'b2', 'c1', 'c2'],
    expect.anything(),
  ]);
  await site.run('revert --edge-nodes=c1');
  expect(await hostsOf(EVACUATOR)).toEqual(['b1', 'b2', 'c2']);
  await site.run('unhold --edge-nodes=c2');
  expect((await site.run('convert --window=off')).code).toBe(0);
  expect([await hostsOf(EVACUATOR), await site.fleet.api.tryGet(account)]).toEqual([[], undefined]);
});

test('a DNS pod serves until its successor is ready, and a version that does not start stays at one canary', async () => {
  const { fleet } = site;
  for (const object of clusterDns('cp')) await fleet.create(object);
  const QUOTA = { apiVersion: 'v1', kind: 'ResourceQuota', metadata: { name: 'no-dns', namespace: 'kube-system' } };
  try {
    await site.convertAll();
    await waitFor('the DNS pods', async () => (await hostsOf('yurtctl-local-dns', isPodReady)).length === NODES.length);
    const scopeSelector = {
      matchExpressions: [{ scopeName: 'PriorityClass', operator: 'In', values: ['yurtctl-local-dns'] }],
    };
    await fleet.create({ ...QUOTA, spec: { hard: { pods: '0' }, scopeSelector } });
    await fleet.cp.kubectl(
      '-n',
      'kube-system',
      'set',
      'image',
      'deployment/coredns',
      'coredns=example.test/coredns:v2',
    );
    for (let runs = 0; runs < 2; runs++) {
      const { code, node } = await site.run('convert --wait-servant-job-timeout=5s --wait-ready-timeout=5s');
      expect([code, node('a1').reason, node('a2').reason]).toEqual([1, 'AgentNotReady', 'CanaryFailed']);
      expect([await hostsOf('yurtctl-local-dns-former'), await hostsOf('yurtctl-local-dns')]).toEqual([
        ['a1'],
        NODES.slice(1),
      ]);
    }
    await fleet.api.delete(`${SYSTEM}/resourcequotas/no-dns`);
    expect((await site.run('convert')).code).toBe(0);
    const isNew = ({ spec }: Json) => spec.containers[0].image.endsWith(':v2');
    expect([await hostsOf('yurtctl-local-dns-former'), await hostsOf('yurtctl-local-dns', isNew)]).toEqual([[], NODES]);
  } finally {
    for (const path of [CORE_DNS, `${SYSTEM}/services/kube-dns`, `${SYSTEM}/configmaps/coredns`])
      await fleet.api.delete(path);
  }
});

test('a file that moves a node is a change while its window is closed, and while it is offline', async () => {
  await site.convertAll();
  const moving = { pools: [{ name: 'b', nodes: ['a1'] }] };
  const plan = 'convert --dry-run --detailed-exitcode --skip-unready';
  await site.run(['convert', '--window', closedWindow()]);
  expect((await site.run(plan, moving)).code).toBe(3);
  expect(complaintsIn(await site.run('check', moving))['fleet-file']).toMatch(/^failed: .*in another pool: a1 /);
  await site.fleet.sim.setReady('a1', false);
  expect([(await site.run(plan, moving)).code, (await site.run(plan, {})).code]).toEqual([3, 0]);
});
