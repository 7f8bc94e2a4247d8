import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readlinkSync } from 'node:fs';
import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import { startControlPlane, type ControlPlane } from '../support/control-plane/index.js';
import { simulateNodes, type Simulation, type Verdict } from '../support/simulation/index.js';
import { deleteWithPods } from '../support/versions.js';
import { waitFor } from '../support/wait.js';

const PODS = '/api/v1/namespaces/default/pods';
const containers = [{ name: 'main', image: 'example.invalid/app', env: [{ name: 'GREETING', value: 'hello' }] }];
const servantLabels = { 'app.kubernetes.io/name': 'yurtctl-servant', 'yurtctl.openyurt.io/action': 'convert' };

let cp: ControlPlane;
let nodes: Simulation;

beforeAll(async () => {
  cp = await startControlPlane();
  nodes = simulateNodes(cp);
  await nodes.addNode({ name: 'master', controlPlane: true });
  await nodes.addNode({ name: 'worker' });
});
afterEach(() => nodes.onServant(undefined));
afterAll(() => nodes?.stop().finally(() => cp.stop()));

const createServant = (name: string, nodeName = 'worker') =>
  cp.api.post(PODS, {
    metadata: { name, labels: servantLabels },
    spec: { nodeName, containers, restartPolicy: 'Never' },
  });

const statusIn = (phase: string, name: string) =>
  waitFor(`${name} to be ${phase}`, async () => {
    const { status } = await cp.api.get(`${PODS}/${name}`);
    return status.phase === phase && status.startTime !== undefined && status;
  });

test('a Deployment becomes available on the worker, and its pods go when it does', async () => {
  await cp.kubectl('create', 'deployment', 'web', '--image=example.invalid/app');
  await cp.kubectl('scale', 'deployment/web', '--replicas=2');
  await cp.kubectl('rollout', 'status', 'deployment/web', '--timeout=2m');
  expect(await cp.kubectl('get', 'pods', '-l', 'app=web', '-o', 'jsonpath={..nodeName}')).toBe('worker worker');
  await deleteWithPods(cp.api, '/apis/apps/v1/namespaces/default/deployments/web');
  expect((await cp.api.get(`${PODS}?labelSelector=app=web`)).items).toEqual([]);
});

test('a servant Job succeeds by default', async () => {
  const template = {
    metadata: { labels: servantLabels },
    spec: { nodeName: 'worker', containers, restartPolicy: 'Never' },
  };
  await cp.api.post('/apis/batch/v1/namespaces/default/jobs', { metadata: { name: 'job' }, spec: { template } });
  await cp.kubectl('wait', 'job/job', '--for=condition=Complete', '--timeout=2m');
  expect(nodes.servantRuns).toMatchObject([{ node: 'worker', action: 'convert', env: { GREETING: 'hello' } }]);
  const { containerStatuses } = await statusIn('Succeeded', nodes.servantRuns[0]!.pod.metadata.name);
  expect(containerStatuses[0].state.terminated.message).toMatch(/^outcome=converted\nswitchedAt=\d+\n$/);
});

test('a servant runs until its handler gives a verdict', async () => {
  let finish: (verdict: Verdict) => void;
  nodes.onServant(() => new Promise((resolve) => (finish = resolve)));
  await createServant('slow');
  await statusIn('Running', 'slow');
  finish!({ exitCode: 3, message: 'no disk' });
  expect((await statusIn('Failed', 'slow')).containerStatuses[0].state).toEqual({
    terminated: expect.objectContaining({ exitCode: 3, message: 'no disk' }),
  });
});

test('a servant can be kept waiting, or rejected', async () => {
  const waiting = { reason: 'ImagePullBackOff', message: 'no such image' };
  nodes.onServant(({ pod }) => (pod.metadata.name === 'stuck' ? { waiting } : { rejected: { reason: 'Evicted' } }));
  await Promise.all([createServant('stuck'), createServant('refused')]);
  expect((await statusIn('Pending', 'stuck')).containerStatuses[0].state).toEqual({ waiting });
  expect((await statusIn('Failed', 'refused')).reason).toBe('Evicted');
});

test('a node does nothing until it is Ready', async () => {
  await nodes.addNode({ name: 'away', ready: false });
  await createServant('held', 'away');
  await createServant('later');
  await statusIn('Succeeded', 'later');
  expect(nodes.servantRuns.map(({ node }) => node)).not.toContain('away');
  await nodes.setReady('away', true);
  await statusIn('Succeeded', 'held');
});

test('RBAC holds for other users, and the audit log shows it', async () => {
  const kubeconfig = await cp.kubeconfigFor('visitor', ['guests']);
  await expect(cp.kubectl(`--kubeconfig=${kubeconfig}`, 'get', 'nodes')).rejects.toThrow('forbidden');
  const events = (await cp.auditEvents()).filter(({ user, objectRef }) => user === 'visitor' && objectRef);
  expect(events).toMatchObject([{ verb: 'list', objectRef: { resource: 'nodes' }, code: 403 }]);
});

test.each(['SIGINT', 'SIGKILL'] as const)('nothing is left after %s to the process group', async (signal) => {
  const script = `import { openWorkspace } from '${new URL('../support/control-plane/workspace.ts', import.meta.url)}';
    const workspace = await openWorkspace();
    workspace.start('sleep', 'sleep', ['600']);
    process.stdout.write(workspace.dir);`;
  const owner = spawn(process.execPath, ['--import=tsx', '--input-type=module', '-e', script], { detached: true });
  const dir = String(await once(owner.stdout, 'data'));
  const pid = await waitFor('the program to start', () => readdirSync('/proc').find((entry) => cwdOf(entry) === dir));
  process.kill(-owner.pid!, signal);
  await waitFor('the folder to go', () => !existsSync(dir));
  expect(existsSync(`/proc/${pid}`)).toBe(false);
});

function cwdOf(pid: string): string | undefined {
  try {
    return readlinkSync(`/proc/${pid}/cwd`);
  } catch {
    return undefined;
  }
}
