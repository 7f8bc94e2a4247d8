import { afterAll, afterEach, beforeAll, describe, expect } from '@jest/globals';
import { kubernetesBinaries } from '../support/binaries/index.js';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/api.js';
import { Fleet, POOL } from '../support/fleet.js';
import { startRun } from '../support/following.js';
import { ReleasedApp, SHOP, versionOf } from '../support/released-app.js';
import { mustRun } from '../support/run.js';
import { closedWindow, NODES, ScheduledFleet } from '../support/scheduled.js';
import { isPrePull } from '../support/simulation/index.js';
import { podStatus } from '../support/simulation/pod-status.js';
import { testOnNewLine as test } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { podSpec, workload } from '../support/workloads.js';

const ROLLOUT = 'rollout ds/till -n shop';
const BUDGETS = '/apis/policy/v1/namespaces/shop/poddisruptionbudgets';
const CRASHES = { waiting: { reason: 'CrashLoopBackOff', message: 'planted' } };
const NO_IMAGE = { waiting: { reason: 'ImagePullBackOff', message: 'not found' } };

let site: ScheduledFleet;
let fleet: Fleet;
let app: ReleasedApp;

beforeAll(async () => {
  site = await ScheduledFleet.start();
  ({ fleet } = site);
  await site.convertAll();
});
afterEach(async () => {
  fleet.sim.onPod(undefined);
  await Promise.all(NODES.map((node) => fleet.sim.setReady(node, true)));
  await app.remove();
});
afterAll(() => fleet.stop());

async function deployAndRelease(options?: Parameters<typeof ReleasedApp.deploy>[2], pods = NODES.length) {
  app = await ReleasedApp.deploy(fleet, pods, options);
  await app.release(2);
}
const breakVersion = (version: string, where = NODES) =>
  fleet.sim.onPod((pod) =>
    !isPrePull(pod) && versionOf(pod) === version && where.includes(pod.spec.nodeName) ? CRASHES : undefined,
  );
const goesDarkAt = (isIt: (pod: Json) => boolean) =>
  fleet.sim.onPod((pod) => {
    if (!isIt(pod)) return undefined;
    fleet.sim.onPod(undefined);
    void fleet.sim.setReady(pod.spec.nodeName, false);
    return { waiting: { reason: 'ContainerCreating' } };
  });
