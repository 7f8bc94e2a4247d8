import { afterEach, expect, test } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { deny, untilRefused } from '../support/fault-proxy/policies.js';
import { PATIENT, useFaultRig } from '../support/fault-proxy/rig.js';
import { SYSTEM } from '../support/fleet.js';
import { inventoryOf } from '../support/inventory.js';
import { MANAGER_NAME } from '../support/release-line.js';
import { deleteWithPods, testSince, warningsOf } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec, workload } from '../support/workloads.js';
import { succeeded } from '../support/yurtctl.js';

// No test waits this long, so a run that ends has not simply timed out.
const VERY_PATIENT = [PATIENT, '--wait-ready-timeout=1h'];
const IMAGE = 'example.test/app';

const rig = useFaultRig([{ name: 'cp', controlPlane: true }, 'a']);
afterEach(() => rig.fleet.reset());

const probe = (more: Json = {}) => barePod('probe', podSpec(IMAGE, more), 'kube-system');

async function addQuota(hard: Json, words: string): Promise<void> {
  await rig.createFor(`${SYSTEM}/resourcequotas`, { metadata: { name: 'quota' }, spec: { hard } });
  await untilRefused(rig, `${SYSTEM}/pods`, probe(), words);
}

test('a taint on the only cloud node is found before any write, and --toleration cures it for every component', async () => {
  const { fleet } = rig;
  await fleet.cp.kubectl('taint', 'node', 'cp', 'dedicated=infra:NoSchedule');
  try {
    const remedy = /cp has the taint dedicated=infra:NoSchedule.*Add --toleration dedicated=infra:NoSchedule/;
    expect(complaintsIn(await fleet.attempt('check', '--pre'))['cloud-nodes']).toMatch(remedy);
    const { result, writes } = await fleet.writesDuring(() => fleet.attempt('convert', '--wait-ready-timeout=5s'));
    expect([result.code, writes]).toEqual([2, []]);

    const ignoring = rig.launch('convert', '--ignore-preflight-errors=cloud-nodes', ...VERY_PATIENT);
    await ignoring.says(`Waiting for Deployment kube-system/${MANAGER_NAME}: Unschedulable`);
    expect((await ignoring.result()).json.error).toMatchObject({ hint: expect.stringContaining('--toleration') });
    expect(fleet.takeServantNodes()).toEqual([]);

    const { json } = await fleet.run('convert', '--toleration=dedicated=infra:NoSchedule', '-t', '--volume-guard');
    expect(warningsOf(json)).toEqual([]);
    expect((await fleet.writesDuring(() => fleet.run('convert'))).writes).toEqual([]);
  } finally {
    await fleet.cp.kubectl('taint', 'node', 'cp', 'dedicated-');
  }
});

testSince(22)('a cloud node that is full or cordoned is found, but is no fault once the components run', async () => {
  const { fleet } = rig;
  const hog = probe({ nodeName: 'cp' });
  hog.spec.containers[0].resources = { requests: { cpu: '7950m' } };
  await fleet.create(hog);
  expect(complaintsIn(await fleet.attempt('check', '--pre'))['cloud-nodes']).toMatch(/^failed: .*too little cpu/);
  await fleet.cp.kubectl('delete', 'pod', '-n', 'kube-system', 'probe');

  // Room for the manager and the approver, but not for a second manager or the tunnel server.
  hog.spec.containers[0].resources.requests.cpu = '7870m';
  await fleet.create(hog);
  expect(complaintsIn(await fleet.attempt('check', '--pre', '-t'))['cloud-nodes']).toMatch(
    /^failed: yurt-tunnel-server/,
  );
  await fleet.run('convert');
  const updated = await fleet.attempt('convert', '--dry-run', '--yurt-manager-image=example.test/other:v1.7.0');
  await fleet.cp.kubectl('delete', 'pod', '-n', 'kube-system', 'probe');
  expect(updated.json.error.message).toMatch(/yurt-manager .*too little cpu/);

  await fleet.cp.kubectl('cordon', 'cp');
  await waitFor('the taint', async () => (await fleet.api.get('/api/v1/nodes/cp')).spec.taints.length === 2);
  const [same, another] = [await fleet.attempt('convert'), await fleet.attempt('convert', '-t', '--dry-run')];
  await fleet.cp.kubectl('uncordon', 'cp');
  await waitFor('the taint to go', async () => (await fleet.api.get('/api/v1/nodes/cp')).spec.taints.length === 1);
  expect([same.code, another.json.error?.message]).toEqual([0, expect.stringMatching(/tunnel-server.*unschedulable/)]);
});

test('under a quota that demands requests, the servant states them as zero, and the plan stays the same', async () => {
  await addQuota({ 'requests.cpu': '4', 'requests.memory': '4Gi' }, 'must specify');
  const { json, stderr } = await rig.fleet.run('convert');
  expect([warningsOf(json), stderr]).toEqual([[], expect.not.stringContaining('changed meanwhile')]);
  const [{ pod }] = rig.fleet.sim.servantRuns as Json[];
  expect(pod.spec.containers[0].resources.requests).toEqual({ cpu: '0', memory: '0' });
});

test("where a LimitRange would refuse a zero, the servant takes that range's default", async () => {
  const limits = [{ type: 'Container', min: { cpu: '5m' }, max: { memory: '1Gi' } }];
  await rig.createFor(`${SYSTEM}/limitranges`, { metadata: { name: 'range' }, spec: { limits } });
  await waitFor('the range to apply', async () => {
    const { spec } = await rig.fleet.api.post(`${SYSTEM}/pods?dryRun=All`, probe());
    return spec.containers[0].resources.requests;
  });
  await rig.fleet.run('convert');
  const [{ pod }] = rig.fleet.sim.servantRuns as Json[];
  expect(pod.spec.containers[0].resources).toEqual({ requests: { cpu: '5m', memory: '0' }, limits: { memory: '1Gi' } });
});

