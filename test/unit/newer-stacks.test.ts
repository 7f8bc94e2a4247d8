import { describe, expect, test } from '@jest/globals';
import { readFileSync } from 'node:fs';
import { HubCache } from '../../src/agent/cache/files.js';
import { readContainerd } from '../../src/agent/daemons/containerd.js';
import { KubeProxyWatchdog } from '../../src/agent/daemons/kube-proxy.js';
import { NewerFields } from '../../src/agent/pods/newer-fields.js';
import { followPullSecrets } from '../../src/agent/pods/pull-records.js';
import { requireUsableCgroups } from '../../src/host/cgroups.js';
import { snapshotterOf } from '../../src/host/images/containerd.js';
import { AgentFront } from '../support/agent-front.js';
import type { Json } from '../support/control-plane/index.js';
import { scratchFolders } from '../support/scratch.js';

const folder = scratchFolders();
const outcome = (stdout: string, isOk = true) => ({ isOk, stdout, errorText: '' });

test('the hub is asked for JSON wherever it may not know the kind', async () => {
  const agent = await new AgentFront().start({ kubelet: folder(), state: folder(), memory: folder() });
  const headers = { 'user-agent': 'kubelet/v1.36', accept: 'application/vnd.kubernetes.protobuf, */*' };
  const paths = [
    '/apis/certificates.k8s.io/v1beta1/podcertificaterequests?watch=1',
    '/apis/coordination.k8s.io/v1/leasecandidates',
    '/apis/coordination.k8s.io/v1/namespaces/a/leases/b',
    '/api/v1/pods?watch=1',
  ];
  for (const path of paths) await agent.call(agent.ports.kubelet, { path, headers });
  agent.stop();
  expect(agent.passed.map((request) => request.headers.accept)).toEqual([
    ...['application/json, */*', 'application/json, */*'],
    ...[headers.accept, headers.accept],
  ]);
});

describe('fields that are newer than the hub', () => {
  const pod = (generation: number, spec: Json) => ({
    metadata: { namespace: 'a', name: 'b', uid: 'u', generation },
    spec,
  });
  const WHOLE = { group: { name: 'g' }, containers: [{ name: 'a' }, { name: 'b', env: 'real', rules: [1] }] };
  const CACHED = { containers: [{ name: 'a' }, { name: 'b', env: 'filtered' }] };

  function fields(kubeletVersion: string, state = folder()) {
    const reads: string[] = [];
    const live = { generation: 1 };
    const cache: Json = {
      pods: () => [pod(live.generation, CACHED)],
      node: () => ({ status: { nodeInfo: { kubeletVersion } } }),
    };
    const ask = async ({ path }: Json) => {
      reads.push(path);
      const body = Buffer.from(JSON.stringify(pod(live.generation, WHOLE)));
      return { status: 200, rawHeaders: [], body, isFromCloud: true };
    };
    return { keeper: new NewerFields(state, cache, ask), reads, live, state };
  }

  test("are back in the kubelet's list after a boot, and the hub's own edits stay", async () => {
    const { keeper, state } = fields('v1.35.1');
    await keeper.learn();
    const list = fields('v1.35.1', state).keeper.restoreIn(JSON.stringify({ items: [pod(1, CACHED)] }));
    expect(JSON.parse(list).items[0].spec).toEqual({
      group: { name: 'g' },
      containers: [{ name: 'a' }, { name: 'b', env: 'filtered', rules: [1] }],
    });
  });

  test.each([
    ['v1.35.1', 2],
    ['v1.34.3', 0],
  ])('under kubelet %s cost %d reads for two generations of a pod', async (version, count) => {
    const { keeper, reads, live } = fields(version);
    for (const generation of [1, 1, 2, 2]) {
      live.generation = generation;
      await keeper.learn();
    }
    expect(reads).toHaveLength(count);
  });
});

