import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { untilEstablished } from '../support/control-plane/caches.js';
import type { Json } from '../support/control-plane/index.js';
import { EDGE, Fleet, MANAGER, RECORD, SYSTEM } from '../support/fleet.js';
import { testOnNewLine, warningsOf } from '../support/versions.js';
import { podSpec, workload } from '../support/workloads.js';
import { yurtctl } from '../support/yurtctl.js';

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([
    { name: 'cp', controlPlane: true },
    { name: 'shop-1', labels: { site: 'Not_A_Pool' } },
    'shop-2',
  ]);
});
afterAll(() => fleet.stop());

async function refusal(...args: string[]): Promise<string> {
  const { result, writes } = await fleet.writesDuring(() => fleet.attempt(...args));
  expect({ code: result.code, ok: result.json.ok, writes }).toEqual({ code: 2, ok: false, writes: [] });
  expect(result.stderr).not.toMatch(/^\s+at /m);
  const { code, message, hint } = result.json.error;
  return `${code}: ${message} ${hint}`;
}

test.each([
  [['convert', '-c', 'shop-3'], /UnknownNode: .*"shop-3" Did you mean shop-[12]\?/],
  [['revert', '--edge-nodes', 'shp-1'], /UnknownNode: .*Did you mean shop-1\?/],
  [['convert', '-c', 'shop-1', '--edge-nodes', 'shop-1'], /both --cloud-nodes and --edge-nodes/],
  [['convert', '--edge-nodes', 'cp'], /Control-plane nodes stay in the cloud/],
  [['convert', '-a', 'cp'], /Only edge nodes can be autonomous/],
  [['convert', '-l', 'site=nowhere'], /No node matches/],
  [['convert', '-l', 'a b'], /Usage: --selector "a b"/],
  [['convert', '--image-pull-secret', 'absent'], /\[image-pull-secret\] there is no Secret kube-system\/absent/],
  [['convert', '--context', 'rog'], /Kubeconfig: .*Did you mean rig\?/],
  [['markautonomous'], /no edge node/],
])('%j is refused before any write', async (args, expected) => {
  expect(await refusal(...args)).toMatch(expected);
});

testOnNewLine('a label that names no pool is refused before any write', async () => {
  expect(await refusal('convert', '--pool-from-label', 'site')).toMatch(/these nodes lack: shop-2/);
  expect(await refusal('convert', '--pool-from-label', 'site', '-l', 'site')).toMatch(
    /shop-1 would join pool "Not_A_Pool"/,
  );
});

test('missing permissions are named', async () => {
  const kubeconfig = await fleet.cp.kubeconfigFor('viewer');
  expect(await refusal('convert', '--kubeconfig', kubeconfig)).toMatch(
    /\[permissions\] .*may not list nodes.*cluster-admin/,
  );
});

test('a distribution that cannot be converted is refused by name, unless the check is ignored', async () => {
  await fleet.sim.addNode({ name: 'rancher', kubeletVersion: 'v1.31.2+k3s1' });
  expect(await refusal('convert')).toMatch(/\[distribution\] k3s nodes cannot be converted.*rancher/);
  const { json } = await fleet.run('convert', '--dry-run', '--ignore-preflight-errors=distribution');
  expect(warningsOf(json)).toEqual([expect.stringContaining('k3s')]);
  expect(warningsOf((await fleet.run('convert', '--dry-run', '-c', 'rancher')).json)).toEqual([]);
  await fleet.sim.removeNode('rancher');
});

test('NotReady and non-Linux nodes are left alone, and only the NotReady one fails the run', async () => {
  await fleet.sim.addNode({ name: 'offline', ready: false });
  await fleet.sim.addNode({ name: 'windows', operatingSystem: 'windows' });
  const first = await fleet.attempt('convert', '--canary=0');
  expect(first.code).toBe(1);
  expect(first.states).toMatchObject({ offline: 'skipped', windows: 'skipped', 'shop-1': 'converted' });
  expect(first.json.error.message).toBe('1 node was not converted: offline (NotReady)');
  expect((await fleet.run('convert', '--skip-unready')).node('windows').reason).toBe('NotLinux');
  for (const name of ['offline', 'windows']) {
    expect((await fleet.metadataOf(name)).annotations[RECORD]).toBeUndefined();
    await fleet.sim.removeNode(name);
  }
  expect(await refusal('convert', '-c', 'shop-1')).toMatch(/Revert them first/);
  await fleet.reset();
});

