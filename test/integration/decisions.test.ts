import { afterAll, afterEach, beforeAll, describe, expect } from '@jest/globals';
import { claimNode } from '../../src/commands/join/invitation.js';
import { connect } from '../../src/engine/connect.js';
import { listNodes } from '../../src/cluster/nodes/every-node.js';
import type { Json } from '../support/control-plane/index.js';
import { EDGE, POOL, RECORD, SYSTEM } from '../support/fleet.js';
import { editInventory } from '../support/inventory.js';
import { NODES, ScheduledFleet } from '../support/scheduled.js';
import { testOnNewLine as test } from '../support/versions.js';
import { waitFor } from '../support/wait.js';

const HUB = 'r.test/yurthub:v1.7.1';
const HOLDS = `${SYSTEM}/configmaps/yurtctl-holds`;
const DIFFERS = expect.stringContaining('A command has overridden some items');

let site: ScheduledFleet;

beforeAll(async () => {
  site = await ScheduledFleet.start();
});
afterEach(() => site.reset());
afterAll(() => site.fleet.stop());

const reasons = async () => (await site.run('status')).json.holds.map(({ reason }: Json) => reason);

test('a revert of some nodes holds them, until a convert selects them, an unhold, or the end of a whole revert', async () => {
  await site.convertAll();
  await site.run('revert --in-pool=a,b');
  const next = await site.scheduled();
  expect([next.code, next.visited]).toEqual([0, []]);
  expect((await site.run('convert -l site=a')).visited).toEqual(['a1', 'a2']);
  await site.run('unhold --edge-nodes=b1');
  expect((await site.scheduled()).visited).toEqual(['b1']);
  await site.run('revert');
  expect([await site.fleet.api.tryGet(HOLDS), (await site.scheduled()).visited]).toEqual([undefined, NODES]);
});

describe('a file that has not changed', () => {
  test('does not bring back a pilot that was aborted', async () => {
    await site.convertAll();
    const file = { pilot: { pools: ['a'], settings: { 'yurthub-image': HUB } } };
    await site.scheduled(file);
    await site.run('pilot abort');
    expect(await site.scheduled(file)).toMatchObject({ code: 0, visited: [], warnings: DIFFERS });
    expect((await site.run('convert --overwrite', file)).visited).toEqual(['a1', 'a2']);
  });

  test("does not bring back a hold that was ended, nor end a command's that equals its own", async () => {
    await site.convertAll();
    const hold = (...pools: string[]) => ({ holds: [{ reason: 'stocktaking', pools }] });
    await site.scheduled(hold('a'));
    await site.run('unhold --in-pool=a');
    expect([(await site.scheduled(hold('a', 'b'))).warnings, (await site.run('status')).json.holds]).toMatchObject([
      DIFFERS,
      [{ pools: ['b'] }],
    ]);
    await site.run('hold --in-pool=b --reason=stocktaking');
    await site.scheduled({});
    expect(await reasons()).toEqual(['stocktaking']);
  });

  test('undoes no setting, pace, pool or autonomy that a command gave, until that item of it changes', async () => {
    const file = (level: number) => ({
      settings: { 'hub-arg': [`--v=${level}`], 'pool-from-label': 'site', 'autonomy-duration': 'forever' },
      rollout: { 'max-per-pool': 2 },
    });
    await site.scheduled(file(1));
    await site.run('convert --hub-arg=--v=4 --max-per-pool=3');
    await site.run('convert --edge-nodes=a1 --node-pool=b');
    await site.run('markautonomous -a b1 --autonomy-duration=72h');
    const next = await site.scheduled(file(1));
    expect([next.json.changes, new Set(Object.values(next.states))]).toEqual([[], new Set(['unchanged'])]);
    expect(next.warnings).toMatch(/has overridden .*: --max-per-pool, --hub-arg, the pool of a1, the autonomy of b1\./);
    expect((await site.scheduled(file(2))).json.changes).toEqual([
      { setting: '--hub-arg', from: '--v=4', to: '--v=2' },
    ]);
    expect((await site.fleet.metadataOf('a1')).labels[POOL]).toBe('b');
  });
});

test('after a convert of one store, what get settings prints converts no other', async () => {
  await site.fleet.run('convert', '-l', 'site=a', '--pool-from-label=site');
  expect(await site.scheduled((await site.run('get settings')).json)).toMatchObject({ code: 0, visited: [] });
});

test('a cloud node stays one when its Node registers again', async () => {
  await site.convertAll('-c', 'c2');
  await site.fleet.sim.removeNode('c2');
  await site.fleet.sim.addNode({ name: 'c2', labels: { site: 'c' } });
  expect((await site.scheduled()).visited).toEqual([]);
  expect((await site.fleet.metadataOf('c2')).labels).toMatchObject({
    [EDGE]: 'false',
    'node-restriction.kubernetes.io/yurtctl-cloud': 'true',
  });
});

