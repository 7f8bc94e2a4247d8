import { afterAll, afterEach, beforeAll, expect } from '@jest/globals';
import { load } from 'js-yaml';
import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { connected } from '../../src/engine/connect.js';
import { deleteInventory, INVENTORY_FORMAT, readInventory, writeInventory } from '../../src/engine/inventory.js';
import { DEFAULT_SETTINGS } from '../../src/engine/settings.js';
import type { Json } from '../support/control-plane/index.js';
import { Fleet, POOL } from '../support/fleet.js';
import { fleetFile, startRun, windowAround } from '../support/following.js';
import { inventoryOf } from '../support/inventory.js';
import { clusterDns, CORE_DNS } from '../support/simulation/cluster-dns.js';
import { testOnNewLine as test } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { succeeded, yurtctl } from '../support/yurtctl.js';

const NODES = ['a1', 'a2', 'b1', 'b2', 'c1'];
const HUB = 'r.test/yurthub:v1.7.1';
const POOLS = [
  { name: 'north', selector: { site: 'a' } },
  { name: 'south', selector: { site: 'b' }, nodes: ['a2'] },
  { name: 'future' },
];

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([
    { name: 'cp', controlPlane: true },
    ...NODES.map((name) => ({ name, labels: { site: name[0] } })),
  ]);
});
afterEach(() => fleet.reset());
afterAll(() => fleet.stop());

const withFile = (file: object | string, ...args: string[]) =>
  startRun(fleet.cp.kubeconfig, [...args, '-f', '-'], typeof file === 'string' ? file : fleetFile(file)).result();
const printed = async () => succeeded(await yurtctl(['get', 'settings', '--kubeconfig', fleet.cp.kubeconfig])).stdout;
const poolsOfNodes = () => Promise.all(NODES.map(async (name) => (await fleet.metadataOf(name)).labels[POOL]));

async function visitedBy(file: object, ...flags: string[]): Promise<string[]> {
  succeeded(await withFile(file, 'convert', ...flags));
  return fleet.takeServantNodes();
}

test('a file takes a fleet through a pilot and a hold, and ends no hold that a command placed', async () => {
  const plan = ['convert', '--dry-run', '--detailed-exitcode'];
  const base = { pools: POOLS };
  expect((await withFile(base, ...plan)).code).toBe(3);
  expect(await visitedBy({ ...base, holds: [{ reason: 'later', pools: ['south'] }] })).toEqual(['a1', 'c1']);
  expect(await visitedBy(base)).toEqual(['a2', 'b1', 'b2']);
  expect(await poolsOfNodes()).toEqual(['north', 'south', 'south', 'south', 'edge']);
  expect((await fleet.run('status')).json.emptyPools).toEqual(['future']);
  expect((await withFile(base, ...plan)).code).toBe(0);

  const piloting = { ...base, pilot: { pools: ['north'], settings: { 'yurthub-image': HUB } } };
  const differs = async () =>
    (await withFile(piloting, 'check')).json.checks.find(({ name }: Json) => name === 'fleet-file').status;
  expect([await differs(), await visitedBy(piloting), await differs()]).toEqual(['failed', ['a1'], 'ok']);
  expect(await visitedBy(base)).toEqual(['a1']);

  await fleet.run('hold', '--edge-nodes', 'b1', '--reason', 'INC');
  expect(await visitedBy({ ...base, settings: { 'yurthub-image': HUB } })).toEqual(['a1', 'a2', 'b2', 'c1']);
  await fleet.run('unhold', '--reason', 'INC');
  expect((await withFile(base, ...plan)).json.warnings).toEqual([expect.stringContaining(`--yurthub-image=${HUB}`)]);

  const overruled = await withFile(
    { ...base, settings: { 'image-registry': 'file.test' } },
    ...plan,
    '--image-registry=flag.test',
  );
  expect(
    overruled.json.objects.find(({ name, kind }: Json) => name === 'yurt-manager' && kind === 'Deployment').changes,
  ).toEqual([
    {
      setting: 'spec.template.spec.containers.0.image',
      from: 'openyurt/yurt-manager:v1.7.0',
      to: 'flag.test/yurt-manager:v1.7.0',
    },
  ]);
});

