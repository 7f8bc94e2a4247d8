import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/index.js';
import { EDGE, Fleet, RECORD, SYSTEM } from '../support/fleet.js';
import { ON_OLDER_TOO } from '../support/older.js';
import { deleteWithPods, testOnNewLine } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { barePod, isPodReady, podSpec, workload } from '../support/workloads.js';

const IMAGE = 'example.test/app';
const DEPLOYMENTS = '/apis/apps/v1/namespaces/default/deployments';

let fleet: Fleet;

/** Start times have whole seconds, so "before the switch" needs an earlier second. */
async function startedPod(app: string): Promise<Json> {
  const [pod] = await fleet.readyPods(app, 1);
  await waitFor('the next second', () => Date.now() >= Date.parse(pod.status.startTime) + 1000);
  return pod;
}
const uidOf = async (app: string) => (await startedPod(app)).metadata.uid;
const podsOf = async (app: string): Promise<Json[]> =>
  (await fleet.api.get(`/api/v1/pods?labelSelector=app=${app}`)).items;
const appsIn = (names: string[] = []) => names.map((name) => /\/([a-z]+)/.exec(name)![1]).sort();

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a']);
  await fleet.create(workload('DaemonSet', 'proxy', podSpec(IMAGE, { hostNetwork: true }), 'kube-system'));
  await fleet.create(workload('Deployment', 'shop', podSpec(IMAGE)));
  await fleet.create(barePod('loner', podSpec(IMAGE), 'kube-system'));
  await Promise.all(['proxy', 'shop', 'loner'].map(startedPod));
});
afterEach(async () => {
  await fleet.reset();
  await Promise.all(['proxy', 'shop'].map(startedPod));
});
afterAll(() => fleet.stop());

test(`convert restarts system pods only, and revert only those that started behind an open hub ${ON_OLDER_TOO}`, async () => {
  const [proxy, shop, loner] = await Promise.all(['proxy', 'shop', 'loner'].map(uidOf));
  const converted = (await fleet.run('convert', '--no-private-hub')).node('a');
  expect([appsIn(converted.restartPods), appsIn(converted.leftPods)]).toEqual([['proxy'], ['loner']]);
  expect(await uidOf('proxy')).not.toBe(proxy);

  await fleet.create(workload('Deployment', 'client', podSpec(IMAGE)));
  await fleet.create(workload('Deployment', 'tokenless', podSpec(IMAGE, { automountServiceAccountToken: false })));
  await fleet.create(barePod('ownerless', podSpec(IMAGE)));
  const [client, tokenless] = await Promise.all(['client', 'tokenless', 'ownerless'].map(uidOf));

  const planned = (await fleet.run('revert', '--dry-run')).node('a');
  expect([appsIn(planned.restartPods), appsIn(planned.leftPods)]).toEqual([['client', 'proxy'], ['ownerless']]);
  const reverted = await fleet.run('revert');
  expect(reverted.node('a')).toEqual({ ...planned, state: 'reverted' });
  expect(reverted.json.warnings).toEqual([expect.stringContaining('default/ownerless')]);
  expect(await uidOf('client')).not.toBe(client);
  expect(await Promise.all(['shop', 'loner', 'tokenless'].map(uidOf))).toEqual([shop, loner, tokenless]);
  await deleteWithPods(
    fleet.api,
    `${DEPLOYMENTS}/client`,
    `${DEPLOYMENTS}/tokenless`,
    '/api/v1/namespaces/default/pods/ownerless',
  );
});

testOnNewLine('behind a private hub, revert restarts no workload', async () => {
  await fleet.run('convert');
  await fleet.create(workload('Deployment', 'database', podSpec(IMAGE)));
  const [proxy, database] = await Promise.all(['proxy', 'database'].map(uidOf));
  const reverted = await fleet.run('revert');
  expect([appsIn(reverted.node('a').restartPods), reverted.node('a').leftPods]).toEqual([['proxy'], undefined]);
  expect([(await uidOf('proxy')) === proxy, await uidOf('database')]).toEqual([false, database]);
  await deleteWithPods(fleet.api, `${DEPLOYMENTS}/database`);
});

test.each([
  ['DaemonSet', 'daemonsets'],
  ['Deployment', 'deployments'],
] as const)("convert returns only when a %s's system pod is back, and fails if it stays away", async (kind, plural) => {
  const quota = `${SYSTEM}/resourcequotas/none`;
  const forbidPods = async () => {
    const scopeSelector = { matchExpressions: [{ scopeName: 'PriorityClass', operator: 'In', values: [CLASS] }] };
    await fleet.api.post(`${SYSTEM}/resourcequotas`, {
      metadata: { name: 'none' },
      spec: { hard: { pods: '0' }, scopeSelector },
    });
    await waitFor('the quota to count', async () => (await fleet.api.get(quota)).status.hard);
  };
  const CLASS = 'system-node-critical';
  await fleet.create(workload(kind, 'slow', podSpec(IMAGE, { priorityClassName: CLASS }), 'kube-system'));
  const first = await uidOf('slow');
  await forbidPods();
  const converting = fleet.run('convert');
  await waitFor('its eviction', async () => (await podsOf('slow')).length === 0);
  await fleet.api.delete(quota);
  await converting;
  expect((await podsOf('slow')).map((pod) => [pod.metadata.uid === first, isPodReady(pod)])).toEqual([[false, true]]);

  await fleet.reset();
  await startedPod('slow');
  await forbidPods();
  const { reason, message } = (await fleet.attempt('convert', '--wait-servant-job-timeout=8s')).node('a');
  expect([reason, message]).toEqual(['PodsNotBack', expect.stringMatching(/slow-\S+ has no ready successor/)]);

  // A rerun neither forgets that nor tries another node.
  await fleet.sim.addNode({ name: '0-next' });
  const rerun = await fleet.attempt('convert', '--wait-servant-job-timeout=2s');
  expect([rerun.node('a').reason, rerun.states['0-next']]).toEqual(['PodsNotBack', 'not-started']);
  await fleet.sim.removeNode('0-next');
  await fleet.api.delete(quota);
  expect((await fleet.run('convert')).states.a).toBe('converted');
  await deleteWithPods(fleet.api, `/apis/apps/v1/namespaces/kube-system/${plural}/slow`);
});