test("a hold is placed while a run has the lock, cancels a Job that has not started, and stops the run's next node", async () => {
  await site.convertAll();
  site.fleet.sim.onServant(({ node }) => (node === 'b1' ? { waiting: { reason: 'ContainerCreating' } } : undefined));
  const run = site.begin('convert --hub-arg=--v=4 --concurrency=1');
  await waitFor('the Job of b1', () =>
    site.fleet.sim.servantRuns.some(({ node, env }) => node === 'b1' && env.HUB_ARGS.includes('--v=4')),
  );
  const held = await site.run('hold --in-pool=b --reason=INC-1');
  expect([held.code, held.json.objects]).toMatchObject([0, [{ name: 'yurtctl-servant-convert-b1', action: 'delete' }]]);
  const { code, node } = await run.result();
  expect([code, node('b1').reason, node('b2').reason, node('c2').state]).toEqual([0, 'Held', 'Held', 'converted']);
});

test('renew, pilot abort and revert fail where a hold keeps them from their work', async () => {
  await site.convertAll();
  await site.run(`convert --pilot --in-pool=a --yurthub-image=${HUB}`);
  await site.run('hold --edge-nodes=a1 --reason=stocktaking');
  for (const line of ['renew', 'pilot abort', 'revert']) {
    const { code, json } = await site.run(`${line} --skip-unready`);
    expect([line, code, json.error?.message]).toEqual([line, 1, expect.stringMatching(/: a1 \(Held\)$/)]);
  }
});

test('a revert that follows does not report a node as reverted that someone has converted again', async () => {
  await site.convertAll();
  await site.fleet.sim.setReady('a2', false);
  const following = site.begin('revert --in-pool=a --follow=1h');
  await following.says('Waiting for 1 deferred node');
  await site.run('convert --edge-nodes=a1');
  await site.fleet.sim.setReady('a2', true);
  const { code, node } = await following.result();
  expect([code, node('a1').reason, node('a2').state]).toEqual([1, 'ConvertedMeanwhile', 'reverted']);
});

test('a node without its pool, or with a damaged record, stops no other', async () => {
  const { fleet } = site;
  await site.convertAll('-l', 'site!=c');
  const { annotations } = await fleet.metadataOf('a1');
  const annotate = (record: string) =>
    fleet.api.patch('/api/v1/nodes/a1', { metadata: { annotations: { [RECORD]: record } } });
  await Promise.all([fleet.sim.addNode({ name: 'bare' }), annotate('{')]);
  const { code, node, visited } = await site.scheduled();
  await Promise.all([fleet.sim.removeNode('bare'), annotate(annotations[RECORD])]);
  expect([code, node('bare')?.reason, node('a1')?.reason, visited]).toEqual([
    1,
    'NoPool',
    'DamagedRecord',
    ['c1', 'c2'],
  ]);
});

test('a whole revert clears away what a killed renew has left', async () => {
  const { fleet } = site;
  await site.convertAll();
  fleet.sim.onServant(({ action }) => (action === 'revert' ? undefined : { waiting: { reason: 'ContainerCreating' } }));
  const renewal = site.begin('renew');
  await waitFor('its Job', async () => (await fleet.jobNames()).length > 0);
  await site.kill(renewal);
  await fleet.run('revert');
  const { items } = await fleet.api.get(`${SYSTEM}/configmaps`);
  expect(items.map(({ metadata }: Json) => metadata.name).filter((name: string) => name.startsWith('yurt'))).toEqual(
    [],
  );
  await waitFor('its Job to go', async () => (await fleet.jobNames()).length === 0);
});

test('a host that joins takes its record back if a whole revert has begun', async () => {
  const { fleet } = site;
  await site.convertAll('-l', 'site=a');
  const context: Json = {
    kubeconfig: fleet.cp.kubeconfig,
    env: {},
    homeDir: '/',
    emit() {},
    signal: new AbortController().signal,
  };
  const { client, close } = await connect(context);
  const [b1, b2] = (await listNodes(client)).items.filter(({ name }) => name[0] === 'b');
  const intent = { ...(await site.recordOf('a1')), state: 'converting' };
  await claimNode(client, b1, intent);
  await editInventory(fleet, (inventory) => (inventory.isLeaving = true));
  await expect(claimNode(client, b2, intent).finally(close)).rejects.toThrow('A revert of the whole fleet has begun');
  expect([(await site.recordOf('b1')).state, await site.recordOf('b2')]).toEqual(['converting', {}]);
});

test("a misspelt node in a file's hold or cloud nodes is refused, before the real one is changed", async () => {
  await site.fleet.sim.addNode({ name: 'backoffice' });
  const runs = [
    await site.scheduled({ holds: [{ reason: 'later', nodes: ['bakoffice'] }] }),
    await site.scheduled({ settings: { 'cloud-nodes': ['bakoffice'] } }),
  ];
  await site.fleet.sim.removeNode('backoffice');
  for (const { code, json, visited } of runs)
    expect([code, json.error?.hint, visited]).toEqual([2, expect.stringContaining('Did you mean backoffice?'), []]);
});

test('a hint with a reason that begins with a dash can be pasted', async () => {
  await site.run(['hold', '--fleet', '--reason=-x, y']);
  const [, flag] = /add '(.*)'\.$/.exec((await site.run('unhold --edge-nodes=a1')).warnings) ?? [];
  expect((await site.run(['unhold', '--edge-nodes=a1', flag])).states).toEqual({ a1: 'unheld' });
});
