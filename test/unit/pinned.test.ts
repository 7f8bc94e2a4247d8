// What scripts and converted clusters rely on.
import { describe, expect, test } from '@jest/globals';
import { dump, loadAll } from 'js-yaml';
import { readFileSync } from 'node:fs';
import * as v from 'valibot';
import { COMMANDS } from '../support/commands.js';
import type { Json } from '../support/control-plane/index.js';
import * as product from '../support/pinned.js';
import { mustRun } from '../support/run.js';
import { BIN, ROOT } from '../support/yurtctl.js';

const printed = (line: string) => mustRun(process.execPath, [BIN, ...line.split(' ').filter(Boolean)]);

// The hashes are those that yurtctl 0.1.0 gives.
test.each([
  ['', '70ea49f6b716'],
  ['-t --volume-guard --cache-agents=a --image-pull-secret=s --node-pool=oslo --autonomy-duration=1h', '70ea49f6b716'],
  ['--openyurt-version=v0.6.1', '60778552fc7f'],
  ['--image-registry=mirror.test/oy', 'bba571b6762c'],
  ['--yurthub-image=a.test/hub:1', '77174bc59958'],
  ['--server-addr=https://a.test:6443,https://b.test', 'bc46e6f74379'],
  ['--hub-arg=--v=4 --hub-arg=--a=b', '1a5c95ba51f8'],
  ['--hub-arg=--a=b --hub-arg=--v=4', 'dbcc8c047b3d'],
  ['--bootstrap-mode=token', 'ad705fb137f5'],
  ['--bootstrap-mode=kubeletcertificate', '7011786c754a'],
])('with the flags %j, a record with the hash %s is known to have the settings', async (flags, hash) => {
  const settings = await product.settingsOf(flags);
  const others = { ...settings, privateHub: true };
  expect([settings, others].map((one) => product.hasHubSettings({ hash }, one))).toEqual([true, false]);
});

// Another hash restarts every kubelet of a fleet.
test.each([
  '',
  '--openyurt-version=v0.6.1',
  '--local-dns --keep-pod-ips --offline-start --private-hub --hub-namespace=kube-public',
  '--yurthub-image=a.test/hub:1 --server-addr=https://a.test --hub-arg=--v=4 --bootstrap-mode=token',
])('the hash of the hub with the flags %j', async (flags) => {
  const settings = await product.settingsOf(flags);
  expect(product.hubConfigHash(settings)).toMatchSnapshot();
  expect(product.convertJob(settings, 'shop-1', 'edge').metadata.name).toBe('yurtctl-servant-convert-shop-1');
});

