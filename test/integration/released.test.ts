import { afterEach, describe, expect, test } from '@jest/globals';
import { load } from 'js-yaml';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { Fleet, MANAGER, SYSTEM } from '../support/fleet.js';
import { editInventory, INVENTORY, inventoryOf } from '../support/inventory.js';
import { readStoredCluster, restore, type StoredCluster } from '../support/stored-cluster.js';
import { waitFor } from '../support/wait.js';
import { ROOT, succeeded, yurtctl } from '../support/yurtctl.js';

const HOOKS = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';
const MANAGER_HOOKS = `${HOOKS}/yurt-manager-mutating-webhook-configuration`;
const KEEPER = 'yurtctl-readiness-keeper';
const PROXY_CONFIG = `${SYSTEM}/configmaps/kube-proxy`;
const RBAC = '/apis/rbac.authorization.k8s.io/v1/namespaces/kube-system';
const OLD_HUB_OBJECTS = [
  `${SYSTEM}/configmaps/yurt-hub-cfg`,
  `${RBAC}/roles/yurt-hub`,
  `${RBAC}/rolebindings/yurt-hub`,
];
const SETTINGS_FILE = `${ROOT}test/fixtures/settings-of-0.5.1.yaml`;
const matching = expect.stringMatching;
const FAILED = matching(/^failed/);

let fleet: Fleet;
let unconverted: Record<string, Json>;

afterEach(() => fleet?.stop());

async function startAs(release: string, edit = (stored: StoredCluster) => stored) {
  const stored = edit(await readStoredCluster(`converted-by-${release}`));
  fleet = await Fleet.start(stored.nodes.map(({ before }) => before));
  // Real kubelets report these, and the fixtures' records lack them.
  for (const { before } of stored.nodes) {
    const nodeInfo = { machineID: `id-${before.name}`, systemUUID: `uuid-${before.name}` };
    await fleet.api.patch(`/api/v1/nodes/${before.name}/status`, { status: { nodeInfo } });
  }
  unconverted = await fleet.snapshot();
  await restore(fleet, stored);
}

const inText = async (...args: string[]) =>
  succeeded(await yurtctl(['--kubeconfig', fleet.cp.kubeconfig, ...args])).stdout;
const complaints = async () => complaintsIn(await fleet.attempt('check'));
/** In their order since the last call. A pull touches no host. */
const takeChangedHosts = () =>
  fleet.sim.servantRuns.splice(0).flatMap(({ action, node }) => (action === 'pull' ? [] : [node]));
const haveOldHubObjects = () => Promise.all(OLD_HUB_OBJECTS.map(async (path) => Boolean(await fleet.api.tryGet(path))));
const expectIdleConvert = async (...flags: string[]) => {
  const { result, writes } = await fleet.writesDuring(() => fleet.run('convert', ...flags));
  expect([result.json.changes, writes]).toEqual([[], []]);
};
const expectExactRevert = async (nodes = ['a', 'b', 'c']) => {
  const { states } = await fleet.run('revert');
  expect(states).toEqual(Object.fromEntries(['cp', ...nodes].map((name) => [name, 'reverted'])));
  expect(takeChangedHosts().sort()).toEqual(nodes);
  expect(await fleet.snapshot()).toEqual(unconverted);
};