test("the kubelet's pull records follow a Secret that was made again, and no other", () => {
  const record = (uid: string) => ({
    imageRef: 'sha256:1',
    credentialMapping: {
      'example.com/a': {
        kubernetesSecrets: [
          { uid, namespace: 'shop', name: 'pull', credentialHash: 'h' },
          { uid: 'gone', namespace: 'other', name: 'pull', credentialHash: 'h' },
        ],
      },
    },
  });
  const kubelet = folder({ 'image_manager/pulled/sha256-1': JSON.stringify(record('old')) });
  const afterPod = (image: string, imageID: string) => {
    const pod = {
      metadata: { namespace: 'shop', name: 'p' },
      spec: { containers: [{ name: 'c', image }] },
      status: { containerStatuses: [{ name: 'c', image, imageID }] },
    };
    const cache = folder({
      'kubelet/secrets.v1.core/shop/pull': JSON.stringify({ metadata: { uid: 'new' } }),
      'kubelet/pods.v1.core/shop/p': JSON.stringify(pod),
    });
    followPullSecrets(kubelet, new HubCache(cache, 'node'));
    return JSON.parse(readFileSync(`${kubelet}/image_manager/pulled/sha256-1`, 'utf8'));
  };
  // The namespace may have been made again for someone else, whose pod has never been given the image.
  expect([afterPod('example.com/a:1', ''), afterPod('example.com/ab:1', 'id')]).toEqual([record('old'), record('old')]);
  expect(afterPod('example.com/a:1', 'id')).toEqual(record('new'));
});

test('a kube-proxy that has lost its nftables table is restarted once, and its successor is left alone', async () => {
  const killed: string[] = [];
  let pids = ['7'];
  const run = async (command: readonly string[]) => (killed.push(command.at(-1)!), outcome(''));
  const watch = new KubeProxyWatchdog({ run, log() {} }, () => pids);
  for (const tables of [[], ['ip kube-proxy'], [], [], ['ip kube-proxy']]) await watch.look(tables);
  pids = ['8'];
  await watch.look([]);
  expect(killed).toEqual(['7']);
});

test('a successor whose table is flushed before it was seen is restarted too, but not for ever', async () => {
  const killed: string[] = [];
  const run = async (command: readonly string[]) => (killed.push(command.at(-1)!), outcome(''));
  const watch = new KubeProxyWatchdog({ run, log() {} }, () => [String(7 + killed.length)]);
  for (const tables of [['ip kube-proxy'], ...Array(20).fill([])]) await watch.look(tables);
  expect(killed).toEqual(['7', '8', '9']);
});

test.each([
  ['2.0.5', { migrate: '/own', dump: '/default' }],
  ['1.6', { dump: '/own' }],
])("containerd %s gives the CNI's folder that its file names", async (_, folders: Json) => {
  const run = async (command: readonly string[]) => {
    if (command[0] === 'systemctl') return outcome('MainPID=1', command[1] === 'show');
    const found = folders[command.at(-1)!];
    return outcome(`state = '/run/c'\n  conf_dir = '${found}'`, found !== undefined);
  };
  expect(await readContainerd(run)).toMatchObject({ confDir: '/own' });
});

test('init and join refuse a kubelet from 1.35 on cgroup v1, unless told that it may run there', () => {
  expect(() => requireUsableCgroups('v1.35.0', { isV1: true, allowsV1: false })).toThrow(/cgroup v1/);
  for (const [version, isV1, allowsV1] of [
    ['v1.34.3', true, false],
    ['v1.35.0', false, false],
    ['v1.35.0', true, true],
  ] as const)
    expect(() => requireUsableCgroups(version, { isV1, allowsV1 })).not.toThrow();
});

test.each([
  ['2.0', { migrate: 'zfs', dump: 'overlayfs' }],
  ['1.6', { dump: 'zfs' }],
])("containerd %s's snapshotter is that of its version 2 file", async (_, printed: Json) => {
  const run = async ([, , verb]: string[]) => ({
    code: printed[verb] ? 0 : 3,
    stdout: `  snapshotter = '${printed[verb]}'`,
  });
  expect(await snapshotterOf({ run } as Json)).toBe('zfs');
});
