import { beforeEach, describe, expect, test } from '@jest/globals';
import { existsSync, mkdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { filesIn, HubCache, parseKey } from '../../src/agent/cache/files.js';
import { CacheKeeper } from '../../src/agent/cache/index.js';
import { Accounts } from '../../src/agent/clients/accounts.js';
import type { Json } from '../support/control-plane/index.js';
import { scratchFolders } from '../support/scratch.js';

const POD = 'kubelet/pods.v1.core/shop/till';
const PRICES = 'kubelet/configmaps.v1.core/shop/prices';
const NODE = 'kubelet/nodes.v1.core/edge';
const LEASE = 'kubelet/leases.v1.coordination.k8s.io/kube-node-lease/edge';
const SERVICE = 'multiplexer-proxy-edge/services.v1.core/shop/stock';
const folder = scratchFolders();

let root: string, sparesFolder: string, kubeletRoot: string, keeper: CacheKeeper, time: number;
/** By path, what the API server has. Without it the hub is offline. */
let cloud: Record<string, Json> | undefined;
let asked: Json[];
let canHubWrite: boolean, accounts: Accounts;

const pathOf = (key: string) => `${parseKey(key)!.collection}/${parseKey(key)!.name}`;
const objectAt = (key: string, resourceVersion: string, more: Json = {}) => ({
  metadata: { name: parseKey(key)!.name, namespace: 'shop', uid: 'u', resourceVersion },
  ...more,
});
const till = (version: string, restartPolicy = 'Always') =>
  objectAt(POD, version, {
    spec: { restartPolicy, volumes: [{ configMap: { name: 'prices' } }, { name: 'data', ephemeral: {} }] },
  });
const put = (key: string, object: Json) => {
  mkdirSync(dirname(join(root, key)), { recursive: true });
  rmSync(join(root, key), { force: true });
  writeFileSync(join(root, key), `${JSON.stringify(object)}\n`);
};
const versionAt = (key: string) => (new HubCache(root, 'edge').object(key) as Json)?.metadata.resourceVersion;
const contents = () => [...filesIn(root, '').keys()].sort().map((key) => [key, readFileSync(join(root, key), 'utf8')]);

/** As the Node authorizer does, for what no pod of the node leads to. */
const isRefused = (path: string) => /\/(pods|configmaps)\//.test(path);

/** As the real hub: offline it says 404, and it overwrites neither a torn file nor a higher version. */
async function ask(request: Json): Promise<Json> {
  asked.push(request);
  const [path, query = ''] = request.path.split('?');
  const name = /metadata.name%3D(.*)/.exec(query)?.[1];
  const pods = Object.entries(cloud ?? {}).flatMap(([at, object]) => (at.includes('/pods/') ? [object] : []));
  const listed = pods.filter(({ metadata }) => !name || name.startsWith(`${metadata.name},`));
  const found = path.endsWith('/pods') ? { items: listed } : cloud?.[name ? `${path}/${name}` : path];
  const client = request.headers?.['user-agent']?.split('/')[0];
  const key = [POD, PRICES, NODE, SERVICE].find(
    (one) => one.startsWith(`${client}/`) && cloud?.[pathOf(one)] === found,
  );
  if (
    found &&
    key &&
    canHubWrite &&
    (!existsSync(join(root, key)) || +versionAt(key) <= +found.metadata.resourceVersion)
  )
    put(key, found);
  return {
    status: found ? 200 : cloud && isRefused(path) ? 403 : 404,
    isFromCloud: !!cloud,
    body: Buffer.from(JSON.stringify(found ?? {})),
  };
}

function startAgent(): void {
  const context: Json = { config: { kubeletRoot }, log() {} };
  accounts = new Accounts(folder(), { rules: async () => 'silent' });
  keeper = new CacheKeeper(context, new HubCache(root, 'edge'), { sparesFolder, ask, accounts }, () => time);
}

/** So many looks, 5 s apart. Online the hub renews the lease meanwhile. */
async function look(times = 1, isWhole = true): Promise<void> {
  for (let count = 0; count < times; count++) {
    time += 5000;
    if (cloud)
      put(LEASE, (cloud[pathOf(LEASE)] = objectAt(LEASE, String(time), { padding: ' '.repeat((time / 5000) % 2) })));
    await keeper.repair(isWhole);
    await keeper.reconcile(isWhole);
  }
}

beforeEach(async () => {
  [root, sparesFolder, kubeletRoot] = [folder(), folder(), folder({ 'pods/u/etc-hosts': '' })];
  [time, asked, canHubWrite] = [0, [], true];
  const node = objectAt(NODE, '5', { status: { conditions: [{ type: 'Autonomy', status: 'False' }] } });
  const objects = {
    [POD]: till('5'),
    [PRICES]: objectAt(PRICES, '5'),
    [SERVICE]: objectAt(SERVICE, '5'),
    [NODE]: node,
  };
  cloud = Object.fromEntries(Object.entries(objects).map(([key, object]) => [pathOf(key), object]));
  for (const [key, object] of Object.entries(objects)) put(key, object);
  put('_internal/restmapper/cache-crd-restmapper.conf', { a: 'b' });
  startAgent();
  await look(6);
});

describe('offline', () => {
  const boot = () => ((cloud = undefined), startAgent(), look());

  test.each<[string, (path: string) => void]>([
    ['emptied', (path) => truncateSync(path)],
    ['cut', (path) => truncateSync(path, 7)],
    ['zeroed', (path) => writeFileSync(path, Buffer.alloc(40))],
    ['removed', (path) => rmSync(path)],
  ])('every file that was %s is back after a boot, and no 404 of the hub takes one away', async (_, damage) => {
    const whole = contents().filter(([key]) => key !== LEASE);
    for (const [key] of contents()) damage(join(root, key));
    await boot();
    await look(3);
    expect([contents().filter(([key]) => key !== LEASE), keeper.heartbeat.isOnline]).toEqual([whole, false]);
  });

  test("the hub's list of custom kinds stays while it is empty, and comes back once it has had one", async () => {
    const kinds = '_internal/restmapper/cache-crd-restmapper.conf';
    rmSync(join(sparesFolder, 'files', kinds));
    truncateSync(join(root, kinds));
    await boot();
    expect(readFileSync(join(root, kinds), 'utf8')).toBe('');
    put(kinds, { 'a.test/v1/things': 'Thing' });
    await look(2);
    truncateSync(join(root, kinds));
    await boot();
    expect(readFileSync(join(root, kinds), 'utf8')).toContain('Thing');
  });

  test('a torn file with no spare goes, and so does a backup that the hub has left', async () => {
    writeFileSync(join(root, dirname(POD), 'a'), '');
    put(`${dirname(POD)}/tmp_till`, till('4'));
    truncateSync(join(root, POD));
    await boot();
    // The hub may be in mid-write.
    expect(versionAt(POD)).toBeUndefined();
    await look();
    expect([[...filesIn(root, dirname(POD)).keys()], versionAt(POD)]).toEqual([[POD], '5']);
  });

  test.each<[string, () => unknown]>([
    ['whose folder the kubelet has removed', () => rmSync(join(kubeletRoot, 'pods/u'), { recursive: true })],
    ['that was meant to end', () => (put(POD, (cloud![pathOf(POD)] = till('66', 'Never'))), look())],
    [
      'that the kubelet has deleted',
      () =>
        keeper.noteRequest(
          { method: 'DELETE', headers: { 'user-agent': 'kubelet/v1' } },
          pathOf(POD),
          new URLSearchParams(),
        ),
    ],
  ])('a pod %s is not brought back', async (_, end) => {
    await end();
    rmSync(join(root, POD));
    await boot();
    expect(versionAt(POD)).toBeUndefined();
  });
});

describe('online', () => {
  test.each([POD, PRICES, NODE, SERVICE])(
    '%s comes to equal the API server, from a lower or a higher version',
    async (key) => {
      for (const version of ['7', '3']) {
        const object = cloud![pathOf(key)];
        cloud![pathOf(key)] = { ...object, metadata: { ...object.metadata, resourceVersion: version } };
        time += 3_600_000;
        await look(6);
        expect(versionAt(key)).toBe(version);
      }
    },
  );

  test.each([true, false])(
    'a pod that was deleted by force goes for good, whether the hub saw that: %s',
    async (isSeen) => {
      delete cloud![pathOf(POD)];
      if (isSeen) rmSync(join(root, POD));
      else time += 3_600_000;
      await look(2);
      expect([versionAt(POD), existsSync(join(sparesFolder, 'files', POD))]).toEqual([undefined, false]);
    },
  );

  test('a ConfigMap stays, or is put back, while the API server refuses it', async () => {
    delete cloud![pathOf(PRICES)];
    rmSync(join(root, PRICES));
    time += 3_600_000;
    await look(6);
    expect(versionAt(PRICES)).toBe('5');
  });

  test('a cache that is right costs no request until the next hour', async () => {
    asked = [];
    await look(30);
    expect(asked).toEqual([]);
  });

  test('a ConfigMap that was pruned is fetched for a later pod, though the kubelet does not ask', async () => {
    put(POD, (cloud![pathOf(POD)] = objectAt(POD, '6', { spec: {} })));
    await look(6, false);
    expect(versionAt(PRICES)).toBeUndefined();
    put(POD, (cloud![pathOf(POD)] = till('7')));
    await look(6, false);
    expect(versionAt(PRICES)).toBe('5');
  });

  test('a ConfigMap that the hub has wiped is fetched again, though it never had a spare', async () => {
    rmSync(join(root, PRICES));
    await look();
    expect(versionAt(PRICES)).toBe('5');

    for (const path of [join(root, PRICES), join(sparesFolder, 'files', PRICES)]) rmSync(path, { force: true });
    startAgent();
    const query = new URLSearchParams({ fieldSelector: 'metadata.name=prices' });
    keeper.noteRequest({ method: 'GET', headers: { 'user-agent': 'kubelet/v1' } }, dirname(pathOf(PRICES)), query);
    await look();
    expect(versionAt(PRICES)).toBe('5');
  });

  test('what is deleted or unused goes with its spare, and only the newest Events stay', async () => {
    const claim = objectAt(PRICES, '5');
    put('kubelet/persistentvolumeclaims.v1.core/shop/till-data', claim);
    put('kubelet/secrets.v1.core/shop/old', claim);
    for (let count = 0; count < 130; count++) put(`kubelet/events.v1.core/shop/e${count}`, claim);
    await look();
    rmSync(join(root, SERVICE));
    await look(4);
    const kinds = (at: string) => [...filesIn(at, '').keys()].flatMap((key) => parseKey(key)?.resource ?? []).sort();
    const kept = ['configmaps', 'leases', 'nodes', 'persistentvolumeclaims', 'pods'];
    expect(kinds(join(sparesFolder, 'files'))).toEqual(kept);
    expect(kinds(root)).toEqual([...kept, ...Array(100).fill('events')].sort());
  });

  describe('a Secret', () => {
    const [OTHER, SECRET] = ['kubelet/pods.v1.core/shop/other', 'kubelet/secrets.v1.core/shop/pin'];
    const copiesOf = (key: string) =>
      [root, join(sparesFolder, 'files')].filter((at) => existsSync(join(at, key))).length;
    const place = (key: string, more: Json = {}) => put(key, (cloud![pathOf(key)] = objectAt(key, '5', more)));
    const pin = { name: 'pin' };

    test.each<[string, Json]>([
      ['a volume', { volumes: [{ secret: { secretName: 'pin' } }] }],
      ['a projection', { volumes: [{ projected: { sources: [{ secret: pin }] } }] }],
      ['a CSI volume', { volumes: [{ csi: { nodePublishSecretRef: pin } }] }],
      ['a variable', { initContainers: [{ env: [{ valueFrom: { secretKeyRef: pin } }] }] }],
      ['an environment', { ephemeralContainers: [{ envFrom: [{ secretRef: pin }] }] }],
      ['a pull', { imagePullSecrets: [pin] }],
      ["a claim's volume", { volumes: [{ persistentVolumeClaim: { claimName: 'claim' } }] }],
    ])('for %s stays with its pod, and is gone 30 s after it', async (_, spec) => {
      place('kubelet/persistentvolumeclaims.v1.core/shop/claim', { spec: { volumeName: 'disk' } });
      put('kubelet/persistentvolumes.v1.core/disk', { metadata: {}, spec: { csi: { nodeStageSecretRef: pin } } });
      place(OTHER, { spec });
      place(SECRET);
      await look(12, false);
      expect(copiesOf(SECRET)).toBe(2);
      keeper.noteRequest(
        { method: 'DELETE', headers: { 'user-agent': 'kubelet/v1' } },
        pathOf(OTHER),
        new URLSearchParams(),
      );
      delete cloud![pathOf(OTHER)];
      rmSync(join(root, OTHER));
      await look(6, false);
      expect(copiesOf(SECRET)).toBe(0);
    });

    test('goes though the hub has missed the deletion of its pod', async () => {
      mkdirSync(join(kubeletRoot, 'pods/other'));
      place(OTHER, { metadata: { name: 'other', namespace: 'shop', uid: 'other' }, spec: { imagePullSecrets: [pin] } });
      place(SECRET);
      await look(2, false);
      delete cloud![pathOf(OTHER)];
      rmSync(join(kubeletRoot, 'pods/other'), { recursive: true });
      await look(6, false);
      expect([copiesOf(OTHER), copiesOf(SECRET)]).toEqual([0, 0]);
    });

    test.each<[string, Json]>([
      ['has ended', { spec: { imagePullSecrets: [pin] }, status: { phase: 'Succeeded' } }],
      ['is in another namespace', { metadata: { namespace: 'bank' }, spec: { imagePullSecrets: [pin] } }],
      ['has that name for something else', { spec: { containers: [pin], volumes: [{ configMap: pin }] } }],
    ])('does not stay for a pod that %s', async (_, pod) => {
      place(OTHER, pod);
      place(SECRET);
      await look(6, false);
      expect(copiesOf(SECRET)).toBe(0);
    });

    test('that a pod has read by itself goes with the last pod of its account', async () => {
      const [own, kept] = ['app/secrets.v1.core/shop/pin', 'till/secrets.v1.core/shop/pin'];
      accounts.claim({ account: 'shop/app', priority: 0 } as Json, 'app');
      accounts.claim({ account: 'shop/default', priority: 0 } as Json, 'till');
      place(OTHER, { spec: { serviceAccountName: 'app' } });
      for (const key of [own, kept]) place(key);
      await look(12);
      expect(copiesOf(own)).toBe(2);
      place(OTHER, { spec: { serviceAccountName: 'app' }, status: { phase: 'Failed' } });
      await look(6, false);
      expect([copiesOf(own), copiesOf(kept), accounts.all()]).toEqual([0, 2, ['shop/default']]);
    });
  });

  test('the Node is told while the hub does not store what it fetches', async () => {
    const told = () =>
      asked
        .filter(({ method }) => method === 'PATCH')
        .map(({ body }) => Object.values(JSON.parse(body).metadata.annotations));
    cloud![pathOf(POD)] = till('9');
    [canHubWrite, time] = [false, time + 3_600_000];
    await look(8);
    canHubWrite = true;
    await look(4);
    expect(told()).toEqual([[`{"format":1,"message":"the hub does not store ${POD}"}`], [null]]);
  });

  test('the hub is made to look at a Node whose autonomy has changed', async () => {
    const { status } = keeper;
    const node = cloud![pathOf(NODE)];
    expect([status.hasNodeChanged(), status.hasNodeChanged()]).toEqual([false, false]);
    put(NODE, { ...node, metadata: { ...node.metadata, annotations: { 'node.beta.openyurt.io/autonomy': 'true' } } });
    asked = [];
    if (status.hasNodeChanged()) await status.keepCondition();
    expect(asked).toEqual([{ path: '/api/v1/nodes/edge', headers: { 'user-agent': 'kubelet/yurtctl-agent' } }]);
  });
});