describe('the stored format', () => {
  const ref = { apiVersion: 'v1', kind: 'ConfigMap', namespace: 'kube-system', name: 'yurt-hub-cfg' };
  const prior = { labels: { 'apps.openyurt.io/nodepool': 'old' }, annotations: {} };

  test('of the inventory has every setting under its stored name', async () => {
    const settings = await product.settingsOf(`--image-registry=r.test --yurthub-image=h:1 --image-pull-secret=s -t
      --yurt-tunnel-server-address=t.test:1 --server-addr=https://a.test --hub-arg=--v=4 --bootstrap-mode=token
      --cache-agents=c --volume-guard --cloud-drivers=d.test --termination-notice=http://127.0.0.1/n --notice-header=A:b
      --evacuate-arg=--force --readiness-keeper=false --toleration=k --pool-from-label=site --autonomy-duration=1h
      --local-dns --keep-pod-ips --offline-start --confine-nodes --private-hub --isolated-sites --hub-namespace=kube-public`);
    const hubBefore = {
      ...{ imageRegistry: 'openyurt', serverAddr: [], hubArgs: [], bootstrapMode: 'auto', image: '' },
      ...{ localDns: false, keepPodIps: true, offlineStart: false, privateHub: false, hubNamespace: 'kube-system' },
      ...{ readinessKeeper: false, nodejsImage: '', isolatedSites: false },
    };
    const proxyConfigBefore = 'mode: ipvs';
    const due = {
      version: '0.7.0',
      unchosen: ['privateHub'],
      undecided: ['confineNodes'],
      formerHubNamespace: 'kube-system',
    };
    const rest = { ...due, hubBefore, proxyConfigBefore, objects: [ref], residue: [ref], nodeControllerOff: ['cp'] };
    let stored: Json;
    const cluster: Json = { apply: async (_: string, body: Json) => (stored = body), find: async () => stored };
    await product.writeInventory(cluster, { format: 2, settings, isRecovered: true, ...rest } as Json);

    const expected = {
      ...{ format: 2, isRecovered: true, ...rest },
      settings: expect.objectContaining({
        ...{ release: 'v1.7.0', imageRegistry: 'r.test', images: { yurthub: 'h:1' }, imagePullSecret: 's' },
        ...{ tunnel: true, tunnelServerAddress: 't.test:1', serverAddr: ['https://a.test'], hubArgs: ['--v=4'] },
        ...{ bootstrapMode: 'token', cacheAgents: ['c'], volumeGuard: true, cloudDrivers: ['d.test'] },
        ...{ terminationNotice: 'http://127.0.0.1/n', noticeHeaders: ['A:b'], evacuateArgs: ['--force'] },
        ...{ readinessKeeper: false, tolerations: ['k'], nodePool: 'edge', poolFromLabel: 'site', autonomy: '1h' },
        ...{ localDns: true, keepPodIps: true, offlineStart: true },
        ...{ confineNodes: true, privateHub: true, isolatedSites: true, hubNamespace: 'kube-public' },
      }),
    };
    expect(stored.metadata).toEqual({ namespace: 'kube-system', name: 'yurtctl-inventory' });
    expect(JSON.parse(stored.data['inventory.json'])).toEqual(expected);
    expect(await product.readInventory(cluster)).toEqual(expected);

    const edits = { 'ConfigMap kube-system/kube-proxy config.conf': proxyConfigBefore };
    const first = { ...JSON.parse(stored.data['inventory.json']), format: 1, templatesOf: '0.2.0', edits };
    for (const key of [...Object.keys(due), 'proxyConfigBefore']) delete first[key];
    for (const key of ['readinessKeeper', 'nodejsImage', 'isolatedSites']) delete first.hubBefore[key];
    const holdingFirst: Json = { find: async () => ({ data: { 'inventory.json': JSON.stringify(first) } }) };
    const migrated = { ...expected, version: '0.2.0', unchosen: [], undecided: [], formerHubNamespace: undefined };
    expect(await product.readInventory(holdingFirst)).toEqual(migrated);

    // A default in its place would change the hub's hash.
    stored.data['inventory.json'] = stored.data['inventory.json'].replace('"serverAddr":["https://a.test"],', '');
    await expect(product.readInventory(cluster)).rejects.toThrow('damaged at settings.serverAddr');
  });

  test.each<Json>([
    { format: 1, role: 'cloud', convertedBy: 'go-yurtctl', prior },
    ...['converting', 'restarting-pods', 'converted', 'reverting'].map((state) => ({
      ...{ format: 1, role: 'edge', state, pool: 'a', autonomy: 'off', optedOut: true, hash: 'h', machine: 'm' },
      ...{
        image: 'i',
        since: 1,
        privateSince: 2,
        programs: { digest: 'd', version: '0.7.0' },
        isOpening: true,
        awaited: { since: 4, pods: [{ namespace: 'n', name: 'p', uid: 'u', owner: 'DaemonSet', ownerName: 'd' }] },
        until: 3,
        convertedBy: 'node-servant',
        features: { localDns: 'on' },
        prior,
      },
    })),
  ])('of the node record holds a $role node that is $state', (record) => {
    expect(product.parseNodeRecord('a', product.printNodeRecord(record))).toEqual(record);
  });

  test('of the evacuation marks names the mark, its owner and what was there', async () => {
    let patch: Json;
    const node = { metadata: { name: 'a', uid: 'u', annotations: { stopping: 'no' } } };
    const cluster: Json = { find: async () => node, patch: async (_: string, body: Json) => (patch = body) };
    await product.setMark(cluster, { name: 'a' }, { annotation: 'stopping' }, 'notice');
    expect(JSON.parse(patch.metadata.annotations['yurtctl.openyurt.io/evacuation'])).toEqual({
      format: 1,
      marks: [{ by: 'notice', annotation: 'stopping', prior: 'no' }],
    });
  });

  test('of the host record lists what init or join added', () => {
    const added = ['file', 'directory', 'unit', 'link'].map((kind) => ({ kind, name: 'n' }));
    const record = { format: 1, command: 'join', nodeName: 'a', cluster: 'h:1', criSocket: 's', isMember: true, added };
    expect(v.parse(product.hostRecordSchema, record)).toEqual(record);
  });

  test('of the drill record, and of what a host tells of its certificates, are read', () => {
    const problem = { link: 'names', reason: 'r', message: 'm', hint: 'h', check: 'c' };
    const record = {
      ...{ format: 1, id: 'i', startedAt: '2027-01-01T00:00:00Z', durationSeconds: 1, reboot: true, asked: 'a' },
      pods: [{ name: 'a/b', uid: 'u', pullsAlways: true }],
      outcome: { links: { names: { ok: 1, broken: 2, untested: 3 } }, firstAnswerSeconds: 4, problem },
    };
    const node: Json = { annotations: { 'yurtctl.openyurt.io/drill': JSON.stringify(record) } };
    expect(product.drillOf(node)).toEqual(record);
    const told = '{"format":1,"ends":{"hub-client":"1970-01-04T00:00:00Z","hub-serving":"1970-01-03T00:00:00Z"}}';
    expect(product.horizonIn(told, 0)).toEqual({ days: 2, until: '1970-01-03T00:00:00Z', certificate: 'hub-serving' });
  });

  test('of the holds, of a pilot and of a last failure are read', async () => {
    const at = '2027-01-01T00:00:00Z';
    const holds = [
      { reason: 'r', by: 'b', at, reverts: true, nodes: [['a', 'p']], pools: ['p'], fleet: false, except: ['c'] },
    ];
    const holding = (key: string, stored: Json): Json => ({
      find: async () => ({ data: { [key]: JSON.stringify(stored) } }),
    });
    expect(await product.readHolds(holding('holds.json', { format: 1, holds }))).toEqual(holds);
    await expect(product.readHolds(holding('holds.json', { format: 2 }))).rejects.toMatchObject({
      code: 'NewerFormat',
    });

    const pilot = {
      settings: { hubArgs: ['--v=4'], images: { yurthub: 'h:2' } },
      nodes: ['a'],
      isFirst: false,
      by: 'b',
      at,
    };
    const decided = { pilot, endedPilot: { ...pilot, ending: 'abort' }, isLeaving: true };
    const inventory = {
      format: 1,
      settings: await product.settingsOf(''),
      templatesOf: '0.4.0',
      objects: [],
      residue: [],
      nodeControllerOff: [],
    };
    expect(await product.readInventory(holding('inventory.json', { ...inventory, ...decided }))).toMatchObject(decided);

    const failure = { command: 'convert', reason: 'r', message: 'm', at, by: 'b' };
    const annotations = { 'yurtctl.openyurt.io/last-failure': JSON.stringify({ format: 1, ...failure }) };
    expect(product.lastFailureOf({ annotations } as Json)).toEqual(failure);
  });

  test("of a host's state and of the node controller's backup keep their places", async () => {
    const scripts = `. ${ROOT}templates/servant/common.sh; . ${ROOT}templates/servant/node-controller.sh`;
    const values = await mustRun('sh', ['-c', `${scripts}; echo "$FORMAT" "$STATE" "$PROGRAMS" "$SWITCH_STATE"`]);
    expect(values.trim().split(' ')).toEqual([
      '1',
      '/var/lib/yurtctl',
      '/opt/yurtctl',
      '/var/lib/yurtctl-node-controller',
    ]);
  });
});

