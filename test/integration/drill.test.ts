import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { Fleet, JOBS, SYSTEM } from '../support/fleet.js';
import { testOnNewLine } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';
import { yurtctl } from '../support/yurtctl.js';

// The hosts are simulated here: these tests write what a host would. test/shop/drill.test.ts has real ones.

const [DRILL, REPORT, CERTIFICATES] = ['drill', 'drill-report', 'certificates'].map(
  (it) => `yurtctl.openyurt.io/${it}`,
);
const DAY_MS = 86_400_000;
const matching = expect.stringMatching;

let fleet: Fleet;
let before: Json;

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a', 'b', 'c', 'plain']);
  before = await fleet.snapshot();
});
afterEach(() => fleet.reset());
afterAll(() => fleet?.stop());

async function convert() {
  await fleet.run('convert', '--canary=0', '--edge-nodes=a,b', '--node-pool=north');
  await fleet.run('convert', '--canary=0', '--edge-nodes=c', '--node-pool=south');
  fleet.takeServantNodes();
}
const annotate = (node: string, annotations: Json) =>
  fleet.api.patch(`/api/v1/nodes/${node}`, { metadata: { annotations } });
const inText = async (...args: string[]) => (await yurtctl([...args, '--kubeconfig', fleet.cp.kubeconfig])).stdout;
const started = (node: string) =>
  waitFor(`the drill of ${node}`, async () => {
    const record = JSON.parse((await fleet.metadataOf(node)).annotations[DRILL]);
    return !record.outcome && record;
  });
async function report(node: string, ...lines: string[]) {
  const { id } = await started(node);
  await annotate(node, { [REPORT]: ['format=1', `id=${id}`, ...lines, 'ended=completed', ''].join('\n') });
}
const endingIn = (days: Record<string, number>) =>
  JSON.stringify({
    format: 1,
    ends: Object.fromEntries(Object.entries(days).map(([name, left]) => [name, new Date(Date.now() + left * DAY_MS)])),
  });

testOnNewLine('a drill that is refused, or only planned, writes nothing', async () => {
  await convert();
  await fleet.run('markautonomous', '-a', 'c', '--autonomy-duration=off');
  await fleet.create(barePod('till', podSpec('example.test/till', { nodeName: 'c' })));
  const refusals: [string[], string][] = [
    [['--yes'], 'Usage'],
    [['--yes', '--edge-nodes=a,cp'], 'ControlPlane'],
    [['--yes', '--edge-nodes=a,plain'], 'NotEdgeNode'],
    [['--yes', '--in-pool=nroth'], 'UnknownPool'],
    [['--yes', '--in-pool=south'], 'PodsWouldBeEvicted'],
    [['--in-pool=north'], 'Declined'],
  ];
  const { writes } = await fleet.writesDuring(async () => {
    for (const [flags, code] of refusals) {
      const run = await fleet.attempt('drill', ...flags);
      expect([flags, run.code, run.json.error.code]).toEqual([flags, 2, code]);
    }
    expect(await inText('drill', '--in-pool=north', '--reboot', '--dry-run')).toContain(
      'cut off from all but pool north and its LAN for 3m, and reboot: a, b',
    );
  });
  expect(writes).toEqual([]);
  await fleet.api.delete('/api/v1/namespaces/default/pods/till');
});

testOnNewLine('a site starts only once all of it is armed, and each node gets its own verdict', async () => {
  await convert();
  fleet.sim.onServant(async ({ node }) => {
    if (node !== 'b') return;
    await waitFor(
      "a's Job to go",
      async () => fleet.sim.servantRuns.length === 2 && (await fleet.jobNames()).length === 1,
    );
    expect((await fleet.metadataOf('a')).annotations[DRILL]).toBeUndefined();
  });
  const running = inText('drill', '--yes', '--in-pool=north');
  await report('a', 'hub=ok yurthub', 'names=ok x', 'names=untested y', 'firstAnswer=12');
  await report('b', 'hub=ok yurthub', 'services=broken shop/stock', 'names=broken stock.shop.svc');
  const shown = await running;
  expect(shown).toMatch(/^a +passed +1\/1 +- +- +1\/1\+1\? .* 12s$/m);
  expect(shown).toMatch(/^failed: b\n {2}NamesLost: stock.shop.svc did not resolve\n {2}It lacks --local-dns/m);
  expect(await inText('status')).toMatch(
    /Drills +1 failed, 1 passed, 1 never drilled[^]*\nb +failed [\d-]+ \(NamesLost\)\na +passed/,
  );
  expect(await inText('get', 'nodes', '-o', 'wide')).toMatch(/^a .* passed \d{4}-/m);

  await waitFor('its Jobs to go', async () => (await fleet.api.get(JOBS)).items.length === 0);
  await fleet.reset();
  expect(await fleet.snapshot()).toEqual(before);
});

testOnNewLine(
  'a site is not cut if one of its nodes cannot be armed, and a part that stays online is named',
  async () => {
    await convert();
    fleet.sim.onServant(({ node }) =>
      node === 'b' ? { exitCode: 42, message: 'reason=MissingTool\nmessage=no nft' } : undefined,
    );
    const run = await fleet.attempt('drill', '--yes', '--in-pool=north');
    expect(run.json.nodes).toMatchObject([{ reason: 'PeerNotArmed' }, { reason: 'MissingTool' }]);
    expect((await fleet.metadataOf('a')).annotations[DRILL]).toBeUndefined();
    expect((await fleet.run('drill', '--edge-nodes=a', '--dry-run')).json.warnings).toEqual([
      matching(/stays online.*: b\.$/),
    ]);
  },
);

