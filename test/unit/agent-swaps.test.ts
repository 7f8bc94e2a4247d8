import { describe, expect, test } from '@jest/globals';
import { StandIns } from '../../src/agent/endpoints/stand-ins.js';
import { Swaps } from '../../src/agent/pods/swaps.js';
import type { Json } from '../support/control-plane/api.js';
import { scratchFolders } from '../support/scratch.js';

const folder = scratchFolders();
const ownerReferences = [{ kind: 'DaemonSet', uid: 'owner', controller: true }];
const podOf = (name: string, more: Json = {}): Json => ({
  metadata: { namespace: 'shop', name, uid: name, ownerReferences, ...more },
  spec: { terminationGracePeriodSeconds: 10 },
});

/** A host on which `rollout` has announced the swap of the pod `old`. A look takes 5 s. */
function hostInSwap(mayRestart = true) {
  const mark = JSON.stringify({ format: 1, name: 'old', uid: 'old', mayRestart, wasReady: true });
  const prePull = podOf('yurtctl-pre-pull-1', {
    ownerReferences: [],
    annotations: { 'yurtctl.openyurt.io/replaces': mark },
  });
  const cache = new Map([podOf('old'), prePull].map((pod) => [`shop/${pod.metadata.name}`, pod]));
  const [stateFolder, state] = [folder(), { isOnline: true, restarts: 0, ms: 0 }];
  const links = {
    pod: (key: string) => cache.get(key),
    pods: () => [...cache.values()],
    putPod: async (pod: Json) => void cache.set(`shop/${pod.metadata.name}`, pod),
    reachesApiServer: async () => state.isOnline,
    hasHeartbeat: () => state.isOnline,
    restartKubelet: async () => ++state.restarts > 0,
    onChange() {},
    log() {},
  };
  const start = (isBoot: boolean) => new Swaps({ stateFolder, isBoot }, links, () => state.ms);
  const host = {
    ...{ cache, state, swaps: start(false) },
    boot: () => void (host.swaps = start(true)),
    async wait(seconds: number) {
      for (const end = state.ms + seconds * 1000; state.ms < end; state.ms += 5000) await host.swaps.look();
    },
  };
  host.swaps.notePodPatch('shop/yurtctl-pre-pull-1', '{}');
  return host;
}

describe('a pod that is being replaced', () => {
  test('runs again offline once it has ended, through a power cut, and makes way when the uplink is back', async () => {
    const host = hostInSwap();
    host.cache.set('shop/old', podOf('old', { deletionTimestamp: 'now' }));
    host.state.isOnline = false;
    await host.wait(10);
    expect(host.state.restarts).toBe(0);
    await host.wait(10);
    host.boot();
    await host.wait(600);
    expect([host.state.restarts, host.cache.get('shop/old'), host.swaps.report()]).toEqual([
      1,
      podOf('old'),
      { old: 'old' },
    ]);

    let watched = '';
    const add = (text: string) => (watched += text);
    const response: Json = { writeHead: () => response, on: () => response, flushHeaders() {}, write: add, end: add };
    expect(host.swaps.answersWatch(response)).toBe(true);
    host.state.isOnline = true;
    await host.wait(40);
    const events = watched
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    expect(events).toMatchObject([
      { type: 'MODIFIED', object: { metadata: { deletionTimestamp: expect.any(String) } } },
      { object: { code: 410 } },
    ]);
    host.cache.delete('shop/yurtctl-pre-pull-1');
    await host.wait(5);
    expect([host.swaps.answersWatch(response), host.swaps.report()]).toEqual([false, {}]);
  });

  test.each([
    ['online', true, { isOnline: true }, ''],
    ['where its successor could run on another node', false, { isOnline: false }, ''],
    ['beside its successor, which takes its place', true, { isOnline: false }, 'new'],
  ])('is not started again %s', async (_, mayRestart, link, successor) => {
    const host = hostInSwap(mayRestart);
    host.cache.delete('shop/old');
    if (successor) host.cache.set('shop/new', podOf('new'));
    Object.assign(host.state, link);
    await host.wait(60);
    expect([host.state.restarts, host.cache.has('shop/old'), host.swaps.report()]).toEqual([
      0,
      false,
      { old: successor },
    ]);
  });
});

test("a stand-in gets only the place in a Service that the replaced pod had, and only by its own node's word", () => {
  const stateFolder = folder();
  const slice = (endpoints: Json[]): Json => ({
    metadata: { name: 'a', namespace: 'shop' },
    addressType: 'IPv4',
    endpoints,
  });
  const site = (swaps: Json): Json => ({
    nodes: new Map(['self', 'peer'].map((node) => [node, { pods: {}, swaps: swaps[node] }])),
  });
  const served = (endpoints: Json[], swaps: Json) =>
    new StandIns(stateFolder)
      .addTo('shop/a', [slice(endpoints)], site(swaps))
      .flatMap((one) => one.endpoints!.map(({ targetRef }) => targetRef!.uid));
  expect(
    served([{ nodeName: 'self', addresses: ['10.0.0.1'], targetRef: { uid: 'old' } }], { self: { old: '' } }),
  ).toEqual(['old']);
  expect(served([], { self: { old: 'new', stranger: 'other' }, peer: { old: 'forged' } })).toEqual(['new']);
  expect([served([], { peer: { old: 'forged' } }), served([], { self: { old: 'new' } })]).toEqual([[], []]);
});
