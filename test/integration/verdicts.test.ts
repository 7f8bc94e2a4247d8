import { afterAll, afterEach, beforeAll, describe, expect } from '@jest/globals';
import { inventoryOf } from '../support/inventory.js';
import { HUB_FAILS, NODES, ScheduledFleet } from '../support/scheduled.js';
import { testOnNewLine as test } from '../support/versions.js';

const HUB = 'r.test/yurthub:v1.7.1';
const WITH_HUB = { settings: { 'yurthub-image': HUB } };

let site: ScheduledFleet;

beforeAll(async () => {
  site = await ScheduledFleet.start();
});
afterEach(() => site.reset());
afterAll(() => site.fleet.stop());

const failsWithHub = () =>
  site.fleet.sim.onServant(({ action, pod }) =>
    action === 'convert' && pod.spec.containers[0].image === HUB ? HUB_FAILS : undefined,
  );
const onHub = async () => {
  const records = await Promise.all(NODES.map((node) => site.recordOf(node)));
  return NODES.filter((_, index) => records[index].image === HUB);
};
async function silenceCanary(line: string, canary: string) {
  const run = site.begin(line);
  await run.says('Watching');
  await site.fleet.sim.setReady(canary, false);
  return run.result();
}

describe('a hub whose canary falls silent', () => {
  const TRIAL = `convert --yurthub-image=${HUB} --canary=2 --canary-wait=1m --skip-unready`;

  test('is not kept, and a schedule that types it again spoils no other node', async () => {
    await site.convertAll();
    expect((await silenceCanary(TRIAL, 'a2')).node('a2').reason).toBe('CanaryUnhealthy');
    const next = await site.scheduled();
    expect([next.code, next.visited, await onHub()]).toEqual([0, ['a1'], ['a2']]);
    const typed = await site.run(TRIAL);
    expect([typed.code, typed.json.error.code, typed.visited]).toEqual([1, 'Rejected', []]);
    expect((await site.run(`${TRIAL} --retry --canary-wait=1s`)).visited).toEqual(
      NODES.filter((node) => node !== 'a2'),
    );
  });

  test('goes nowhere in a first conversion either, which status shows, until it is tried again', async () => {
    await silenceCanary('convert --canary-wait=1m', 'a1');
    const next = await site.scheduled();
    expect([next.code, next.node('b1').reason, next.visited]).toEqual([1, 'Rejected', []]);
    expect((await site.run('status')).json.trials).toMatchObject([{ state: 'rejected', rejection: { node: 'a1' } }]);
    expect((await site.run('convert --skip-unready --retry --canary-wait=1s')).visited).toEqual(NODES.slice(1));
  });

  test('stays on trial after a kill: no node follows a silent canary, and one that is back is watched again', async () => {
    await site.convertAll();
    const run = site.begin(`convert --yurthub-image=${HUB} --canary-wait=1h`);
    await run.says('Watching');
    await site.kill(run);
    await site.fleet.sim.setReady('a1', false);
    const next = await site.scheduled();
    expect([next.code, next.node('b1').reason, next.visited]).toEqual([1, 'CanarySilent', []]);

    await site.fleet.sim.setReady('a1', true);
    const watching = site.begin('convert --skip-unready');
    await watching.says('Watching a1 for 1h');
    await site.kill(watching);
    expect(await onHub()).toEqual(['a1']);

    await site.setCacheFault('a1', true);
    const last = await site.run('convert --skip-unready');
    expect([last.warnings, last.visited, await onHub()]).toEqual([expect.stringContaining('Not kept'), ['a1'], []]);
  });
});

test('a hub that fails on one canary of two is not kept', async () => {
  await site.convertAll();
  site.fleet.sim.onServant(({ node, pod }) =>
    node === 'a2' && pod.spec.containers[0].image === HUB ? HUB_FAILS : undefined,
  );
  expect((await site.run(`convert --yurthub-image=${HUB} --canary=2`)).code).toBe(1);
  await site.scheduled();
  expect(await onHub()).toEqual([]);
});

test("a retry that fails is rejected again, though an ill node has the hub's settings", async () => {
  await site.convertAll();
  await silenceCanary(`convert --yurthub-image=${HUB} --canary-wait=1m`, 'a1');
  failsWithHub();
  expect((await site.run(`convert --yurthub-image=${HUB} --skip-unready --retry`)).visited).toEqual(['a2']);
  expect([(await site.scheduled()).visited, (await inventoryOf(site.fleet)).settings.images]).toEqual([[], {}]);
});

test("a file's hub is tried on one canary, and then stops nothing else, until --retry", async () => {
  await site.fleet.run('convert', '--pool-from-label=site', '-l', 'site!=c');
  failsWithHub();
  expect((await site.scheduled(WITH_HUB)).visited).toEqual(['a1']);
  const next = await site.scheduled(WITH_HUB);
  expect([next.code, next.json.error.code, next.visited]).toEqual([1, 'Rejected', ['c1', 'c2']]);
  site.fleet.sim.onServant(undefined);
  expect([(await site.run('convert --retry', WITH_HUB)).code, await onHub()]).toEqual([0, NODES]);
});

test("a file's pilot that fails keeps no waiting store waiting, and is not tried again", async () => {
  await site.fleet.run('convert', '--pool-from-label=site', '-l', 'site!=c');
  failsWithHub();
  const file = { pilot: { pools: ['a'], ...WITH_HUB } };
  const first = await site.scheduled(file);
  expect([first.code, first.visited, first.states.c2]).toEqual([1, ['a1', 'c1', 'c2'], 'converted']);
  const next = await site.scheduled(file);
  expect([next.json.error.code, next.visited]).toEqual(['Rejected', []]);
});

test('a hub that is typed again, once its canary is mended, is tried again', async () => {
  await site.convertAll();
  site.fleet.sim.onServant(() => HUB_FAILS);
  expect((await site.run('convert --hub-arg=--v=4')).visited).toEqual(['a1']);
  site.fleet.sim.onServant(undefined);
  const again = await site.run('convert --hub-arg=--v=4');
  expect([again.code, again.visited]).toEqual([0, NODES]);
});
