import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { copyFile, readFile, writeFile } from 'node:fs/promises';
import type { Json } from '../support/control-plane/index.js';
import { FaultProxy } from '../support/fault-proxy/index.js';
import { EDGE, Fleet, SYSTEM } from '../support/fleet.js';
import { fleetFile, startRun, windowAround } from '../support/following.js';
import { testOnNewLine as test } from '../support/versions.js';
import { waitFor } from '../support/wait.js';

const NODES = ['a1', 'a2', 'b1', 'b2'];
const DISK_FULL = { exitCode: 42, message: 'reason=DiskFull\nmessage=no room\nhostUnchanged=yes' };

let fleet: Fleet;
let proxy: FaultProxy;
let runs: ReturnType<typeof startRun>[] = [];

beforeAll(async () => {
  fleet = await Fleet.start([
    { name: 'cp', controlPlane: true },
    ...NODES.map((name) => ({ name, labels: { site: name[0] } })),
  ]);
  proxy = await FaultProxy.start(fleet.cp);
});
afterEach(async () => {
  await Promise.all(runs.map((run) => run.kill()));
  runs = [];
  proxy.reset();
  await setOnline(true, ...NODES);
  await fleet.reset();
});
afterAll(() => proxy.stop().finally(() => fleet.stop()));

const setOnline = (isOnline: boolean, ...names: string[]) =>
  Promise.all(names.map((name) => fleet.sim.setReady(name, isOnline)));

function start(line: string, { input = '', kubeconfig = proxy.kubeconfig } = {}) {
  runs.push(startRun(kubeconfig, line.split(' '), input));
  return runs.at(-1)!;
}

test('it waits with no lock and three requests a minute, and stops when someone changes a setting', async () => {
  await setOnline(false, 'b2');
  const run = start('convert --follow 1h');
  await run.says('Waiting for 1 deferred node');
  await waitFor('its watch', () => proxy.requests.at(-1)?.isWatch);
  await expect(fleet.api.get(`${SYSTEM}/configmaps/yurtctl-lock`)).rejects.toThrow('404');
  proxy.reset();
  const since = Date.now();
  await waitFor('two requests', () => proxy.requests.length >= 2, { timeoutMs: 120_000 });
  expect(Date.now() - since).toBeGreaterThan(45_000);

  await fleet.run('convert', '--hub-arg=--v=4', '--skip-unready');
  await setOnline(true, 'b2');
  const { code, json, states } = await run.result();
  expect([code, json.error.code, states.a1, states.b2]).toEqual([1, 'SettingsChanged', 'converted', 'deferred']);
});

test('it outlasts an outage and its credentials, and keeps to its cluster when the kubeconfig changes', async () => {
  await setOnline(false, 'b2');
  const kubeconfig = `${proxy.kubeconfig}.changing`;
  await copyFile(proxy.kubeconfig, kubeconfig);
  const run = start('convert --follow 1h', { kubeconfig });
  await run.says('Waiting for 1 deferred node');
  const config = JSON.parse(await readFile(kubeconfig, 'utf8'));
  await writeFile(kubeconfig, JSON.stringify({ ...config, 'current-context': 'another' }));

  await waitFor('its watch', () => proxy.requests.at(-1)?.isWatch);
  proxy.rule = () => ({ status: 401 });
  await setOnline(true, 'b2');
  await run.says('Will try again');
  proxy.goAway();
  await run.says('Will try again: Cannot reach');
  proxy.reset();
  const { code, states } = await run.result();
  expect([code, states.b2]).toEqual([0, 'converted']);
});

test('its failures add up, and a node that it lost sight of is taken up again', async () => {
  await setOnline(false, 'a2', 'b1', 'b2');
  fleet.sim.onServant(({ node }) => (node === 'a2' ? undefined : DISK_FULL));
  const run = start('convert --follow 1h --canary 0 --max-failures 1 --wait-servant-job-timeout 10s');
  await run.says('Waiting for 3 deferred nodes');
  fleet.sim.onServant(({ node }) => (node === 'a2' ? fleet.sim.setReady(node, false) : DISK_FULL));
  await setOnline(true, 'a2');
  await run.says('a2: running');
  fleet.sim.onServant(({ node }) => (node === 'a2' ? undefined : DISK_FULL));
  await setOnline(true, 'a2');
  await run.says('a2: converted');
  await setOnline(true, 'b1');
  const { code, states, node } = await run.result();
  expect([code, states]).toMatchObject([1, { a1: 'failed', a2: 'converted', b1: 'failed', b2: 'not-started' }]);
  expect(node('b2').reason).toBe('TooManyFailures');
  expect(fleet.takeServantNodes().filter((name) => name !== 'a2')).toEqual(['a1', 'b1']);
});

test('it gives way to another run between two nodes', async () => {
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  fleet.sim.onServant(() => released);
  const run = start('convert --follow 1h --concurrency 1 --pool-from-label site');
  await run.says('a1: started');
  const onCall = start('revert --edge-nodes b2 --hold --reason INC', { kubeconfig: fleet.cp.kubeconfig });
  await onCall.says('to finish the nodes that it has in hand');
  const lock = async () => (await fleet.api.get(`${SYSTEM}/configmaps/yurtctl-lock`)).metadata.resourceVersion;
  for (const renewal of ['one', 'another']) {
    const before = await lock();
    await waitFor(`${renewal} renewal`, async () => (await lock()) !== before);
  }
  release();
  expect((await onCall.result()).code).toBe(0);
  expect((await run.result()).states).toMatchObject({
    a1: 'converted',
    a2: 'converted',
    b1: 'converted',
    b2: 'skipped',
  });
  await fleet.run('unhold', '--reason', 'INC');
});