testOnNewLine('an old result is not collected as that of today, and a running drill is not disturbed', async () => {
  await convert();
  const drill = ['drill', '--yes', '--edge-nodes=c'];
  await Promise.all([fleet.run(...drill), report('c')]);
  const record = { ...JSON.parse((await fleet.metadataOf('c')).annotations[DRILL]), outcome: undefined };
  await annotate('c', { [DRILL]: JSON.stringify(record) });
  expect((await fleet.attempt(...drill, '--reboot')).node('c').reason).toBe('DrillUnderWay');
  await annotate('c', { [DRILL]: JSON.stringify({ ...record, startedAt: new Date(Date.now() - 2 * DAY_MS) }) });
  await report('c');
  const { json } = await fleet.run(...drill, '--dry-run');
  expect([json.nodes[0].message, json.warnings]).toEqual([matching(/^cut off/), [matching(/is dropped: c/)]]);
});

testOnNewLine('a pod that went meanwhile fails the drill', async () => {
  await convert();
  const tolerations = [{ operator: 'Exists' }];
  await fleet.create(barePod('till', podSpec('example.test/till', { nodeName: 'c', tolerations })));
  await fleet.readyPods('till', 1);
  const running = fleet.attempt('drill', '--yes', '--edge-nodes=c');
  await started('c');
  await fleet.api.delete('/api/v1/namespaces/default/pods/till');
  await report('c', 'pods=ok default/till');
  expect((await running).node('c')).toMatchObject({ reason: 'PodEvicted', message: matching(/^default\/till /) });
});

testOnNewLine(
  'after a node that does not come back no further site is cut, and a rerun goes on from there',
  async () => {
    await convert();
    const drill = ['drill', '--yes', '--edge-nodes=a,b,c', '--reboot'];
    const first = fleet.attempt(...drill);
    await Promise.all([report('a'), report('b'), report('c')]);
    await first;
    // As a run that was killed two hours ago left them.
    const { outcome, ...record } = JSON.parse((await fleet.metadataOf('a')).annotations[DRILL]);
    const startedAt = new Date(Date.now() - DAY_MS / 12).toISOString();
    await annotate('a', { [DRILL]: JSON.stringify({ ...record, startedAt }) });
    await annotate('c', { [DRILL]: null });
    await fleet.sim.setReady('a', false);
    fleet.takeServantNodes();

    const halted = await fleet.attempt(...drill);
    expect([outcome.problem, halted.code, fleet.takeServantNodes()]).toEqual([undefined, 1, []]);
    expect(halted.json.nodes).toMatchObject([{ reason: 'NotBack' }, { state: 'passed' }, { reason: 'Halted' }]);

    expect((await fleet.run('get', 'nodes', 'a')).json.lastDrill.verdict).toBe('overdue');

    await fleet.sim.setReady('a', true);
    await report('a');
    const resumed = fleet.run(...drill);
    await report('c');
    expect([(await resumed).states, fleet.takeServantNodes()]).toEqual([
      { a: 'passed', b: 'passed', c: 'passed' },
      ['c'],
    ]);
  },
);

testOnNewLine('check and get nodes give the horizon, and --min-offline judges it', async () => {
  await convert();
  await annotate('a', { [CERTIFICATES]: endingIn({ 'kubelet-client': 200.55, 'hub-serving': 300 }) });
  await annotate('b', { [CERTIFICATES]: endingIn({ 'kubelet-client': 200, 'hub-serving': 20.55 }) });
  await annotate('c', { [CERTIFICATES]: '{"format":1,"ends":{"hub-serving":"soon"}}' });
  const plain = await fleet.attempt('check');
  expect([complaintsIn(plain)['offline-horizon'], plain.json.horizons]).toMatchObject([
    undefined,
    [
      { name: 'b', days: 20.5, certificate: 'hub-serving' },
      { name: 'a', days: 200.5, certificate: 'kubelet-client' },
      { name: 'c', days: null },
    ],
  ]);
  expect(await inText('check')).toContain(
    'Offline horizon\n  20d (hub-serving): b\n  200d (kubelet-client): a\n  unknown: c\n',
  );
  expect(await inText('get', 'nodes', '-o', 'wide')).toMatch(/^b .* 20d \(hub-serving\) /m);
  expect((await fleet.run('get', 'nodes', 'a')).json.offlineHorizon).toMatchObject({ days: 200.5 });

  const strict = await fleet.attempt('check', '--min-offline=30d');
  expect(complaintsIn(strict)['offline-horizon']).toMatch(
    /^failed: .*30d.*hub-serving.*: b .*renew --edge-nodes b\n.*: c \|/,
  );
  await annotate('b', { [CERTIFICATES]: endingIn({ 'hub-serving': 3 }) });
  expect(complaintsIn(await fleet.attempt('check'))['offline-horizon']).toMatch(/^warning: .*14d/);
});

testOnNewLine('renew takes the converted nodes that are online, and leaves the inventory as it was', async () => {
  await convert();
  const inventory = await fleet.api.get(`${SYSTEM}/configmaps/yurtctl-inventory`);
  expect((await fleet.attempt('renew', '--edge-nodes=plain')).json.error.code).toBe('NotEdgeNode');
  await fleet.sim.setReady('c', false);
  const run = await fleet.attempt('renew');
  await fleet.sim.setReady('c', true);
  expect([run.code, run.states]).toEqual([1, { a: 'renewed', b: 'renewed', c: 'skipped' }]);
  expect((await fleet.run('renew', '--in-pool=south')).states).toEqual({ c: 'renewed' });
  expect(await fleet.api.get(`${SYSTEM}/configmaps/yurtctl-inventory`)).toEqual(inventory);
});