async function kubectl(line: string): Promise<void> {
  const env = { PATH: `${(await kubernetesBinaries()).dir}:/usr/bin:/bin`, KUBECONFIG: fleet.cp.kubeconfig };
  await mustRun('sh', ['-c', line], { env });
}
const kubectlIn = (hint: string) => /`(kubectl [^`]+)`/.exec(hint)![1];

describe('a DaemonSet', () => {
  test('passes a dark site and a held one, with one pod of a site at a time, each after its pre-pull pod', async () => {
    await deployAndRelease();
    await Promise.all(['b1', 'b2'].map((node) => fleet.sim.setReady(node, false)));
    await site.run('hold --edge-nodes=c2 --reason=stocktaking');
    const started: string[] = [];
    fleet.sim.onPod((pod) => void started.push(`${pod.spec.nodeName}${isPrePull(pod) ? ' pull' : ''}`));

    const dry = await fleet.writesDuring(() => site.run(`${ROLLOUT} --dry-run --skip-unready --detailed-exitcode`));
    expect([dry.result.code, dry.writes, dry.result.node('a1').state]).toEqual([3, [], 'planned']);
    const run = await site.run(ROLLOUT);
    expect([run.code, run.node('b1').reason, run.node('c2').reason, await app.nodesAt(2)]).toEqual([
      1,
      'NotReady',
      'Held',
      ['a1', 'a2', 'c1'],
    ]);
    expect([started.slice(0, 2), started.filter((one) => one[0] === 'a')]).toEqual([
      ['a1 pull', 'a1'],
      ['a1 pull', 'a1', 'a2 pull', 'a2'],
    ]);
    const idle = await fleet.writesDuring(() => site.run(`${ROLLOUT} --skip-unready`));
    expect([idle.result.code, idle.writes, await app.prePullPods()]).toEqual([0, [], []]);

    const [status] = (await site.run('rollout status -n shop')).json.workloads;
    expect(status).toMatchObject({ name: 'till', revision: 2, pods: 6, updated: 3 });
    expect(
      status.sites
        .filter(({ state }: Json) => state === 'behind')
        .map((one: Json) => [one.nodes, one.images, !!one.offlineSince, one.waitsFor])
        .at(-1),
    ).toEqual([['c2'], ['till:1'], false, 'a hold']);
    expect(status.sites[0]).toMatchObject({ pool: 'b', revision: 1, ready: null, offlineSince: expect.any(String) });
    await site.run('unhold --edge-nodes=c2');
  });

  test('keeps to the recorded window, fetches ahead of it, and follows a dark site beside a convert', async () => {
    await deployAndRelease();
    await site.run(['convert', '--window', closedWindow()]);
    try {
      expect((await site.run(ROLLOUT)).node('a1').reason).toBe('OutsideWindow');
      const pulled = await site.run(`${ROLLOUT} --pre-pull=only`);
      expect([pulled.code, pulled.node('c2').state, await app.nodesAt(2), await app.prePullPods()]).toEqual([
        0,
        'pulled',
        [],
        [],
      ]);
      await fleet.sim.setReady('c1', false);
      const following = site.begin(`${ROLLOUT} --window=always --follow=1h --canary-wait=6s`);
      await following.says('Watching a1');
      const { requests } = await fleet.writesDuring(() => fleet.run('convert', '--window=off', '--skip-unready'));
      expect(requests.some(({ objectRef }) => objectRef?.name === 'yurtctl-lock')).toBe(true);
      await following.says('Waiting for 1 deferred node');
      await fleet.sim.setReady('c1', true);
      const { code, node } = await following.result();
      expect([code, node('a1').state, node('c1').state, await app.nodesAt(2)]).toEqual([
        0,
        'updated',
        'updated',
        NODES,
      ]);
    } finally {
      await site.run('convert --window=off');
    }
  });

  test('stops no pod for a missing image, and holds that against no version', async () => {
    await deployAndRelease();
    const uids = async () => (await app.pods()).map(({ metadata }) => metadata.uid);
    const before = await uids();
    fleet.sim.onPod((pod) => (versionOf(pod) === '2' ? NO_IMAGE : undefined));
    const { code, node } = await site.run(ROLLOUT);
    expect([code, node('a1').reason, node('c1').reason, await uids(), await app.prePullPods()]).toEqual([
      1,
      'ImagePullBackOff',
      'CanaryFailed',
      before,
      [],
    ]);
    const full = { rejected: { reason: 'Evicted', message: 'The node had condition: [DiskPressure].' } };
    fleet.sim.onPod((pod) => (pod.spec.nodeName === 'a1' ? full : undefined));
    expect([(await site.run(ROLLOUT)).node('a1').reason, await app.nodesAt(1)]).toEqual(['Evicted', ['a1']]);
  });

  test('takes a version that has begun to crash no further, and goes back to the one that most pods ran', async () => {
    await deployAndRelease();
    await kubectl('kubectl -n shop delete pod --field-selector=spec.nodeName=c2');
    await fleet.readyPods('till', NODES.length);
    await app.release(3);
    await site.run(`${ROLLOUT} --in-pool=a`);
    await Promise.all(['a1', 'a2'].map((node) => fleet.sim.halt(node)));
    const released = (await app.pods()).filter((one) => versionOf(one) === '3');
    for (const pod of released)
      await fleet.api.patch(`${SHOP}/pods/${pod.metadata.name}/status`, { status: podStatus(pod, CRASHES) });
    // The server tells the time in whole seconds.
    await waitFor('the pods to outlast the timeout', () =>
      released.every(({ metadata }) => Date.now() >= Date.parse(metadata.creationTimestamp) + 2000),
    );
    const { code, node } = await site.run(`${ROLLOUT} --skip-unready --wait-ready-timeout=1s`);
    expect([code, node('b1').reason, node('b1').hint, await app.nodesAt(3)]).toEqual([
      1,
      'VersionFailing',
      expect.stringContaining('--to-revision=1`'),
      ['a1', 'a2'],
    ]);
  });

  test("keeps to an earlier run's watch, and waits for no other site that goes dark in its swap", async () => {
    await deployAndRelease();
    const interrupted = site.begin(`${ROLLOUT} --canary-wait=4s`);
    await interrupted.says('Watching a1');
    await interrupted.kill();
    await fleet.api.delete(`${SHOP}/configmaps/yurtctl-lock-daemonset-till`);
    goesDarkAt((pod) => !isPrePull(pod) && pod.spec.nodeName === 'b1');
    const { code, stderr } = await site.run(`${ROLLOUT} --skip-unready --concurrency=1`);
    expect([code, stderr, await app.nodesAt(2), (await app.prePullPods()).length]).toEqual([
      0,
      expect.stringContaining('Watching a1 for 4s'),
      NODES,
      1,
    ]);
  });

  test('stops a bad version at its canary for good, and the way back that it names needs no window', async () => {
    await deployAndRelease();
    breakVersion('2');
    const first = await site.run(`${ROLLOUT} --wait-ready-timeout=3s`);
    const again = await site.run(`${ROLLOUT} --skip-unready --canary=0 --in-pool=b`);
    expect([first.node('a1').reason, again.code, again.node('b1').reason, await app.nodesAt(2)]).toEqual([
      'SuccessorNotReady',
      1,
      'Rejected',
      ['a1'],
    ]);
    expect((await site.run('rollout status ds/till -n shop')).json.workloads[0].problem.reason).toBe('Rejected');

    expect(kubectlIn(first.json.error.hint)).toContain(fleet.cp.kubeconfig);
    await kubectl(kubectlIn(first.json.error.hint));
    const back = await site.run([...ROLLOUT.split(' '), '--window', closedWindow()]);
    expect([back.code, await app.nodesAt(1)]).toEqual([0, NODES]);
    await app.release(2);
    expect((await site.run(ROLLOUT)).node('a1').reason).toBe('Rejected');
    fleet.sim.onPod(undefined);
    expect([(await site.run(`${ROLLOUT} --retry`)).code, await app.nodesAt(2)]).toEqual([0, NODES]);
  });

  test("leaves a site's last ready pod, when the other is of a version that has failed only there", async () => {
    await deployAndRelease();
    breakVersion('2', ['b1']);
    expect((await site.run(`${ROLLOUT} --wait-ready-timeout=3s --concurrency=1`)).node('c1').state).toBe('not-started');
    const retried = await site.run(`${ROLLOUT} --retry`);
    expect([retried.node('b2').reason, await app.nodesAt(1)]).toEqual(['LastReadyPod', ['b2']]);
  });

  test('judges the canary of a run that was killed, and takes no other while one is dark', async () => {
    await deployAndRelease();
    breakVersion('2');
    const killed = site.begin(ROLLOUT);
    await killed.says('CrashLoopBackOff');
    await killed.kill();
    await fleet.api.delete(`${SHOP}/configmaps/yurtctl-lock-daemonset-till`);
    await site.run(`${ROLLOUT} --wait-ready-timeout=2s --in-pool=b`);
    expect([(await site.run(ROLLOUT)).node('b1').reason, await app.nodesAt(2)]).toEqual(['Rejected', ['a1']]);

    await app.release(3);
    goesDarkAt((pod) => !isPrePull(pod));
    expect((await site.run(ROLLOUT)).node('a1').reason).toBe('OfflineInSwap');
    const blocked = await site.run(`${ROLLOUT} --skip-unready`);
    expect([blocked.code, blocked.node('b1').reason, await app.nodesAt(3)]).toEqual([1, 'CanarySilent', ['a1']]);
    expect([(await site.run(`${ROLLOUT} --skip-unready --retry`)).code, await app.nodesAt(3)]).toEqual([0, NODES]);
  });

  test('takes another canary for one that goes dark while it pulls, or is ill already', async () => {
    await deployAndRelease();
    goesDarkAt(isPrePull);
    const { code, node } = await site.run(`${ROLLOUT} --skip-unready --in-pool=a,b`);
    expect([code, node('a1').reason, await app.nodesAt(2)]).toEqual([0, 'NotReady', ['a2', 'b1', 'b2']]);

    await app.release(3);
    fleet.sim.onPod((pod) => (!isPrePull(pod) && pod.spec.nodeName === 'c1' ? CRASHES : undefined));
    await kubectl('kubectl -n shop delete pod --field-selector=spec.nodeName=c1');
    await waitFor('a new pod on c1', async () => (await app.nodesAt(3)).length === 1);
    await app.release(4);
    const ill = await site.run(`${ROLLOUT} --skip-unready --wait-ready-timeout=2s`);
    expect([ill.node('c1').reason, await app.nodesAt(4)]).toEqual(['StillNotReady', ['a2', 'b1', 'b2', 'c1']]);
  });

  test('stops when the spec changes under it, and leaves a pod that a budget or a taint protects', async () => {
    await deployAndRelease();
    const watching = site.begin(`${ROLLOUT} --canary-wait=3s`);
    await watching.says('Watching a1');
    await app.release(3);
    expect([(await watching.result()).node('b1').reason, await app.nodesAt(1)]).toEqual([
      'TemplateChanged',
      NODES.slice(1),
    ]);

    await fleet.api.post(BUDGETS, {
      metadata: { name: 'till' },
      spec: { minAvailable: 6, selector: { matchLabels: { app: 'till' } } },
    });
    await kubectl('kubectl taint node a1 repair:NoSchedule');
    const { node } = await site.run(`${ROLLOUT} --wait-ready-timeout=2s`);
    await Promise.all([fleet.api.delete(`${BUDGETS}/till`), kubectl('kubectl taint node a1 repair-')]);
    expect([node('a1').reason, node('a2').reason, await app.nodesAt(3)]).toEqual([
      'NoSuccessor',
      'DisruptionBudget',
      [],
    ]);
  });

  test('needs only the roles releaser and edit, under the strictest Pod Security and a LimitRange', async () => {
    const securityContext = { runAsNonRoot: true, seccompProfile: { type: 'RuntimeDefault' } };
    const [main] = podSpec('till:1').containers;
    const containers = [
      { ...main, securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: ['ALL'] } } },
    ];
    await deployAndRelease({ pod: { securityContext, containers } });
    await kubectl('kubectl label namespace shop pod-security.kubernetes.io/enforce=restricted');
    await fleet.api.post(`${SHOP}/limitranges`, {
      metadata: { name: 'least' },
      spec: { limits: [{ type: 'Container', min: { cpu: '5m' } }] },
    });
    try {
      for (const object of (await fleet.run('manifests', '--role=releaser')).json.items) await fleet.create(object);
      await kubectl('kubectl -n shop create rolebinding releasers --clusterrole=edit --group=yurtctl:releasers');
      const kubeconfig = await fleet.cp.kubeconfigFor('pipeline', ['yurtctl:releasers']);
      const { code, json } = await startRun(kubeconfig, ROLLOUT.split(' ')).result();
      expect([json.error, code, json.warnings, await app.nodesAt(2)]).toEqual([undefined, 0, [], NODES]);

      await fleet.api.patch(app.path, {
        spec: { template: { spec: { volumes: [{ name: 'host', hostPath: { path: '/' } }] } } },
      });
      const refused = await site.run(ROLLOUT);
      expect([refused.code, refused.json.error.code]).toEqual([2, 'PodsRefused']);
    } finally {
      await kubectl(
        'kubectl label namespace shop pod-security.kubernetes.io/enforce-; kubectl -n shop delete limitrange least',
      );
    }
  });

  test('that rolls by itself is refused, and check says where a dark site stalls it, both with a patch that works', async () => {
    app = await ReleasedApp.deploy(fleet, NODES.length, { spec: { updateStrategy: { type: 'RollingUpdate' } } });
    const errorText = async () => complaintsIn(await fleet.attempt('check')).rollouts;
    expect(await errorText()).toMatch(/^warning: an update of DaemonSet shop\/till would stall/);
    await fleet.sim.setReady('b1', false);
    await app.release(2);
    await waitFor('the stall', async () => /is stalled by nodes that are offline: b1/.test(await errorText()));
    const { code, json } = await site.run(ROLLOUT);
    expect([code, json.error.code, await errorText()]).toEqual([
      2,
      'NotOnDelete',
      expect.stringContaining(kubectlIn(json.error.hint)),
    ]);
    await kubectl(kubectlIn(json.error.hint));
    expect([await errorText(), (await site.run(`${ROLLOUT} --skip-unready`)).code]).toEqual([undefined, 0]);
    await kubectl('kubectl -n shop annotate ds till apps.openyurt.io/update-strategy=OTA');
    expect(await errorText()).toMatch(/which nothing here carries out.*--enable-app-manager/);
  });
});