testOnNewLine("someone else's manager that would fight us is refused, with the Helm values that cure it", async () => {
  const spec = podSpec('example.test/yurt-manager');
  spec.containers[0].args = ['--controllers=-nodelifecycle,*'];
  await fleet.create(workload('Deployment', 'yurt-manager', spec, 'kube-system'));
  expect(await refusal('convert')).toMatch(
    /own node conversion.*node webhook.*-yurtnodeconversion.*disableIndependentWebhooks/,
  );
  await fleet.api.delete(MANAGER);
});

test('records of a newer format are refused, by revert too', async () => {
  await fleet.api.post(`${SYSTEM}/configmaps`, {
    metadata: { name: 'yurtctl-inventory' },
    data: { 'inventory.json': '{"format":99}' },
  });
  expect(await refusal('convert')).toMatch(/NewerFormat: .*format 99.*Upgrade yurtctl/);
  expect(await refusal('revert')).toMatch(/NewerFormat/);
  await fleet.api.delete(`${SYSTEM}/configmaps/yurtctl-inventory`);

  await fleet.api.patch('/api/v1/nodes/shop-1', { metadata: { annotations: { [RECORD]: '{"format":1,"role":' } } });
  expect(await refusal('revert')).toMatch(/DamagedRecord: .*node shop-1/);
  await fleet.api.patch('/api/v1/nodes/shop-1', { metadata: { annotations: { [RECORD]: null } } });
});

testOnNewLine('components applied from `manifests` are used as they are, and revert leaves them', async () => {
  const file = join(fleet.cp.dir, 'manifests.yaml');
  await writeFile(file, (await yurtctl(['manifests', '--confine-nodes', '--hub-namespace=kube-public'])).stdout);
  // The pool needs its CRD to be established, so it takes a second round, as it does under a GitOps tool.
  await fleet.cp.kubectl('apply', '--validate=true', '-f', file).catch(() => undefined);
  await untilEstablished(fleet.api, 'nodepools.apps.openyurt.io');
  await fleet.cp.kubectl('apply', '--validate=true', '-f', file);
  const { generation } = (await fleet.api.get(MANAGER)).metadata;

  const { json } = await fleet.run('convert', '--canary=0', '--cache-agents=till');
  expect(warningsOf(json)).toEqual([expect.stringContaining('add till to its cache_agents yourself')]);
  const written = json.objects.filter(({ action }: Json) => action !== 'keep');
  expect([...new Set(written.map(({ name }: Json) => name))]).toEqual([
    'yurtctl-site',
    expect.stringMatching(/^yurtctl-servant-/),
  ]);
  await fleet.reset();
  expect((await fleet.api.get(MANAGER)).metadata.generation).toBe(generation);
  await fleet.cp.kubectl('delete', '--ignore-not-found', '-f', file);
});

test('a one-node cluster is converted with a warning, and a cluster with no control-plane node needs --cloud-nodes', async () => {
  await fleet.sim.removeNode('cp');
  expect(await refusal('convert')).toMatch(/\[cloud-nodes\] .*--cloud-nodes/);

  await fleet.sim.removeNode('shop-1');
  await fleet.sim.removeNode('shop-2');
  await fleet.sim.addNode({ name: 'only', controlPlane: true });
  const { json } = await fleet.run('convert');
  expect(warningsOf(json)).toEqual([expect.stringContaining('no cloud node')]);
  expect((await fleet.metadataOf('only')).labels[EDGE]).toBe('true');
  await fleet.reset();
});