test('it keeps to the holds and reverts that others decide on while it waits', async () => {
  await fleet.run('convert', '--pool-from-label', 'site');
  await setOnline(false, 'b1', 'b2');
  const old = {
    settings: { 'hub-arg': '--v=4' },
    pools: [{ name: 'a', window: windowAround(120, 180) }],
    holds: [{ reason: 'old', nodes: ['cp'] }],
  };
  const run = start('convert -f - --follow 1h', { input: fleetFile(old) });
  await run.says('Waiting for 4 deferred nodes');
  const newer = fleetFile({ ...old, holds: [{ reason: 'new', nodes: ['b2'] }] });
  expect((await start('convert -f - --skip-unready', { input: newer }).result()).code).toBe(0);
  await fleet.run('revert', '--in-pool', 'a', '--window=always');
  await setOnline(true, 'b1', 'b2');
  const { code, json } = await run.result();
  expect([code, ...json.nodes.map(({ reason, state }: Json) => reason ?? state)]).toEqual([
    0,
    'Held',
    'Held',
    'converted',
    'Held',
    'unchanged',
  ]);
  await fleet.run('unhold', '--in-pool', 'a');
  expect((await fleet.run('status')).json.holds).toMatchObject([{ reason: 'new' }]);
  await fleet.run('unhold', '--reason', 'new');

  await setOnline(false, 'b2');
  const reverting = start('revert --in-pool b --hold --follow 1h');
  await reverting.says('Waiting for 1 deferred node');
  await fleet.run('unhold', '--in-pool', 'b');
  await setOnline(true, 'b2');
  expect([(await reverting.result()).node('b2').reason, (await fleet.run('status')).json.holds]).toEqual([
    'HoldEnded',
    [],
  ]);
});

test('a download keeps no other run waiting', async () => {
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  fleet.sim.onServant(({ node }) => (node === 'cp' ? undefined : released));
  const run = start('convert --follow 1h --pre-pull');
  await run.says('b2: started');
  await fleet.run('hold', '--edge-nodes', 'b2', '--reason', 'INC').finally(release);
  expect((await run.result()).states).toMatchObject({ a1: 'converted', b2: 'skipped' });
  await fleet.run('unhold', '--reason', 'INC');
});

test('a pool outside its window is skipped, or with --follow done when that opens', async () => {
  const fileWith = (window: string) =>
    fleetFile({ settings: { 'pool-from-label': 'site' }, pools: [{ name: 'b', window }] });
  const closed = { input: fileWith(windowAround(120, 180)) };
  const skipping = await start('convert -f -', closed).result();
  expect([skipping.code, skipping.states.a1, skipping.node('b1')]).toMatchObject([
    1,
    'converted',
    { state: 'skipped', reason: 'OutsideWindow' },
  ]);
  const givingUp = await start('convert -f - --follow 1s', closed).result();
  expect([givingUp.code, givingUp.states.b1]).toEqual([1, 'deferred']);
  expect((await fleet.attempt('revert', '--window', windowAround(-60, 5))).node('a1').reason).toBe('OutsideWindow');
  fleet.takeServantNodes();

  const opensAt = Math.floor(Date.now() / 60_000 + 1.2) * 60_000;
  const { code } = await start('convert -f - --follow 1h', { input: fileWith(windowAround(1.2, 60)) }).result();
  const starts = fleet.sim.servantRuns.map(({ pod }) => Date.parse(pod.metadata.creationTimestamp) >= opensAt);
  expect([code, starts]).toEqual([0, [true, true]]);
});

test('a convert waits for no dark node that needs nothing, and a revert takes the components after its last node', async () => {
  await fleet.run('convert');
  await setOnline(false, 'b2');
  expect(await fleet.run('convert', '--follow', '1h')).toMatchObject({ states: { b2: 'unchanged' } });
  const run = start('revert --follow 1h');
  await run.says('Waiting for 1 deferred node');
  await setOnline(true, 'b2');
  const { code, json, states } = await run.result();
  expect([code, json.warnings, new Set(Object.values(states))]).toEqual([0, [], new Set(['reverted'])]);
  expect((await fleet.metadataOf('cp')).labels[EDGE]).toBeUndefined();
  await expect(fleet.api.get(`${SYSTEM}/configmaps/yurtctl-inventory`)).rejects.toThrow('404');
});

test('a canary that goes silent while it is watched stops the run', async () => {
  const run = start('convert --canary-wait 10m');
  await run.says('Watching a1');
  await setOnline(false, 'a1');
  const { code, node } = await run.result();
  expect([code, node('a1').reason, node('a2').reason]).toEqual([1, 'CanaryUnhealthy', 'CanaryFailed']);
  await setOnline(true, 'a1');
  expect((await fleet.attempt('convert', '--canary-wait', '1s')).node('a2').reason).toBe('Rejected');
  expect((await fleet.run('convert', '--retry')).stderr).toMatch(/Watching a1[^]*b1: started/);
});