test('convert does not wait for the successor of a pod that a killed run listed, and never evicted', async () => {
  await fleet.run('convert');
  const { namespace, name, uid } = (await startedPod('proxy')).metadata;
  const awaited = { since: Date.now(), pods: [{ namespace, name, uid, owner: 'DaemonSet', ownerName: 'proxy' }] };
  const record = {
    ...JSON.parse((await fleet.metadataOf('a')).annotations[RECORD]),
    state: 'restarting-pods',
    awaited,
  };
  await fleet.api.patch('/api/v1/nodes/a', { metadata: { annotations: { [RECORD]: JSON.stringify(record) } } });
  expect((await fleet.run('convert', '--wait-servant-job-timeout=5s')).states.a).toBe('converted');
  expect([await uidOf('proxy'), (await fleet.run('convert')).states.a]).toEqual([uid, 'unchanged']);
});

test('convert does not wait for a DaemonSet that keeps off edge nodes', async () => {
  const matchExpressions = [{ key: EDGE, operator: 'DoesNotExist' }];
  const required = { nodeSelectorTerms: [{ matchExpressions }] };
  const affinity = { nodeAffinity: { requiredDuringSchedulingIgnoredDuringExecution: required } };
  await fleet.create(workload('DaemonSet', 'cloudy', podSpec(IMAGE, { affinity }), 'kube-system'));
  await startedPod('cloudy');
  expect((await fleet.run('convert')).node('a')).toMatchObject({
    state: 'converted',
    restartPods: expect.arrayContaining([expect.stringContaining('/cloudy-')]),
  });
  await deleteWithPods(fleet.api, '/apis/apps/v1/namespaces/kube-system/daemonsets/cloudy');
});

test('a pod that started behind a hub that was then rolled back is restarted', async () => {
  const shop = await uidOf('shop');
  fleet.sim.onServant(async () => {
    await fleet.create(workload('Deployment', 'unlucky', podSpec(IMAGE)));
    await startedPod('unlucky');
    return { exitCode: 42, message: 'outcome=rolled-back\nreason=NotConfirmed\nmessage=no heartbeat' };
  });
  expect(appsIn((await fleet.attempt('convert')).node('a').restartPods)).toEqual(['unlucky']);
  expect(await uidOf('shop')).toBe(shop);
  await deleteWithPods(fleet.api, `${DEPLOYMENTS}/unlucky`);
});

test('--restart-pods none restarts nothing, and a later `all` restarts what bypasses the hub, once', async () => {
  const before = await Promise.all(['proxy', 'shop'].map(uidOf));
  await fleet.run('convert', '--restart-pods=none');
  await fleet.run('convert');
  expect(await Promise.all(['proxy', 'shop'].map(uidOf))).toEqual(before);

  expect(appsIn((await fleet.run('convert', '--restart-pods=all')).node('a').restartPods)).toEqual(['proxy', 'shop']);
  await Promise.all(['proxy', 'shop'].map(startedPod));
  expect((await fleet.run('convert', '--restart-pods=all')).states.a).toBe('unchanged');
});

test('a disruption budget is honoured: revert says which pod is left, and a rerun finishes with no servant', async () => {
  await fleet.run('convert', '--restart-pods=all', '--no-private-hub');
  const shop = await uidOf('shop');
  await fleet.cp.kubectl('create', 'pdb', 'shop', '--selector=app=shop', '--min-available=1');

  const blocked = await fleet.attempt('revert', '--wait-servant-job-timeout=8s');
  expect([blocked.code, blocked.node('a').reason]).toEqual([1, 'PodsNotRestarted']);
  expect(await uidOf('shop')).toBe(shop);

  await fleet.cp.kubectl('delete', 'pdb', 'shop');
  fleet.takeServantNodes();
  expect(appsIn((await fleet.run('revert')).node('a').restartPods)).toEqual(['shop']);
  expect(fleet.takeServantNodes()).toEqual([]);
  expect((await fleet.metadataOf('a')).annotations[RECORD]).toBeUndefined();
});

test("revert restores the tolerations that the manager lengthened, and removes the manager's and hub's marks", async () => {
  await fleet.run('convert');
  const before = await startedPod('shop');
  const path = `/api/v1/namespaces/default/pods/${before.metadata.name}`;
  const saved = (kind: string) => [`apps.openyurt.io/original-${kind}-toleration-duration`, '300'];
  await fleet.api.patch(path, {
    metadata: { annotations: Object.fromEntries([saved('not-ready'), saved('unreachable')]) },
    spec: {
      tolerations: before.spec.tolerations.map((toleration: Json) => ({ ...toleration, tolerationSeconds: undefined })),
    },
  });
  await fleet.api.patch(
    '/api/v1/nodes/a/status',
    { status: { conditions: [{ type: 'Autonomy', status: 'True' }] } },
    'strategic',
  );

  await fleet.run('revert');
  const after = await fleet.api.get(path);
  expect([after.spec.tolerations, after.metadata.annotations]).toEqual([before.spec.tolerations, undefined]);
  const conditions = (await fleet.api.get('/api/v1/nodes/a')).status.conditions.map(({ type }: Json) => type);
  expect(conditions).toContain('Ready');
  expect(conditions).not.toContain('Autonomy');
});
