import { describe, expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { hasDeadConnection } from '../../src/agent/daemons/tunnel.js';
import { OwnPods } from '../../src/agent/endpoints/own-pods.js';
import { hasRoom } from '../../src/agent/pods/disk-pressure.js';
import { HeldImages } from '../../src/agent/pods/images.js';
import { PodRestarter } from '../../src/agent/pods/restarter.js';
import { StuckPods } from '../../src/agent/pods/stuck.js';
import { Deadline } from '../../src/agent/proxy/deadline.js';
import { KubeletRequests } from '../../src/agent/proxy/kubelet.js';
import type { Json } from '../support/control-plane/index.js';
import { scratchFolders } from '../support/scratch.js';

const folder = scratchFolders();
const EVICTED = JSON.stringify({ status: { phase: 'Failed', reason: 'Evicted' } });
const UNPULLED = JSON.stringify({
  status: { containerStatuses: [{ name: 'c', state: { waiting: { reason: 'ErrImagePull' } } }] },
});
const pod = (
  { image = 'till', ran = 'docker.io/library/till@sha256:1', phase = 'Running', ...spec }: Json = {},
  metadata = {},
): Json => ({
  metadata,
  spec: { restartPolicy: 'Always', containers: [{ name: 'c', image, imagePullPolicy: 'Always' }], ...spec },
  status: { phase, containerStatuses: [{ name: 'c', image: 'sha256:2', imageID: ran }] },
});
const ok = (stdout = '') => ({ isOk: true, stdout, errorText: '' });

describe('a pod that the kubelet has given up offline', () => {
  test.each([
    ['evicted', EVICTED, pod(), true],
    ['that lacks the image that it ran', UNPULLED, pod(), true],
    ['that never had its image', UNPULLED, pod({ ran: '' }), false],
    ['that may not restart', EVICTED, pod({ restartPolicy: 'Never' }), false],
    ['whose eviction the cloud knows', EVICTED, pod({ phase: 'Failed' }), false],
    ['that the cloud is deleting', EVICTED, pod({}, { deletionTimestamp: 'now' }), false],
  ])('%s counts: %#', (_, report, cached, counts) => {
    const stuck = new StuckPods({ pod: () => cached, pods: () => [], node: () => undefined });
    stuck.notePodPatch('a/b', report);
    expect(stuck.names()).toEqual(counts ? ['a/b'] : []);
    stuck.noteOnline();
    expect(stuck.names()).toEqual([]);
  });

  test('starts again only without pressure, after its images, and ever less often', async () => {
    let [seconds, isRoomy] = [0, false];
    const done: string[] = [];
    const now = () => seconds * 1000;
    const stuck = new StuckPods({ pod: () => pod(), pods: () => [], node: () => undefined }, now);
    const remedies = { disksHaveRoom: async () => isRoomy, restoreImages: async () => void done.push('images') };
    const restarter = new PodRestarter(
      stuck,
      remedies,
      { run: async () => (done.push(`${seconds}`), ok()), log() {} },
      now,
    );
    for (; seconds <= 3000; seconds += 10) {
      isRoomy = seconds >= 50;
      const conditions = [
        { type: seconds < 100 ? 'MemoryPressure' : 'DiskPressure', status: seconds < 30 ? 'False' : 'True' },
      ];
      stuck.noteNodePatch(JSON.stringify({ status: { conditions } }));
      stuck.notePodPatch('a/b', EVICTED);
      await restarter.look();
    }
    expect(done.join(' ')).toBe([100, 160, 280, 520, 1000, 1900, 2800].map((at) => `images ${at}`).join(' '));
  });
});

test.each([
  ['', 17, 50, true],
  ['', 16, 50, false],
  ['', 50, 5, false],
  ['evictionHard:\n  nodefs.available: 100Mi\n  imagefs.available: "0%"', 1, 50, true],
  ['{"evictionHard":{"nodefs.available":"5%"},"evictionSoft":{"nodefs.available":"30Gi"}}', 32, 50, false],
  ['kubelet\0--eviction-hard=memory.available<90Gi,imagefs.available<40%\0', 43, 50, false],
  ['kubelet\0--eviction-hard=memory.available<90Gi,imagefs.available<40%\0', 45, 50, true],
])(
  'with the setup %j, a disk of 100 GiB with %i free and %i%% of its inodes has room: %s',
  (setup, bavail, ffree, expected) => {
    expect(hasRoom(setup, { bsize: 2 ** 30, blocks: 100, bavail, files: 100, ffree })).toBe(expected);
  },
);

test("an image is held for as long as a pod has it, and its name is put back by another agent's run", async () => {
  let present = { 'a:1': 'sha256:aa', 'a:2': 'sha256:aa', 'b:1': 'sha256:bb' } as Record<string, string>;
  const [labels, folders] = [[] as string[], { state: folder(), scratch: folder() }];
  const run = async ([, , , noun, verb, ...rest]: readonly string[]) => {
    if (verb === 'label') labels.push(rest.join(' '));
    const rows = Object.entries(present).map(([name, digest]) => `${name}  type ${digest} 1.0 MiB linux/amd64 -\n`);
    return ok(noun === 'images' ? `REF TYPE DIGEST\n${rows.join('')}` : 'é');
  };
  const images = new HeldImages({ run, log() {} }, folders);
  await images.hold(['a:1', 'a:2', 'b:1', 'never:1']);
  present = {};
  await images.hold(['a:1']);
  expect(labels.slice(2)).toEqual(['sha256:bb containerd.io/gc.root=yurtctl', 'sha256:bb containerd.io/gc.root=']);
  await new HeldImages({ run, log() {} }, folders).restore();
  expect(JSON.parse(readFileSync(`${folders.scratch}/index.json`, 'utf8')).manifests).toEqual([
    { mediaType: 'type', digest: 'sha256:aa', size: 2, annotations: { 'io.containerd.image.name': 'a:1' } },
  ]);
});

describe("the kubelet's", () => {
  const answer = (status: number, body: Json, isFromCloud = false) => ({
    status,
    isFromCloud,
    body: Buffer.from(JSON.stringify(body)),
  });
  function kubeletOf(ask: () => Promise<Json>, minor = 34) {
    const ownPods = new OwnPods(folder(), false, () => {});
    const links: Json = { forwarder: { ask }, ownPods, stuckPods: new StuckPods({} as Json), log() {} };
    const cached = () => JSON.stringify({ metadata: { uid: 'cached' } });
    const requests = new KubeletRequests(
      { ...links, cached },
      new Deadline({ shortestMs: 20, longestMs: 5000, whileOverdueMs: 1 }),
    );
    return async (method: string, path: string, body = '{}') => {
      const request: Json = { method, headers: { 'user-agent': `kubelet/v1.${minor}.3` } };
      const given = await requests.handlerOf(request, path, new URLSearchParams())?.(Buffer.from(body));
      return given && [given.status, JSON.parse(given.body.toString()), ownPods.report().pods];
    };
  }

  test.each([
    ['from the cache', false, 34, ['IfNotPresent', 'Always', 'Always']],
    ['from the cloud', true, 34, ['Always', 'Always', 'Always']],
    ['on 1.30, which would restart them', false, 30, undefined],
  ])('pods, listed %s, pull as they may', async (_, isFromCloud, minor, policies) => {
    const items = [pod(), pod({ ran: '' }), pod({ image: 'someone/else' })];
    const [, list] =
      (await kubeletOf(async () => answer(200, { items }, isFromCloud), minor)('GET', '/api/v1/pods')) ?? [];
    expect(list?.items.map(({ spec }: Json) => spec.containers[0].imagePullPolicy)).toEqual(policies);
  });

  test('reports are read while the hub hangs', async () => {
    const send = kubeletOf(() => new Promise(() => {}));
    const ready = JSON.stringify({ status: { conditions: [{ type: 'Ready', status: 'True' }] } });
    expect(await send('GET', '/api/v1/namespaces/a/pods/b')).toEqual([200, { metadata: { uid: 'cached' } }, {}]);
    expect(await send('PATCH', '/api/v1/namespaces/a/pods/b/status', ready)).toMatchObject([
      504,
      {},
      { cached: { isReady: true } },
    ]);
  });

  test('Node comes from the cache where the hub fails it, and the hub is not asked again at once', async () => {
    let asked = 0;
    const send = kubeletOf(async () => (asked++, answer(500, {})));
    const answers = [await send('GET', '/api/v1/nodes/n'), await send('GET', '/api/v1/nodes/n')];
    expect([answers, asked]).toEqual([Array(2).fill([200, { metadata: { uid: 'cached' } }, {}]), 1]);
  });

  test('requests get more time once a late answer has shown a slow link', async () => {
    const deadline = new Deadline({ shortestMs: 1, longestMs: 60_000, whileOverdueMs: 1 });
    const after = (ms: number) => new Promise((resolve) => setTimeout(resolve, ms, 'answer'));
    const first = after(100);
    expect(await deadline.race(first)).toBeUndefined();
    await first.then(() => after(1));
    expect(await deadline.race(after(100))).toBe('answer');
  });
});

test.each([
  ['10.0.0.9:31008', 'lastrcv:41000', true],
  ['10.0.0.9:31008', 'lastrcv:9000', false],
  ['10.0.0.9:31008', '', false],
  ['10.96.0.1:443', 'lastrcv:41000', false],
  ['10.0.0.2:10250', 'lastrcv:41000', false],
])("the tunnel agent's connection to %s with %s is dead: %s", (peer, silence, isDead) => {
  const row = (to: string, inode: number, details: string) =>
    `0      0      10.0.0.2:40000    ${to} ino:${inode} sk:1 <->\n\t cubic ${details}\n`;
  const listing = `Recv-Q Send-Q Local Peer\n${row('10.0.0.8:22', 6, 'lastrcv:99000')}${row(peer, 7, silence)}`;
  expect(hasDeadConnection(listing, ['socket:[7]'], '10.96.0.1:443')).toBe(isDead);
});
