import { afterEach, beforeEach, describe, expect, test } from '@jest/globals';
import { complaintsIn, runRemedy } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { Fleet, MANAGER } from '../support/fleet.js';
import { editInventory, inventoryOf } from '../support/inventory.js';
import { readStoredCluster, restore } from '../support/stored-cluster.js';
import { succeeded, yurtctl } from '../support/yurtctl.js';

const HOOKS = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';
const MANAGER_HOOKS = `${HOOKS}/yurt-manager-mutating-webhook-configuration`;
const KEEPER = '/apis/apps/v1/namespaces/kube-system/deployments/yurtctl-readiness-keeper';
const NO_MACHINES = expect.stringMatching(/^warning: their records name no machine[^\n]*$/);
// It has no CoreDNS.
const NOT_YET_OFFLINE = {
  'offline-addresses': expect.stringMatching(/^failed: .* convert --keep-pod-ips$/),
  'offline-start': expect.stringMatching(/^warning: .* convert --offline-start$/),
};
const NOT_YET_CLOSED = {
  'security-certificates': expect.stringMatching(/^warning: .* convert --confine-nodes -l /),
  'security-placement': expect.stringMatching(/^warning: .* convert --confine-nodes -l /),
  'security-tunnel': expect.stringMatching(/^warning: .* convert --confine-nodes -l /),
  'security-hub-ports': expect.stringMatching(/^warning: .* convert --private-hub$/),
  'security-node-rights': expect.stringMatching(/^warning: .* convert --hub-namespace kube-public && /),
};
const WORKLOADS = [
  'yurt-manager',
  'yurt-tunnel-server',
  'yurt-tunnel-agent',
  'yurtctl-volume-guard',
  'yurtctl-evacuator',
];

describe('a cluster that 0.1.0 converted, with every add-on', () => {
  let fleet: Fleet;
  let unconverted: Record<string, Json>;

  const hookedResources = async (): Promise<string[]> =>
    (await fleet.api.get(HOOKS)).items
      .flatMap(({ webhooks }: Json) => webhooks.flatMap(({ rules }: Json) => rules[0].resources))
      .sort();
  const expectIdleConvert = async () => {
    const { result, writes } = await fleet.writesDuring(() => fleet.run('convert'));
    expect(result.states).toEqual({ cp: 'unchanged', a: 'unchanged', b: 'unchanged', c: 'unchanged' });
    expect(writes).toEqual([]);
  };
  const expectExactRevert = async () => {
    expect((await fleet.run('revert')).states).toEqual({ cp: 'reverted', a: 'reverted', b: 'reverted', c: 'reverted' });
    expect(fleet.takeServantNodes()).toEqual(['a', 'b', 'c']);
    expect(await fleet.snapshot()).toEqual(unconverted);
  };

  beforeEach(async () => {
    const stored = await readStoredCluster('converted-by-0.1.0');
    fleet = await Fleet.start(stored.nodes.map(({ before }) => before));
    // Real kubelets report these, and 0.1.0 did not record them.
    for (const { before } of stored.nodes) {
      const nodeInfo = { machineID: `id-${before.name}`, systemUUID: `uuid-${before.name}` };
      await fleet.api.patch(`/api/v1/nodes/${before.name}/status`, { status: { nodeInfo } });
    }
    unconverted = await fleet.snapshot();
    await restore(fleet, stored);
  });
  afterEach(() => fleet?.stop());

  test('is read, rerun with no change, and reverted', async () => {
    const listed = succeeded(await yurtctl(['--kubeconfig', fleet.cp.kubeconfig, 'get', 'nodes', '-o', 'json']));
    expect(JSON.parse(listed.stdout)).toMatchObject([
      { name: 'a', role: 'edge', pool: 'oslo', autonomy: 'forever', state: 'converted' },
      { name: 'b', role: 'edge', pool: 'oslo', autonomy: 'forever', state: 'converted' },
      { name: 'c', role: 'edge', pool: 'rome', autonomy: 'forever', state: 'converted' },
      { name: 'cp', role: 'cloud' },
    ]);
    expect((await fleet.run('status')).json).toMatchObject({
      release: 'v1.7.0',
      components: WORKLOADS.map((name) => ({ name })),
      pools: [
        { name: 'oslo', converted: 2 },
        { name: 'rome', converted: 1 },
      ],
      attention: [],
    });
    expect(complaintsIn(await fleet.attempt('check'))).toEqual({
      ...NOT_YET_OFFLINE,
      ...NOT_YET_CLOSED,
      conversions: NO_MACHINES,
      readiness: expect.stringMatching(/^failed: .* stays in its Services when its readiness probe fails/),
    });
    await expectIdleConvert();
    await expectExactRevert();
  });

  test('gets the offline features when asked, on each node, and is then reverted', async () => {
    await fleet.run('convert', '--keep-pod-ips', '--offline-start');
    expect(fleet.takeServantNodes()).toEqual(['a', 'b', 'c']);
    expect(complaintsIn(await fleet.run('check'))).toEqual(NOT_YET_CLOSED);
    await expectIdleConvert();
    await expectExactRevert();
  });

  test("is closed by check's commands, its certificates with no Job on any node, and is then reverted", async () => {
    const found = await fleet.attempt('check');
    await runRemedy(found, 'security-certificates');
    expect(fleet.takeServantNodes()).toEqual([]);
    for (const name of ['security-hub-ports', 'security-node-rights']) await runRemedy(found, name);
    expect(fleet.takeServantNodes()).toEqual(['a', 'a', 'b', 'b', 'c', 'c']);
    expect(complaintsIn(await fleet.attempt('check'))).toEqual(NOT_YET_OFFLINE);
    await expectIdleConvert();
    await expectExactRevert();
  });

  test('is repaired by the command that check prints, with no Job on any node, and then reverted', async () => {
    expect(await hookedResources()).toEqual(['endpoints', 'endpointslices', 'nodepools', 'persistentvolumes']);
    // No manager runs here. A real one saves the hooks like this, and restores them from it.
    const saved = JSON.stringify((await fleet.api.get(MANAGER_HOOKS)).webhooks);
    await fleet.api.patch(MANAGER_HOOKS, { metadata: { annotations: { 'yurt-manager-template': saved } } });
    // As after a trial of a hub flag, which must not spread with the repair.
    const { hubArgs } = (await inventoryOf(fleet)).settings;
    await editInventory(fleet, ({ settings }) => (settings.hubArgs = ['--trial']));

    await runRemedy(await fleet.attempt('check'), 'readiness');
    expect(fleet.takeServantNodes()).toEqual([]);
    await editInventory(fleet, ({ settings }) => (settings.hubArgs = hubArgs));
    expect(await hookedResources()).toEqual(['nodepools', 'persistentvolumes', 'pods/status']);
    expect((await fleet.api.get(KEEPER)).status.availableReplicas).toBe(1);
    expect(JSON.stringify(await fleet.api.get(MANAGER_HOOKS))).not.toContain('endpoint');
    expect((await fleet.api.get(MANAGER)).spec.template.spec.containers[0].args).toContain(
      '--disable-independent-webhooks=node,pod,endpoints,endpointslice',
    );
    const allowed = await fleet.run('check', '--allow=offline-addresses');
    expect(Object.keys(complaintsIn(allowed))).toEqual([
      'conversions',
      'offline-addresses',
      'offline-start',
      ...Object.keys(NOT_YET_CLOSED),
    ]);
    await expectIdleConvert();
    await expectExactRevert();
  });
});
