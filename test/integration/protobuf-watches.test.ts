import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { slimNode } from '../../src/cluster/nodes/nodes.js';
import { nodeEvents } from '../../src/cluster/nodes/packed.js';
import { reading } from '../../src/engine/connect.js';
import type { ProtobufEvents } from '../../src/kube/client.js';
import { slimJob } from '../../src/servant/observed.js';
import { jobEvents } from '../../src/servant/packed.js';
import type { Json } from '../support/control-plane/index.js';
import { FaultProxy } from '../support/fault-proxy/index.js';
import { Fleet, JOBS, SYSTEM } from '../support/fleet.js';
import { deleteWithPods } from '../support/versions.js';
import { waitFor } from '../support/wait.js';

const NODES = '/api/v1/nodes';
let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a', 'b']);
});
afterAll(() => fleet.stop());

/** The events since that version, up to the deletion of the object named. Bookmarks come by chance, and are left out. */
function replay(path: string, resourceVersion: string, last: string, unpack?: ProtobufEvents<Json>): Promise<Json[]> {
  const { signal } = new AbortController();
  const context = { kubeconfig: fleet.cp.kubeconfig, env: {}, homeDir: '/nonexistent', emit: () => {}, signal };
  return reading(context as never, async ({ reader }) => {
    const events: Json[] = [];
    for await (const event of reader.watch<Json>(path, { resourceVersion, timeoutSeconds: '30' }, signal, unpack)) {
      if (event.type !== 'BOOKMARK') events.push(event);
      if (event.type === 'DELETED' && event.object.metadata.name === last) break;
    }
    return events;
  });
}

async function inBothForms(path: string, since: string, last: string, unpack: ProtobufEvents<Json>, slim: Json) {
  const [json, packed] = await Promise.all([replay(path, since, last), replay(path, since, last, unpack)]);
  // The schemas have no such field, so this shows which form came.
  const hasTimes = (events: Json[]) => events.some(({ object }) => object.metadata.creationTimestamp);
  expect([hasTimes(json), hasTimes(packed)]).toEqual([true, false]);
  const told = ({ type, object }: Json) => ({ type, version: object.metadata.resourceVersion, ...slim(object) });
  expect(packed.map(told)).toEqual(json.map(told));
  return packed.map(told);
}

test('a watch in protobuf tells of each Node and Job what one in JSON does', async () => {
  const { api, sim } = fleet;
  const since = (await api.get(NODES)).metadata.resourceVersion;
  sim.onServant(({ node }) => (node === 'b' ? { exitCode: 42, message: 'reason=DiskFull' } : undefined));
  await fleet.attempt('convert', '--canary=0');
  const failed = await waitFor('its Job to fail', async () => {
    const job = await api.get(`${JOBS}/yurtctl-servant-convert-b`);
    return job.status.conditions?.some(({ type }: Json) => type === 'Failed') && job;
  });
  const owner = await api.post(`${SYSTEM}/configmaps`, { metadata: { name: 'owner' } });
  await api.post(JOBS, {
    metadata: {
      name: 'last',
      ownerReferences: [{ apiVersion: 'v1', kind: 'ConfigMap', name: 'owner', uid: owner.metadata.uid }],
    },
    spec: { completions: 0, template: { spec: failed.spec.template.spec } },
  });
  await waitFor('it to complete', async () => (await api.get(`${JOBS}/last`)).status.completionTime);
  await deleteWithPods(api, `${JOBS}/last`);
  await sim.setReady('a', false);
  await sim.removeNode('b');

  const containing = (...some: object[]) =>
    expect.arrayContaining(some.map((one) => expect.objectContaining(one as Json)));
  expect(await inBothForms(JOBS, since, 'last', jobEvents, slimJob)).toEqual(
    containing(
      { type: 'ADDED', node: 'a', action: 'convert', state: 'running', taskHash: expect.any(String) },
      { node: 'b', state: 'failed', failure: expect.any(String) },
      { name: 'last', state: 'complete', isInspection: true, deleting: true },
    ),
  );
  expect(await inBothForms(NODES, since, 'b', nodeEvents, slimNode)).toEqual(
    containing({ name: 'a', ready: false, offlineSince: expect.any(String) }, { type: 'DELETED', name: 'b' }),
  );
});

test('a rollout gets those two watches in protobuf', async () => {
  await fleet.sim.addNode({ name: 'c' });
  const proxy = await FaultProxy.start(fleet.cp);
  const inProtobuf = () =>
    proxy.requests
      .filter(({ isWatch, answerType }) => isWatch && answerType?.includes('protobuf'))
      .map(({ path }) => path);
  // Otherwise the run could end before its watches are answered.
  fleet.sim.onServant(async () => void (await waitFor('two such watches', () => inProtobuf().length >= 2)));
  await fleet.run('convert', '--edge-nodes=c', '--kubeconfig', proxy.kubeconfig).finally(() => proxy.stop());
  expect(new Set(inProtobuf())).toEqual(new Set([NODES, JOBS]));
});

test('a watch in protobuf from a version that the server has forgotten ends in an error', async () => {
  // Events are watched past the cache, so that compacting etcd is enough. An error is the same for every kind.
  const events = '/api/v1/events';
  const revision = (await fleet.api.get(events)).metadata.resourceVersion;
  const body = JSON.stringify({ revision });
  expect((await fetch(`${fleet.cp.etcd}/v3/kv/compaction`, { method: 'POST', body })).status).toBe(200);
  expect(await replay(events, '1', '')).toMatchObject([{ type: 'ERROR', object: { code: 410 } }]);
  expect(await replay(events, '1', '', nodeEvents)).toEqual([{ type: 'ERROR', object: {} }]);
});