test('a quota that refuses the manager is found by check, is quoted alike in each plan, and ends the wait', async () => {
  const { fleet } = rig;
  await addQuota({ 'limits.memory': '4Gi' }, 'must specify');
  expect(complaintsIn(await fleet.attempt('check', '--pre')).admission).toMatch(
    new RegExp(`^failed: the pod of ${MANAGER_NAME} would be refused: .*limits.memory[^\n]*$`),
  );
  expect((await fleet.run('convert', '--dry-run')).json).toEqual((await fleet.run('convert', '--dry-run')).json);
  const { json, stderr } = await rig.launch('convert', ...VERY_PATIENT).result();
  expect(json.error).toMatchObject({ code: 'ComponentNotReady', message: expect.stringContaining('limits.memory') });
  expect(stderr).toMatch(/Waiting for Deployment .*limits.memory/);
});

test("two plans are equal though they quote the refusal of the servant's pod", async () => {
  await addQuota({ pods: '0' }, 'exceeded quota');
  const [one, other] = [await rig.fleet.run('convert', '--dry-run'), await rig.fleet.run('convert', '--dry-run')];
  expect(one.json.warnings).toContainEqual(expect.stringContaining("servant's pod would be refused"));
  expect(one.json).toEqual(other.json);
});

async function denyPodsOf(app: string): Promise<void> {
  await deny(rig, 'pods', `object.metadata.?labels['app.kubernetes.io/name'].orValue('') == '${app}'`, 'not here');
  const labelled = probe();
  labelled.metadata.labels = { 'app.kubernetes.io/name': app };
  await untilRefused(rig, `${SYSTEM}/pods`, labelled, 'not here');
}

testSince(30)('an agent that cannot start ends its wait', async () => {
  await denyPodsOf('yurt-tunnel-agent');
  const result = await rig.launch('convert', '-t', ...VERY_PATIENT).result();
  expect(result.node('a')).toMatchObject({ reason: 'AgentNotReady', message: expect.stringContaining('not here') });
  expect(result.stderr).toMatch(/Waiting for DaemonSet .*on a, .*not here/);
  await rig.fleet.run('convert', '-t=false');
});

testSince(30)('an approver that cannot start ends the run before any node, and check names it', async () => {
  await denyPodsOf('yurtctl-approver');
  const { json } = await rig.launch('convert', ...VERY_PATIENT).result();
  expect([json.error, rig.fleet.takeServantNodes()]).toMatchObject([
    { code: 'ComponentNotReady', message: expect.stringMatching(/yurtctl-approver.*not here/) },
    [],
  ]);
  expect(complaintsIn(await rig.fleet.attempt('check')).components).toMatch(/^failed: .*yurtctl-approver/);
});

test('revert says what it waits for: a servant on a node that went dark, and an object with a finalizer', async () => {
  const { fleet } = rig;
  const role = `/apis/rbac.authorization.k8s.io/v1/clusterroles/${MANAGER_NAME}`;
  await fleet.run('convert');
  await fleet.api.patch(role, { metadata: { finalizers: ['example.test/hold'] } });
  const servants = rig.holdServants(['a']);
  const run = rig.launch('revert', ...VERY_PATIENT);
  try {
    await servants.running(run);
    await fleet.sim.setReady('a', false);
    await run.says('Waiting for the servant on a: the node is not Ready');
    await fleet.sim.setReady('a', true);
    servants.release();
    await run.says(`Waiting for ClusterRole ${MANAGER_NAME} to go: it has the finalizers example.test/hold`);
  } finally {
    await fleet.api.patch(role, { metadata: { finalizers: null } });
  }
  succeeded(await run.result());
});

testSince(22)('a disruption budget that can never allow an eviction is named, and ends the wait', async () => {
  const { fleet } = rig;
  await fleet.run('convert');
  await fleet.create(workload('Deployment', 'shop', podSpec(IMAGE)));
  const [pod] = await fleet.readyPods('shop', 1);
  // Start times have whole seconds, and revert restarts only what started before the second of its switch.
  await waitFor('the next second', () => Date.now() >= Date.parse(pod.status.startTime) + 1000);
  const spec = { minAvailable: 1, selector: { matchLabels: { app: 'shop' } } };
  const lift = await rig.createFor('/apis/policy/v1/namespaces/default/poddisruptionbudgets', {
    metadata: { name: 'all' },
    spec,
  });

  const result = await rig.launch('revert', '--restart-pods=all', ...VERY_PATIENT).result();
  expect(result.node('a').reason).toBe('PodsNotRestarted');
  expect(result.stderr).toMatch(/Waiting for the eviction of pods on a: default\/shop-\S+ .*budget all/);
  await lift();
  await deleteWithPods(fleet.api, '/apis/apps/v1/namespaces/default/deployments/shop');
});

testSince(30)('a registry from which the manager cannot start is not kept', async () => {
  await rig.fleet.run('convert');
  await deny(rig, 'pods', "object.spec.containers[0].image.startsWith('typo/')", 'no such registry');
  await untilRefused(rig, `${SYSTEM}/pods`, barePod('probe', podSpec('typo/x'), 'kube-system'), 'no such registry');
  const { json } = await rig.fleet.attempt('convert', '--image-registry=typo', '--wait-ready-timeout=2s');
  expect([json.error.code, (await inventoryOf(rig.fleet)).settings.imageRegistry]).toEqual([
    'ComponentNotReady',
    'openyurt',
  ]);
  expect((await rig.fleet.run('convert')).states.a).toBe('unchanged');
});