test("a StatefulSet's pods go from the last to the first, and none while an earlier one is not ready", async () => {
  await deployAndRelease(
    { kind: 'StatefulSet', spec: { replicas: 2, serviceName: 'till' }, pod: { nodeSelector: { site: 'a' } } },
    2,
  );
  const started: string[] = [];
  fleet.sim.onPod((pod) => void started.push(isPrePull(pod) ? 'pull' : pod.metadata.name));
  const run = await site.run('rollout sts till -n shop');
  expect([run.code, started, run.warnings]).toEqual([
    0,
    ['pull', 'pull', 'till-1', 'pull', 'pull', 'till-0'],
    expect.stringContaining('no local volume or selector'),
  ]);

  await app.release(3);
  breakVersion('3');
  await kubectl('kubectl -n shop delete pod till-0');
  await waitFor('its successor', async () => (await app.nodesAt(3)).length === 1);
  expect((await site.run('rollout sts/till -n shop')).json.error.message).toContain('EarlierPodNotReady');
});

test("a StatefulSet's pod that no node takes shows in the status, and the way back replaces it", async () => {
  await deployAndRelease(
    { kind: 'StatefulSet', spec: { replicas: 2, serviceName: 'till', podManagementPolicy: 'Parallel' } },
    2,
  );
  const change = (spec: Json) => fleet.api.patch(app.path, { spec: { template: { spec } } });
  await change({ volumes: [{ name: 'data', persistentVolumeClaim: { claimName: 'missing' } }] });
  expect((await site.run('rollout sts/till -n shop')).json.error.message).toContain(
    'PersistentVolumeClaim shop/missing',
  );
  await change({ volumes: null, schedulerName: 'missing' });
  const { json } = await site.run('rollout sts/till -n shop --wait-ready-timeout=2s');
  expect((await site.run('rollout status -n shop')).json.workloads[0].sites[0]).toMatchObject({
    nodes: ['<none>'],
    state: 'rejected',
  });
  await kubectl(kubectlIn(json.error.hint));
  expect((await site.run('rollout sts/till -n shop')).code).toBe(0);
  expect((await fleet.readyPods('till', 2)).map(versionOf)).toEqual(['1', '1']);
});

