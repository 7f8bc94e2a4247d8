import { expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/index.js';
import { PATIENT, useFaultRig } from '../support/fault-proxy/rig.js';
import { RECORD } from '../support/fleet.js';
import { serveNodeMetrics } from '../support/metrics.js';
import { testOnNewLine } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { succeeded, yurtctl } from '../support/yurtctl.js';

const sized = (cpu: string, memory: string) => ({ allocatable: { cpu, memory, pods: '110' } });
const rig = useFaultRig([
  { name: 'cp', controlPlane: true },
  { name: 'a', labels: { site: 'berlin' }, status: sized('1', '3900Mi') },
  { name: 'b', labels: { site: 'berlin' }, status: sized('3500m', '8e9') },
  { name: 'c', labels: { site: 'oslo' }, status: sized('0.5', '1.5Gi') },
  { name: 'd', labels: { site: 'oslo' } },
]);

const run = async (...args: string[]) => succeeded(await yurtctl([...args, '--kubeconfig', rig.fleet.cp.kubeconfig]));
const json = async (...args: string[]) => JSON.parse((await run(...args, '-o=json')).stdout);
const setConditions = (name: string, conditions: Json[]) =>
  rig.fleet.api.patch(`/api/v1/nodes/${name}/status`, { status: { conditions } }, 'strategic');

test("get nodes works on a plain cluster, in Kubermatic's shape, for a caller who may read only Nodes", async () => {
  const { fleet } = rig;
  await setConditions('b', [
    { type: 'Autonomy', status: 'True' },
    { type: 'DiskPressure', status: 'True', reason: 'DiskFull', message: 'no room' },
    { type: 'MemoryPressure', status: 'True', reason: 'LowMemory', message: 'swapping' },
    { type: 'PIDPressure', status: 'False', reason: 'Fine' },
  ]);
  await fleet.cp.kubectl('create', 'clusterrole', 'nodes', '--verb=list', '--resource=nodes');
  await fleet.cp.kubectl('create', 'clusterrolebinding', 'nodes', '--clusterrole=nodes', '--user=viewer');
  const viewer = ['--kubeconfig', await fleet.cp.kubeconfigFor('viewer'), '-o=json'];
  const { stdout } = await waitFor('the binding', async () =>
    succeeded(await yurtctl(['get', 'node', 'b', ...viewer])),
  );
  const { metadata, status } = await fleet.api.get('/api/v1/nodes/b');
  expect(JSON.parse(stdout)).toMatchObject({
    ...{ id: 'b', name: 'b', creationTimestamp: metadata.creationTimestamp, role: null, state: 'plain' },
    spec: { versions: { kubelet: status.nodeInfo.kubeletVersion }, labels: metadata.labels },
    status: {
      ...{ capacity: { cpu: '8', memory: '16Gi' }, allocatable: { cpu: '3500m', memory: '8e9' } },
      ...{
        nodeInfo: { architecture: 'amd64' },
        errorReason: 'DiskFull & LowMemory',
        errorMessage: 'no room & swapping',
      },
    },
  });
  await setConditions(
    'b',
    ['Autonomy', 'DiskPressure', 'MemoryPressure'].map((type) => ({ type, $patch: 'delete' })),
  );
  expect([await json('get', 'nodes', '-l', 'site=nowhere'), (await json('status')).release]).toEqual([[], null]);
  expect((await fleet.attempt('get', 'nodes', 'cq')).json.error).toMatchObject({ code: 'UnknownNode' });
});

test('top nodes says so where there is no metrics API, and otherwise agrees with kubectl', async () => {
  const { stdout, stderr } = await run('top', 'nodes', '-o=json');
  expect([JSON.parse(stdout), stderr]).toEqual([[], expect.stringContaining('no metrics API')]);

  await serveNodeMetrics(rig.fleet, {
    a: { cpu: '290m', memory: '2048001Ki' },
    b: { cpu: '1234567891n', memory: '1.2G' },
    c: { cpu: '700000u', memory: '12e7' },
    cp: { cpu: '0', memory: '1048575' },
    gone: { cpu: '1', memory: '1Gi' },
  });
  const figures = (table: string) =>
    table
      .trim()
      .split('\n')
      .slice(1)
      .map((row) => row.replace(/[█░]/g, '').trim().split(/\s+/))
      .sort();
  const theirs = figures(await waitFor('kubectl to find the API', () => rig.fleet.cp.kubectl('top', 'nodes')));
  expect(figures((await run('top', 'nodes')).stdout)).toEqual(theirs.filter(([name]) => name !== 'gone'));

  const sorted = await json('top', 'nodes', '--sort-by=cpu');
  expect(sorted.map(({ name, cpuPercent }: Json) => `${name} ${cpuPercent}`)).toEqual([
    'c 140',
    'b 35',
    'a 28',
    'cp 0',
    'd null',
  ]);
  expect(sorted[1]).toEqual({
    ...{ name: 'b', cpuMillicores: 1235, cpuAllocatableMillicores: 3500, cpuPercent: 35 },
    ...{ memoryBytes: 1.2e9, memoryAllocatableBytes: 8e9, memoryPercent: 15 },
  });
});

testOnNewLine('status --watch follows a rollout, and no screen lets the cluster write to the terminal', async () => {
  const { fleet } = rig;
  const EVIL = '\x1b]0;owned\x07\x9b2J\u202e';
  const servants = rig.holdServants(['b'], ({ node }) =>
    node === 'c' ? { exitCode: 42, message: `reason=DiskFull\nmessage=${EVIL}\nhostUnchanged=yes` } : undefined,
  );
  await fleet.sim.setReady('d', false);
  await setConditions('d', [{ type: 'Ready', status: 'False', reason: EVIL, message: `${EVIL}\nforged` }]);
  await fleet.api.patch('/api/v1/nodes/d/status', { status: { nodeInfo: { osImage: EVIL, kubeletVersion: EVIL } } });
  const watch = rig.launchWith(fleet.cp.kubeconfig, 'status', '--watch');
  const converting = rig.launch('convert', '--pool-from-label=site', '--canary=0', '--max-failures=9', PATIENT);
  await servants.running(converting);
  for (const words of ['a: converted', 'c: failed']) await converting.says(words);

  const { result: during, writes } = await fleet.writesDuring(() => json('status'));
  expect(writes.filter(({ objectRef }) => objectRef?.name !== 'yurtctl-lock')).toEqual([]);
  expect(during).toMatchObject({
    release: 'v1.7.0',
    components: ['yurt-manager', 'yurtctl-approver'].map((name) => ({
      name,
      ready: 1,
      wanted: 1,
    })),
    pools: [
      { name: 'berlin', converted: 1, pending: 1, failed: 0, offline: 0 },
      { name: 'oslo', converted: 0, pending: 0, failed: 1, offline: 1 },
    ],
    run: { holder: expect.stringContaining(`pid ${converting.child.pid}`) },
    attention: [
      { name: 'c', state: 'failed', problem: { reason: 'DiskFull' } },
      { name: 'd', state: 'offline' },
    ],
  });
  servants.release();
  await converting.ended();
  await watch.until('the end of the run to show', () => /none in progress\n\n.*\nberlin +█{20} +2 /.test(watch.stdout));
  watch.child.kill('SIGINT');
  expect(await watch.ended()).toMatchObject({ code: 130, stderr: '' });
  expect((await json('get', 'nodes', '--in-pool=berlin')).map(({ name }: Json) => name)).toEqual(['a', 'b']);

  await fleet.api.patch('/api/v1/nodes/d', { metadata: { annotations: { [RECORD]: '{' } } });
  for (const line of [
    'status',
    'get nodes',
    'get nodes -o wide',
    'get nodes c',
    'get nodes d',
    'check',
    'get nodes -o json',
    'status -o yaml',
  ]) {
    const { stdout } = await yurtctl([...line.split(' '), '--kubeconfig', fleet.cp.kubeconfig]);
    expect([line, stdout.includes('owned'), stdout.match(/[^\n\P{Cc}]|^forged/mu)]).toEqual([line, true, null]);
  }
  await fleet.api.patch('/api/v1/nodes/d', { metadata: { annotations: { [RECORD]: null } } });
  await fleet.sim.setReady('d', true);
});
