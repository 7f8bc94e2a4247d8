import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { load } from 'js-yaml';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Json } from '../support/control-plane/index.js';
import { EDGE, Fleet, POOL, SYSTEM } from '../support/fleet.js';
import { ON_OLDER_TOO } from '../support/older.js';
import { IS_OLD_LINE } from '../support/release-line.js';
import { waitFor } from '../support/wait.js';
import { isPodReady } from '../support/workloads.js';

const CONTROL_PLANES = ['cp-1', 'cp-2'];
const STOCK = ['kube-controller-manager', '--controllers=*,bootstrapsigner'];
const OFF = '--controllers=-nodelifecycle';
const CLUSTER_INFO = '/api/v1/namespaces/kube-public/configmaps/cluster-info';
const MANAGERS = `${SYSTEM}/pods?labelSelector=app.kubernetes.io/name=yurt-controller-manager`;
const REFUSAL = { exitCode: 42, message: 'outcome=failed\nreason=ManifestNotFound\nhostUnchanged=yes\nmessage=none' };

(IS_OLD_LINE ? describe : describe.skip)(`OpenYurt v0.6.1 ${ON_OLDER_TOO}`, () => {
  let fleet: Fleet;
  /** For each switch: the action, the node, whether the node was on record, and whether the replacement ran. */
  let switches: unknown[][];
  let refusing: string | undefined;

  const inventory = async () =>
    JSON.parse((await fleet.api.get(`${SYSTEM}/configmaps/yurtctl-inventory`)).data['inventory.json']);

  /** As a kubelet does when the manifest changes. */
  async function informer(node: string, command: string[]) {
    const name = `kube-controller-manager-${node}`;
    if (await fleet.api.tryGet(`${SYSTEM}/pods/${name}`)) await fleet.api.delete(`${SYSTEM}/pods/${name}`);
    await waitFor('the old pod to go', async () => !(await fleet.api.tryGet(`${SYSTEM}/pods/${name}`)));
    await fleet.api.post(`${SYSTEM}/pods`, {
      metadata: { name, annotations: { 'kubernetes.io/config.mirror': 'x' } },
      spec: { nodeName: node, containers: [{ name: 'main', image: 'example.test/manager', command }] },
    });
  }

  function simulateHosts() {
    switches = [];
    refusing = undefined;
    fleet.sim.onServant(async ({ node, action }) => {
      if (!action.endsWith('-node-controller')) return undefined;
      const replacements = (await fleet.api.get(MANAGERS)).items;
      switches.push([
        action,
        node,
        (await inventory()).nodeControllerOff.includes(node),
        replacements.some(isPodReady),
      ]);
      if (node === refusing) return REFUSAL;
      await informer(node, action.startsWith('disable') ? STOCK.toSpliced(1, 0, OFF) : STOCK);
      return undefined;
    });
  }
  const switched = () => switches.splice(0).map(([action, node]) => `${String(action).split('-')[0]} ${node}`);

  beforeAll(async () => {
    fleet = await Fleet.start([...CONTROL_PLANES.map((name) => ({ name, controlPlane: true })), 'a']);
    for (const node of CONTROL_PLANES) await informer(node, STOCK);
    simulateHosts();
  });
  afterEach(async () => {
    refusing = undefined;
    await fleet.run('revert');
    fleet.takeServantNodes();
    simulateHosts();
  });
  afterAll(() => fleet.stop());

  test('the stock controller is off only while its replacement runs, and revert restores every object', async () => {
    const withoutMirrors = async () =>
      Object.entries(await fleet.snapshot()).filter(([key]) => !key.includes('/kube-controller-manager-'));
    const before = await withoutMirrors();
    const planned = await fleet.writesDuring(() => fleet.run('convert', '-t', '--dry-run'));
    expect(planned.writes).toEqual([]);

    const { json } = await fleet.run('convert', '-t');
    expect([json.release, json.warnings]).toEqual(['v0.6.1', []]);
    expect(json.objects).toEqual(planned.result.json.objects.map((object: Json) => ({ ...object, done: true })));
    expect(switches.splice(0)).toEqual(CONTROL_PLANES.map((node) => ['disable-node-controller', node, true, true]));
    const { labels, annotations } = await fleet.metadataOf('a');
    expect([labels[EDGE], labels[POOL]]).toEqual(['true', undefined]);
    expect(Object.keys(annotations).filter((key) => key.includes('autonomy'))).toEqual([
      'node.beta.openyurt.io/autonomy',
    ]);

    const { pod, env } = fleet.sim.servantRuns.at(-1)!;
    expect(pod.spec.containers[0].image).toBe('openyurt/yurthub:v0.6.1');
    expect([pod.spec.volumes.some(({ secret }: Json) => secret), env.BOOTSTRAP_AS_NODE]).toEqual([false, 'yes']);
    const mayApprove = async (account: string) => {
      const resourceAttributes = {
        verb: 'approve',
        group: 'certificates.k8s.io',
        resource: 'signers',
        name: 'kubernetes.io/legacy-unknown',
      };
      const spec = { user: `system:serviceaccount:kube-system:${account}`, resourceAttributes };
      return (await fleet.api.post('/apis/authorization.k8s.io/v1/subjectaccessreviews', { spec })).status.allowed;
    };
    expect([await mayApprove('yurtctl-approver'), await mayApprove('yurt-controller-manager')]).toEqual([true, false]);
    expect(env.HUB_ARGS).not.toMatch(/--node-ip|--nodepool-name|--namespace/);
    const { clusters } = load((await fleet.api.get(CLUSTER_INFO)).data.kubeconfig) as Json;
    expect(atob(clusters[0].cluster['certificate-authority-data'])).toBe(
      await readFile(join(fleet.cp.dir, 'ca.crt'), 'utf8'),
    );
    expect(await fleet.cp.kubectl('get', '--as=system:anonymous', '--raw', CLUSTER_INFO)).toContain('kubeconfig');

    expect((await fleet.writesDuring(() => fleet.run('convert'))).writes).toEqual([]);
    await fleet.run('revert');
    expect(switches).toEqual(CONTROL_PLANES.map((node) => ['enable-node-controller', node, true, true]));
    expect(await withoutMirrors()).toEqual(before);
  });

  test('a host that refuses stops the run before the next host and any edge node, and is not kept on record', async () => {
    refusing = 'cp-1';
    const { code, json, states } = await fleet.attempt('convert');
    expect([code, json.error.code, states.a]).toEqual([1, 'NodeControllerNotSwitched', 'not-started']);
    expect([switched(), (await inventory()).nodeControllerOff]).toEqual([['disable cp-1'], []]);
  });

  test('the replacement stays until every stock controller is back, also after the inventory was lost', async () => {
    await fleet.run('convert');
    await fleet.run('revert', '--edge-nodes=a');
    expect(switched()).toEqual(['disable cp-1', 'disable cp-2']);

    await fleet.api.delete(`${SYSTEM}/configmaps/yurtctl-inventory`);
    refusing = 'cp-2';
    expect((await fleet.attempt('revert')).json.error.message).toMatch(/not switched on on cp-2/);
    expect(switched()).toEqual(['enable cp-1', 'enable cp-2']);
    expect((await fleet.api.get(MANAGERS)).items.some(isPodReady)).toBe(true);
  });

  test("someone else's cluster-info and switched-off controller stay, and a controller that came back goes off again", async () => {
    await fleet.api.post(CLUSTER_INFO.replace('/cluster-info', ''), {
      metadata: { name: 'cluster-info' },
      data: { kubeconfig: 'theirs' },
    });
    const theirs = await fleet.api.get(CLUSTER_INFO);
    await informer('cp-2', ['kube-controller-manager', '--controllers=-nodelifecycle,*,bootstrapsigner']);
    await fleet.run('convert');
    await informer('cp-1', STOCK);
    await fleet.run('convert');
    await fleet.run('revert');
    expect(switched()).toEqual(['disable cp-1', 'disable cp-1', 'enable cp-1']);
    expect(await fleet.api.get(CLUSTER_INFO)).toEqual(theirs);
  });

  test.each([
    [['--node-pool=shops'], /has no NodePools/],
    [['--autonomy-duration=2h'], /cannot limit autonomy/],
    [['--openyurt-version=v1.7.0'], /\[version\] .*supports Kubernetes 1.22 to 1.34/],
  ])('convert %j is refused before any write', async (flags, expected) => {
    const { result, writes } = await fleet.writesDuring(() => fleet.attempt('convert', ...flags));
    expect([result.code, result.json.error.message, writes]).toEqual([2, expect.stringMatching(expected), []]);
  });
});