describe('a cluster that 0.1.0 converted, with every add-on', () => {
  const WORKLOADS = [
    'yurt-manager',
    'yurt-tunnel-server',
    'yurt-tunnel-agent',
    'yurtctl-volume-guard',
    'yurtctl-evacuator',
  ];
  const DEFAULTS = ['local-dns', 'keep-pod-ips', 'offline-start', 'private-hub', 'hub-namespace', 'confine-nodes'];
  const hookedResources = async (): Promise<string[]> =>
    (await fleet.api.get(HOOKS)).items
      .flatMap(({ webhooks }: Json) => webhooks.flatMap(({ rules }: Json) => rules[0].resources))
      .sort();

  test('is read, shown to be behind and open, and reverted', async () => {
    await startAs('0.1.0');
    expect(JSON.parse(await inText('get', 'nodes', '-o', 'json'))).toMatchObject([
      { name: 'a', role: 'edge', pool: 'oslo', autonomy: 'forever', conversion: 'outdated', lacks: ['programs'] },
      { name: 'b', role: 'edge', pool: 'oslo', autonomy: 'forever', conversion: 'outdated', lacks: ['programs'] },
      { name: 'c', role: 'edge', pool: 'rome', autonomy: 'forever', conversion: 'outdated', lacks: ['programs'] },
      { name: 'cp', role: 'cloud' },
    ]);
    expect((await fleet.run('status')).json).toMatchObject({
      release: 'v1.7.0',
      components: WORKLOADS.map((name) => ({ name })),
      pools: [
        { name: 'oslo', outdated: 2 },
        { name: 'rome', outdated: 1 },
      ],
      behind: {
        componentsOf: '0.1.0',
        defaults: DEFAULTS.map((name) => ({ setting: `--${name}` })),
        hosts: ['a', 'b', 'c'],
      },
      attention: [],
    });
    expect(await complaints()).toEqual({
      'up-to-date': matching(/^warning: these settings lack their defaults.*\n.*convert would make, update or delete/),
      conversions: matching(/^warning: these hosts lack this yurtctl's programs: a, b, c .* convert$/),
      readiness: matching(/^failed: .* stays in its Services when its readiness probe fails/),
      'offline-addresses': matching(/^failed: .* convert$/),
      'offline-start': matching(/^warning: .* convert$/),
      ...{ 'security-certificates': FAILED, 'security-placement': FAILED, 'security-tunnel': FAILED },
      ...{ 'security-hub-ports': FAILED, 'security-node-rights': FAILED },
    });
    // The file must not turn an opening into a choice.
    expect(await inText('get', 'settings')).not.toMatch(new RegExp(DEFAULTS.join('|')));
    await expectExactRevert();
  });

  test('is brought up to date by plain converts, with one node dark, and is then reverted', async () => {
    await startAs('0.1.0');
    expect(await hookedResources()).toEqual(['endpoints', 'endpointslices', 'nodepools', 'persistentvolumes']);
    // No manager runs here. A real one saves the hooks like this, and restores them from it.
    const saved = JSON.stringify((await fleet.api.get(MANAGER_HOOKS)).webhooks);
    await fleet.api.patch(MANAGER_HOOKS, { metadata: { annotations: { 'yurt-manager-template': saved } } });
    await fleet.sim.setReady('c', false);
    expect(await inText('convert', '--dry-run', '--skip-unready')).toMatch(
      /yurtctl 0\.1\.0 → [^]*--private-hub false → true[^]*host programs older → /,
    );

    await fleet.run('convert', '--skip-unready');
    expect([takeChangedHosts(), await haveOldHubObjects()]).toEqual([
      ['a', 'b'],
      [true, true, true],
    ]);
    expect(await hookedResources()).toEqual(['nodepools', 'persistentvolumes']);
    expect(JSON.stringify(await fleet.api.get(MANAGER_HOOKS))).not.toContain('endpoint');
    expect((await fleet.api.get(MANAGER)).spec.template.spec.containers[0].args).toContain(
      '--disable-independent-webhooks=node,pod,endpoints,endpointslice',
    );
    await expectIdleConvert('--skip-unready');
    const { json } = await fleet.run('revert', '--dry-run', '--skip-unready');
    expect([json.objects, json.warnings]).toEqual([[], expect.arrayContaining([matching(/components stay.*: c\./)])]);

    await fleet.sim.setReady('c', true);
    await fleet.run('convert');
    expect([takeChangedHosts(), await haveOldHubObjects()]).toEqual([['c'], [false, false, false]]);
    expect([await complaints(), (await fleet.run('status')).json.behind]).toEqual([{}, null]);
    await expectIdleConvert();
    await expectExactRevert();
  });

  test('is not changed without an image, nor past a canary that fails, and keeps an opening that is chosen', async () => {
    await startAs('0.1.0');
    const before = await fleet.snapshot();
    fleet.sim.onServant(() => ({ waiting: { reason: 'ImagePullBackOff', message: 'not found' } }));
    expect((await fleet.attempt('convert', '--nodejs-image=mirror.test/node:22')).json.error.code).toBe('ImageMissing');
    await waitFor('the trial to be cleared away', async () => (await fleet.jobNames()).length === 0);
    expect([await fleet.snapshot(), takeChangedHosts()]).toEqual([before, []]);

    const broken = { exitCode: 42, message: 'reason=HubNotReady\nhostUnchanged=yes' };
    fleet.sim.onServant(({ action }) => (action === 'convert' ? broken : undefined));
    const failed = await fleet.attempt('convert');
    expect([takeChangedHosts(), await haveOldHubObjects()]).toEqual([['a'], [true, true, true]]);
    expect(failed.json.warnings).toContainEqual(matching(/^Not kept.*--private-hub=true.*add --retry/));
    expect((await complaints())['security-hub-ports']).toEqual(FAILED);

    fleet.sim.onServant(undefined);
    expect([(await fleet.attempt('convert')).json.error.code, takeChangedHosts().sort()]).toEqual([
      'Rejected',
      ['a', 'b', 'c'],
    ]);
    await fleet.run('convert', '--no-private-hub', '--hub-namespace=kube-system');
    expect(await complaints()).toEqual({
      'security-api-server-name': matching(/^warning/),
      'security-node-rights': matching(/^warning/),
    });
    await expectIdleConvert();
  });

  test('goes on being upgraded when its inventory is lost half way', async () => {
    await startAs('0.1.0');
    await fleet.run('convert', '--in-pool=rome');
    await fleet.api.delete(INVENTORY);
    await fleet.run('convert');
    expect([takeChangedHosts().sort(), await complaints()]).toEqual([['a', 'b', 'c'], {}]);
  });

  test('keeps its hubs working while a GitOps tool goes from its manifests to the closed ones', async () => {
    const isTheirs = ({ kind, metadata, name = metadata.name }: Json) =>
      /^yurt-hub/.test(name) && !/^Cluster/.test(kind);
    await startAs('0.1.0', ({ nodes, objects }) => {
      const { data } = objects.find(({ metadata }) => metadata.name === 'yurtctl-inventory');
      const inventory = JSON.parse(data['inventory.json']);
      const ours = inventory.objects.filter((ref: Json) => !isTheirs(ref));
      data['inventory.json'] = JSON.stringify({ ...inventory, objects: ours });
      for (const { metadata } of objects.filter(isTheirs)) delete metadata.annotations;
      return { nodes, objects };
    });
    await fleet.sim.setReady('c', false);
    const convert = () => fleet.run('convert', '--skip-unready');
    expect((await convert()).json.warnings).toContainEqual(matching(/someone else's. Apply what `yurtctl manifests`/));
    expect((await inventoryOf(fleet)).settings).toMatchObject({ privateHub: true, hubNamespace: 'kube-system' });

    const file = join(fleet.cp.dir, 'manifests.json');
    const { items } = JSON.parse(succeeded(await yurtctl(['manifests', '-o', 'json'])).stdout);
    await writeFile(file, JSON.stringify({ apiVersion: 'v1', kind: 'List', items: items.filter(isTheirs) }));
    await fleet.cp.kubectl('apply', `--filename=${file}`);
    // It prunes while the dark node's hub still needs them, and again after they are made anew.
    for (const changed of [['a', 'b'], []]) {
      for (const path of OLD_HUB_OBJECTS) await fleet.api.delete(path);
      takeChangedHosts();
      if (changed.length === 0)
        expect((await complaints())['up-to-date']).toMatch(/^failed: .*kube-system\/yurt-hub-cfg/);
      await convert();
      expect((await fleet.run('status')).json.behind.unmoved).toEqual(['c']);
      expect([takeChangedHosts(), await haveOldHubObjects()]).toEqual([changed, [true, true, true]]);
    }

    await fleet.sim.setReady('c', true);
    await convert();
    expect([await haveOldHubObjects(), await complaints()]).toEqual([[false, false, false], {}]);
  });
});

describe('a fleet that 0.5.1 converted', () => {
  test.each([[[]], [['-f', SETTINGS_FILE]]])(
    'keeps its settings, pools, pilot and holds through convert %j',
    async (flags) => {
      await startAs('0.5.1');
      const [stored, { pilot }] = [load(await readFile(SETTINGS_FILE, 'utf8')) as Json, await inventoryOf(fleet)];
      const file = {
        ...stored,
        settings: { ...stored.settings, 'enable-app-manager': false, 'isolated-sites': false },
      };
      expect(load(await inText('get', 'settings'))).toEqual(file);

      const { json, states } = await fleet.run('convert', ...flags);
      expect(json.changes).toEqual([{ setting: 'yurtctl', from: '0.5.1', to: expect.any(String) }]);
      expect(states).toEqual({ cp: 'unchanged', a: 'converted', b: 'converted', c: 'converted', d: 'skipped' });
      const hubs = fleet.sim.servantRuns
        .filter(({ action }) => action === 'convert')
        .map(({ node, env, pod }) => [node, pod.spec.containers[0].image, env.SITE_FEATURES]);
      expect(hubs.sort()).toEqual([
        ['a', 'openyurt/yurthub:v1.7.0', 'offline-start,readiness-keeper'],
        ['b', 'openyurt/yurthub:v1.7.0', 'offline-start,readiness-keeper'],
        ['c', 'openyurt/yurthub:v1.7.1', 'offline-start,readiness-keeper'],
      ]);
      // Each hub has a canary of its own.
      expect(takeChangedHosts().at(-1)).toBe('b');
      expect([load(await inText('get', 'settings')), (await inventoryOf(fleet)).pilot]).toEqual([file, pilot]);
      expect((await complaints())['security-hub-ports']).toMatch(/^warning/);
      await expectIdleConvert(...flags);

      await fleet.run('unhold', '--in-pool=riga');
      await fleet.run('convert');
      expect(takeChangedHosts()).toEqual(['d']);
      await expectExactRevert(['a', 'b', 'c', 'd']);
    },
  );

  const [BEFORE, EDITED] = ['# ours\nmode: ipvs\n', 'mode: ipvs\nfeatureGates:\n  WatchListClient: false\n'];
  const keeperObjects = async () => Object.keys(await fleet.snapshot()).filter((key) => key.endsWith(`/${KEEPER}`));
  const proxyConfig = async () => (await fleet.api.get(PROXY_CONFIG)).data['config.conf'];
  async function startWithProxyEdit() {
    await startAs('0.5.1');
    await fleet.api.post(`${SYSTEM}/configmaps`, { metadata: { name: 'kube-proxy' }, data: { 'config.conf': EDITED } });
    const edits = { 'ConfigMap kube-system/kube-proxy config.conf': BEFORE };
    await editInventory(fleet, (inventory) => Object.assign(inventory, { edits }));
  }

  test("keeps its webhook and kube-proxy's gate until the last dark or held node has the agent", async () => {
    await startWithProxyEdit();
    const before = await keeperObjects();
    const covered = async () => (await fleet.api.get(`${HOOKS}/${KEEPER}`)).webhooks[0].matchConditions[1].expression;
    await fleet.sim.setReady('b', false);
    const { json } = await fleet.run('convert', '--skip-unready');
    expect(json.warnings).toEqual(
      expect.arrayContaining([matching(/^The webhook .* agent: b, d\./), matching(/WatchListClient stays .* b, d\./)]),
    );
    expect([await keeperObjects(), await proxyConfig(), await covered()]).toEqual([
      before,
      EDITED,
      matching(/\["a","b","d"\]$/),
    ]);
    await expectIdleConvert('--skip-unready');

    await fleet.sim.setReady('b', true);
    await fleet.run('convert');
    expect(await covered()).toMatch(/\["d"\]$/);

    await fleet.run('unhold', '--in-pool=riga');
    fleet.sim.onServant(() => ({ exitCode: 42, message: 'reason=AgentCannotRun\noutcome=rolled-back' }));
    const failed = await fleet.attempt('convert');
    expect(failed.json.objects.filter(({ name }: Json) => name === KEEPER).map(({ action }: Json) => action)).toEqual(
      Array(8).fill('keep'),
    );
    expect([await keeperObjects(), await proxyConfig()]).toEqual([before, EDITED]);

    fleet.sim.onServant(undefined);
    const { writes } = await fleet.writesDuring(() => fleet.run('convert'));
    const deleted = writes
      .filter(({ objectRef }) => objectRef?.name === KEEPER)
      .map(({ objectRef }) => objectRef?.resource);
    expect([deleted[0], deleted.length]).toEqual(['mutatingwebhookconfigurations', 8]);
    await waitFor('what the webhook had to go', async () => (await keeperObjects()).length === 0);
    expect([await proxyConfig(), (await inventoryOf(fleet)).proxyConfigBefore]).toEqual([BEFORE, undefined]);
    await expectIdleConvert();
  });

  test('loses both to a revert', async () => {
    await startWithProxyEdit();
    await fleet.run('unhold', '--in-pool=riga');
    await fleet.run('revert');
    expect(await proxyConfig()).toBe(BEFORE);
    await fleet.api.delete(PROXY_CONFIG);
    expect(await fleet.snapshot()).toEqual(unconverted);
  });

  test('keeps the keeper on, and its webhook known, when its inventory is lost', async () => {
    await startAs('0.5.1');
    await fleet.api.delete(INVENTORY);
    await fleet.run('convert', '--edge-nodes=a,b,c,d', '--ignore-preflight-errors=inventory');
    expect((await inventoryOf(fleet)).settings.readinessKeeper).toBe(true);
    await waitFor('what the webhook had to go', async () => (await keeperObjects()).length === 0);
  });
});