test('revert leaves the pools and the labels that workloads need, and the YurtAppSets', async () => {
  await fleet.run('convert', '-e');
  app = await ReleasedApp.deploy(fleet, 2, { pod: { nodeSelector: { [POOL]: 'a' } } });
  const workloadTemplate = { deploymentTemplate: { spec: {} } };
  const appSet = await fleet.create({
    apiVersion: 'apps.openyurt.io/v1beta1',
    kind: 'YurtAppSet',
    metadata: { name: 'db', namespace: 'shop' },
    spec: { pools: ['b'], workload: { workloadTemplate } },
  });
  const made = workload('Deployment', 'db-b', podSpec('db:1'), 'shop');
  await fleet.create({
    ...made,
    metadata: { ...made.metadata, labels: { 'apps.openyurt.io/pool-name': 'b' } },
    spec: { ...made.spec, replicas: 0 },
  });
  const idle = workload('Deployment', 'idle', podSpec('db:1', { nodeSelector: { [POOL]: 'c' } }), 'shop');
  await fleet.create({ ...idle, spec: { ...idle.spec, replicas: 0 } });
  await fleet.run('revert', '--canary=0');
  const labels = await Promise.all(NODES.map(async (node) => (await fleet.metadataOf(node)).labels[POOL]));
  const pools = (await fleet.api.get('/apis/apps.openyurt.io/v1beta2/nodepools')).items.map(
    ({ metadata }: Json) => metadata.name,
  );
  expect([labels, pools, await app.nodesAt(1)]).toEqual([['a', 'a', 'b', 'b', 'c', 'c'], ['b'], ['a1', 'a2']]);
  expect((await fleet.api.get('/apis/apps.openyurt.io/v1beta1/namespaces/shop/yurtappsets/db')).metadata.uid).toBe(
    appSet.metadata.uid,
  );
  await site.convertAll('-e');
});