/** By kind, namespace and name. A pod's program is a bundle, and its digest says nothing to a reader. */
async function manifestsOf(flags: string): Promise<Record<string, string>> {
  const objects: Json[] = loadAll(await printed(`manifests ${flags}`));
  const readable = (key: string, value: Json) =>
    key === 'main.mjs' ? '(the program)' : value?.name === 'PROGRAM_DIGEST' ? '(its digest)' : value;
  return Object.fromEntries(
    objects.map((object) => [
      [object.kind, object.metadata.namespace, object.metadata.name].filter(Boolean).join(' '),
      dump(JSON.parse(JSON.stringify(object, readable)), { lineWidth: -1, flowLevel: 5 }),
    ]),
  );
}

test('the default manifests', async () => expect(await manifestsOf('')).toMatchSnapshot());

test.each([
  '-t --yurt-tunnel-server-address=10.0.0.1:1 --toleration=a=b:NoSchedule --image-pull-secret=s --cache-agents=c',
  '-t --no-confine-nodes --hub-namespace=kube-system',
  '--role=viewer',
  '--role=operator',
  '--role=releaser',
  '-e',
  '-t --openyurt-version=v0.6.1 --yurt-tunnel-server-address=t.test:1 --image-registry=r.test',
])('the manifests that differ with %s', async (flags) => {
  const [usual, own] = await Promise.all([manifestsOf(''), manifestsOf(flags)]);
  const names = Object.keys({ ...(flags.startsWith('--role') ? {} : usual), ...own });
  const changed = names.filter((name) => own[name] !== usual[name]).map((name) => [name, own[name] ?? 'absent']);
  expect(Object.fromEntries(changed)).toMatchSnapshot();
});

test.each(['', '-t --openyurt-version=v0.6.1', '--readiness-keeper=false --volume-guard --image-registry=r.test'])(
  'images %s',
  async (flags) => expect(await printed(`images ${flags}`)).toMatchSnapshot(),
);

test.each(['', ...COMMANDS.map(({ name }) => name)])('the help of "%s"', async (command) =>
  expect(await printed(`${command} --help`)).toMatchSnapshot(),
);

test('the package offers two programs, and no module', () => {
  const { bin, main, exports } = JSON.parse(readFileSync(`${ROOT}package.json`, 'utf8'));
  expect({ bin, main, exports }).toEqual({ bin: { yurtctl: 'bin/yurtctl.js', 'kubectl-yurt': 'bin/yurtctl.js' } });
});