test('what get settings prints changes nothing, whatever commands made the fleet', async () => {
  await fleet.run(
    'convert',
    '-c',
    'c1',
    '--pool-selector',
    'north:site=a',
    '--hub-arg=--v=2',
    '--volume-guard',
    '--autonomy-duration=72h',
  );
  expect(load(await printed())).toMatchObject({
    settings: { 'hub-arg': ['--v=2'], 'autonomy-duration': '72h', 'cloud-nodes': ['c1'], 'volume-guard': true },
    pools: [{ name: 'north', selector: { site: 'a' } }, { name: 'edge' }],
  });
  const steps = [
    'convert --edge-nodes a2 --node-pool lab',
    'markautonomous -a b1 --autonomy-duration 1h',
    `convert --pilot --in-pool north --yurthub-image ${HUB} --hub-arg=`,
    'revert --edge-nodes b2 --hold --reason INC',
    'hold --in-pool lab --reason INC',
  ];
  for (const step of steps) {
    await fleet.run(...step.split(' '));
    const file = await printed();
    // A file that is new is noted, in the inventory and in the records, so that a later command outranks it.
    const before = { ...(await inventoryOf(fleet)), file: undefined };
    fleet.takeServantNodes();
    const { json } = await withFile(file, 'convert');
    const changes = [
      ...json.changes,
      ...json.nodes.flatMap((node: Json) => node.changes ?? []),
      ...fleet.takeServantNodes(),
    ];
    expect([step, changes, { ...(await inventoryOf(fleet)), file: undefined }]).toEqual([step, [], before]);
    const { result, writes } = await fleet.writesDuring(() => withFile(file, 'convert'));
    expect([step, result.code, writes]).toEqual([step, 0, []]);
  }
  await fleet.run('unhold', '--reason', 'INC');
});

test('images are pulled ahead, whatever the window, and a node that cannot pull is not converted', async () => {
  for (const object of clusterDns('cp')) await fleet.create(object);
  await waitFor('CoreDNS', async () => (await fleet.api.get(CORE_DNS)).status.readyReplicas > 0);
  const plain = await fleet.snapshot();
  const only = await fleet.run('convert', '--pre-pull=only', '-t', '--window', windowAround(120, 180));
  expect(only.states).toEqual({ cp: 'unchanged', ...Object.fromEntries(NODES.map((name) => [name, 'pulled'])) });
  const [inCloud, atEdge] = fleet.sim.servantRuns.map(({ pod: { spec } }) =>
    [...spec.initContainers, ...spec.containers].map(({ image }) => image),
  );
  expect(inCloud.sort()).toEqual([
    'node:22.20.0-alpine',
    'openyurt/yurt-manager:v1.7.0',
    'openyurt/yurt-tunnel-server:v1.7.0',
  ]);
  expect(atEdge).toEqual(
    expect.arrayContaining([
      'openyurt/yurthub:v1.7.0',
      'node:22.20.0-alpine',
      'openyurt/yurt-tunnel-agent:v1.7.0',
      expect.stringContaining('coredns'),
    ]),
  );
  await waitFor('nothing to be left of it', async () => isDeepStrictEqual(await fleet.snapshot(), plain));
  fleet.takeServantNodes();

  fleet.sim.onServant(({ node }) => (node === 'b1' ? { waiting: { reason: 'ErrImagePull' } } : undefined));
  const stopped = await fleet.writesDuring(() => fleet.attempt('convert', '--pre-pull', '--max-failures=0'));
  expect([stopped.result.states.a1, stopped.writes.filter(({ objectRef }) => objectRef?.resource === 'nodes')]).toEqual(
    ['not-started', []],
  );
  fleet.takeServantNodes();
  const { code, states } = await fleet.attempt('convert', '--pre-pull', '--max-failures=1');
  expect([code, states.a1, states.b1]).toEqual([1, 'converted', 'failed']);
  expect(fleet.sim.servantRuns.map(({ action }) => action)).toEqual([
    ...Array(6).fill('pull'),
    ...Array(4).fill('convert'),
  ]);
});

test('the inventory of 5,000 pools with selectors and 40-character names is stored whole', async () => {
  const names = Array.from({ length: 5000 }, (_, index) => `s${hash('sha1', String(index)).slice(1)}`);
  const inventory: Json = {
    format: INVENTORY_FORMAT,
    settings: { ...DEFAULT_SETTINGS, poolSelectors: names.map((name) => `${name}:example.test/store=${name}`) },
    pace: { flags: {}, poolWindows: Object.fromEntries(names.map((name) => [name, ['01:00-05:00 Europe/Berlin']])) },
    objects: names.map((name) => ({ apiVersion: 'apps.openyurt.io/v1beta2', kind: 'NodePool', name })),
    residue: [],
  };
  const context: Json = {
    kubeconfig: fleet.cp.kubeconfig,
    env: {},
    homeDir: fleet.cp.dir,
    emit() {},
    signal: new AbortController().signal,
  };
  await connected(context, async (client) => {
    await writeInventory(client, inventory);
    expect(await readInventory(client).finally(() => deleteInventory(client))).toEqual(inventory);
  });
});
