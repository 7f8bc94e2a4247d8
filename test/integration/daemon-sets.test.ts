import { afterAll, afterEach, beforeAll, expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/index.js';
import { Fleet, SYSTEM } from '../support/fleet.js';
import { waitFor } from '../support/wait.js';
import { isPodReady } from '../support/workloads.js';

const DAEMON_SETS = '/apis/apps/v1/namespaces/kube-system/daemonsets';
const BOTH = ['-t', '--termination-notice=/run/ups/low'];
const DARK = ['a', 'b'];

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, ...DARK, 'c']);
});
afterEach(async () => {
  for (const name of DARK) await fleet.sim.setReady(name, true);
  await fleet.reset();
});
afterAll(() => fleet.stop());

const podsOn = async (node: string, app: string): Promise<Json[]> =>
  (
    await fleet.api.get(
      `${SYSTEM}/pods?labelSelector=app.kubernetes.io/name=${app}&fieldSelector=spec.nodeName=${node}`,
    )
  ).items;

async function convertAndGoDark(): Promise<void> {
  await fleet.run('convert', '--canary=0', ...BOTH);
  for (const name of DARK) {
    await fleet.sim.setReady(name, false);
    // The node controller does this only to a node that falls silent, which a simulated one never does.
    for (const { metadata } of (await fleet.api.get(`${SYSTEM}/pods?fieldSelector=spec.nodeName=${name}`)).items) {
      const status = { conditions: [{ type: 'Ready', status: 'False' }] };
      await fleet.api.patch(`${SYSTEM}/pods/${metadata.name}/status`, { status }, 'strategic');
    }
  }
  await waitFor('the DaemonSets to miss the dark nodes', async () =>
    (await fleet.api.get(DAEMON_SETS)).items.every(({ status }: Json) => status.numberUnavailable === DARK.length),
  );
}

test('with most nodes offline, a rerun is idle', async () => {
  await convertAndGoDark();
  expect((await fleet.writesDuring(() => fleet.run('convert', '--skip-unready'))).writes).toEqual([]);
});

test.each([
  {
    app: 'yurt-tunnel-agent',
    flag: '--yurt-tunnel-server-address=tunnel.test:1',
    arg: '--tunnelserver-addr=tunnel.test:1',
  },
  { app: 'yurtctl-evacuator', flag: '--evacuate-arg=--within=5m', arg: '--within=5m' },
])(
  'with most nodes offline, a changed argument of $app has reached the others when convert ends',
  async ({ app, flag, arg }) => {
    await convertAndGoDark();
    await fleet.run('convert', '--skip-unready', flag, '--wait-ready-timeout=60s');
    const ready = (await podsOn('c', app)).filter(isPodReady);
    expect(ready.map(({ spec }) => spec.containers[0].args)).toEqual([expect.arrayContaining([arg])]);
  },
);

test('a pod with the old arguments does not pass for rolled out, nor make a rerun idle', async () => {
  await fleet.run('convert', '--canary=0', ...BOTH);
  const [old] = await podsOn('c', 'yurtctl-evacuator');
  expect(old.spec.priorityClassName).toBe('system-node-critical');
  const selector = { matchLabels: { 'app.kubernetes.io/name': 'yurtctl-evacuator' } };
  const metadata = { name: 'keep', namespace: 'kube-system' };
  await fleet.create({
    apiVersion: 'policy/v1',
    kind: 'PodDisruptionBudget',
    metadata,
    spec: { selector, minAvailable: 3 },
  });
  for (const flags of [['--evacuate-arg=--within=5m'], []]) {
    const result = await fleet.attempt('convert', ...flags, '--wait-servant-job-timeout=2s');
    expect([result.code, result.node('a').reason, result.node('c').reason]).toEqual([
      1,
      'AgentNotReady',
      'CanaryFailed',
    ]);
  }
  await fleet.cp.kubectl('-n', 'kube-system', 'delete', 'pdb', 'keep');
  expect((await fleet.run('convert')).node('c').restartPods).toEqual([`kube-system/${old.metadata.name}`]);
});

test('an add-on is removed though nodes that run it are offline', async () => {
  await convertAndGoDark();
  await fleet.run('convert', '--skip-unready', '-t=false', '--termination-notice=', '--wait-ready-timeout=60s');
  expect((await fleet.api.get(DAEMON_SETS)).items).toEqual([]);
  expect(await podsOn('c', 'yurt-tunnel-agent')).toEqual([]);
});

test('a DaemonSet is awaited only on the nodes that it selects, and whose taints it tolerates', async () => {
  await fleet.run('convert', '--canary=0', '-t');
  await fleet.cp.kubectl('label', 'node', 'b', 'c', 'tunnel=yes');
  await fleet.cp.kubectl('taint', 'node', 'b', 'apart:NoSchedule');
  try {
    const spec = { nodeSelector: { tunnel: 'yes' }, tolerations: null };
    await fleet.api.patch(`${DAEMON_SETS}/yurt-tunnel-agent`, { spec: { template: { spec } } });
    const { states } = await fleet.run('convert', '--autonomy-duration=1h', '--wait-ready-timeout=60s');
    expect(states).toMatchObject({ a: 'converted', b: 'converted', c: 'converted' });
    const [pod] = await podsOn('c', 'yurt-tunnel-agent');
    expect([pod.spec.nodeSelector.tunnel, isPodReady(pod)]).toEqual(['yes', true]);
  } finally {
    await fleet.cp.kubectl('taint', 'node', 'b', 'apart-');
  }
});
