import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { once } from 'node:events';
import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { complaintsIn } from '../support/checks.js';
import { Aws, AWS_PATH, Azure, AZURE_PATH, azureEvent, useLoopbackServers } from '../support/cloud-metadata.js';
import type { Json } from '../support/control-plane/index.js';
import { createAuthority } from '../support/control-plane/pki.js';
import type { ProxiedRequest } from '../support/fault-proxy/index.js';
import { useFaultRig } from '../support/fault-proxy/rig.js';
import { SYSTEM } from '../support/fleet.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec, workload } from '../support/workloads.js';
import { succeeded } from '../support/yurtctl.js';

const THEIRS = { key: 'example.test/theirs', effect: 'PreferNoSchedule' };
const OURS = { key: 'yurtctl.openyurt.io/evacuating', effect: 'NoSchedule' };
const rig = useFaultRig([
  { name: 'cp', controlPlane: true },
  { name: 'a', taints: [THEIRS] },
]);

const serve = useLoopbackServers();

const nodeA = () => rig.fleet.api.get('/api/v1/nodes/a');
const marksOf = ({ spec, metadata }: Json) => [spec.taints, metadata.annotations];
const statesOf = ({ json }: Json) =>
  Object.fromEntries(json.pods.map(({ name, state }: Json) => [/\/([a-z]+)/.exec(name)![1], state]));

async function place(name: string, namespace = 'default'): Promise<void> {
  await rig.fleet.create(
    barePod(name, podSpec('example.test/app', { nodeName: 'a', terminationGracePeriodSeconds: 600 }), namespace),
  );
  await rig.fleet.readyPods(name, 1);
}

let answer: [number, string] = [200, 'FALSE'];
let asked = 0;
const notices = createServer(({ headers }, response) => {
  asked++;
  response.writeHead(headers['x-flavor'] === 'ups' ? answer[0] : 403).end(answer[1]);
});
beforeAll(() => once(notices.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => void notices.close());

test('ordinary pods go before system pods and within the time; budgets hold until --force; --undo clears our mark alone', async () => {
  const { fleet, proxy } = rig;
  await fleet.create(workload('DaemonSet', 'daemon', podSpec('example.test/app')));
  await Promise.all([fleet.readyPods('daemon', 1), place('till'), place('spared'), place('dns', 'kube-system')]);
  const before = marksOf(await nodeA());
  const command = ['evacuate', 'a', '--exclude-pods=default/spared'];
  const planned = await fleet.writesDuring(() => fleet.run(...command, '--dry-run'));
  expect([statesOf(planned.result), planned.writes]).toEqual([
    { daemon: 'kept', spared: 'kept', till: 'planned', dns: 'planned' },
    [],
  ]);

  expect(statesOf(succeeded(await rig.launch(...command).result()))).toEqual({
    daemon: 'kept',
    spared: 'kept',
    till: 'evicted',
    dns: 'evicted',
  });
  const [first, second] = proxy.requests.filter(({ path }) => path.endsWith('/eviction')).map(({ body }) => body);
  expect([first.metadata.name, second.metadata.name]).toEqual(['till', 'dns']);
  expect([first.deleteOptions.gracePeriodSeconds < 90, second.deleteOptions.gracePeriodSeconds < 120]).toEqual([
    true,
    true,
  ]);
  expect((await nodeA()).spec.taints).toEqual([THEIRS, OURS]);
  expect(await fleet.cp.kubectl('describe', 'node', 'a')).toContain('ImpendingNodeTermination');

  await fleet.cp.kubectl('create', 'pdb', 'spared', '--selector=app=spared', '--min-available=1');
  const blocked = await fleet.attempt('evacuate', 'a', '--within=4s');
  expect([blocked.code, blocked.json.pods]).toEqual([
    1,
    expect.arrayContaining([
      { name: 'default/spared', state: 'left', reason: expect.stringContaining('disruption budget') },
    ]),
  ]);
  expect(
    statesOf(await fleet.run('evacuate', 'a', '--within=1m', '--system-pod-grace-period=56s', '--force')).spared,
  ).toBe('deleted');

  await fleet.run('evacuate', 'a', `--taint=${THEIRS.key}::${THEIRS.effect}`);
  expect((await fleet.run('evacuate', 'a', '--annotation=example.test/stopping')).stderr).toContain(
    'does not keep new pods off',
  );
  expect((await nodeA()).metadata.annotations['example.test/stopping']).toBe('true');
  expect((await fleet.run('evacuate', 'a', '--undo')).json.marks).toHaveLength(2);
  expect(marksOf(await nodeA())).toEqual(before);
});

test("a URL's notice evacuates; its end clears the watcher's mark, at a start too, but not an operator's; an error does neither", async () => {
  const { fleet } = rig;
  await writeFile(join(fleet.cp.dir, 'header'), 'X-Flavor: ups\n');
  const url = `http://127.0.0.1:${(notices.address() as AddressInfo).port}/notice`;
  const watch = () =>
    rig.launch('evacuate', 'a', `--on-notice=${url}`, `--notice-header=@${join(fleet.cp.dir, 'header')}`);
  const taints = async () => (await nodeA()).spec.taints;
  await place('till');

  const first = watch();
  await first.says('Waiting for a notice');
  answer = [200, 'TRUE\n'];
  await first.says('evicted: default/till');
  answer = [500, 'false'];
  await first.says('status 500');
  const seen = asked;
  await first.until('it to ask twice more', () => asked > seen + 1);
  first.child.kill('SIGTERM');
  expect([(await first.ended()).code, await taints()]).toEqual([0, [THEIRS, OURS]]);

  answer = [404, ''];
  await fleet.run('evacuate', 'a', '--taint=example.test/manual=yes:NoSchedule');
  await watch().says('Cleared the taint');
  expect(await taints()).toEqual([THEIRS, { key: 'example.test/manual', value: 'yes', effect: 'NoSchedule' }]);
  await fleet.run('evacuate', 'a', '--undo');
});

test("AWS's notice evacuates, behind a session token that is never shown", async () => {
  const aws = new Aws();
  await place('till');
  const watcher = rig.launch('evacuate', 'a', `--on-notice=${(await serve(aws.handle)).origin}${AWS_PATH}`);
  await watcher.until('its first look', () => /Waiting for a notice|warning/.test(watcher.stderr));
  expect(watcher.stderr).not.toContain('warning');
  aws.action = { action: 'terminate', time: new Date(Date.now() + 120_000).toISOString() };
  await watcher.says('evicted: default/till');
  aws.action = undefined;
  await watcher.says('Cleared the taint');
  expect([...aws.tokens].map((token) => watcher.stderr.includes(token))).toEqual([false]);
});

test("Azure's notice evacuates for this VM alone, within the time that Azure gives", async () => {
  const azure = new Azure();
  azure.events = [azureEvent('Preempt', ['b'], 30), azureEvent('Freeze', ['a'], 900)];
  const { origin, requests } = await serve(azure.handle);
  await place('till');
  const watcher = rig.launch('evacuate', 'a', `--on-notice=${origin}${AZURE_PATH}`, '--notice-header=Metadata: true');
  const looks = () => requests.filter((request) => request.endsWith(AZURE_PATH)).length;
  await watcher.until('three looks', () => looks() >= 3);
  expect([(await nodeA()).spec.taints, watcher.stderr.match(/Preempt .*\bb\b/g)?.length]).toEqual([[THEIRS], 1]);

  azure.events.push(azureEvent('Preempt', ['a'], 30));
  await watcher.says('evicted: default/till');
  const { body } = rig.proxy.requests.find(({ path }) => path.endsWith('/till/eviction'))!;
  expect(body.deleteOptions.gracePeriodSeconds).toBeLessThan(30);
  azure.events = [];
  await watcher.says('Cleared the taint');
});

test('a body that is not understood is no notice, and is warned of once without being shown', async () => {
  const { origin, requests } = await serve(() => [200, `{"password":"swordfish","at":${Date.now()}}`]);
  const watcher = rig.launch('evacuate', 'a', `--on-notice=${origin}/notice`);
  await watcher.says('Waiting for a notice');
  await watcher.until('three looks', () => requests.length >= 3);
  expect(watcher.stderr.match(/^warning: .*not understood/gm)).toHaveLength(1);
  expect(watcher.stderr).not.toContain('swordfish');
});

test('a pod that its budget held past the time goes once the budget allows, while the notice stands', async () => {
  const { fleet } = rig;
  await place('held');
  await fleet.cp.kubectl('create', 'pdb', 'held', '--selector=app=held', '--min-available=1');
  await writeFile(join(fleet.cp.dir, 'battery'), '');
  const watcher = rig.launch('evacuate', 'a', `--on-notice=${join(fleet.cp.dir, 'battery')}`, '--within=4s');
  await watcher.says('left: default/held');
  await fleet.cp.kubectl('delete', 'pdb', 'held');
  await watcher.says('Waiting for the notice to end');
  expect((await fleet.api.get('/api/v1/pods?labelSelector=app=held')).items).toEqual([]);
  watcher.child.kill('SIGTERM');
  await watcher.ended();
  await fleet.run('evacuate', 'a', '--undo');
});

/** Deletes the Node just before the first such request reaches the server, and may register its like again. */
function deleteNodeAt(name: string, isTheOne: (request: ProxiedRequest) => boolean, { comesBack = false } = {}): void {
  const path = `/api/v1/nodes/${name}`;
  rig.proxy.rule = async (request) => {
    if (request.path !== path || !isTheOne(request)) return;
    rig.proxy.rule = undefined;
    const { metadata, spec } = await rig.fleet.api.get(path);
    await rig.fleet.api.delete(path);
    if (comesBack)
      await rig.fleet.api.post('/api/v1/nodes', { metadata: { name, annotations: metadata.annotations }, spec });
  };
}

test.each([
  ['between two reads', 2],
  ['before the write', 3],
])('a Node that registers again %s does not get the mark', async (_, nthRequest) => {
  await rig.createFor('/api/v1/nodes', { metadata: { name: 'swapped' } });
  let requests = 0;
  deleteNodeAt('swapped', () => ++requests === nthRequest, { comesBack: true });
  const { code, json } = await rig.launch('evacuate', 'swapped').result();
  expect([code, json.error?.code]).toEqual([1, 'NodeGone']);
  expect((await rig.fleet.api.get('/api/v1/nodes/swapped')).spec.taints ?? []).not.toContainEqual(OURS);
});

test.each([false, true])('a Node that goes has no marks to clear; another takes its name: %s', async (comesBack) => {
  await rig.createFor('/api/v1/nodes', { metadata: { name: 'swapped' } });
  await rig.fleet.run('evacuate', 'swapped');
  deleteNodeAt('swapped', ({ isWrite }) => isWrite, { comesBack });
  expect(succeeded(await rig.launch('evacuate', 'swapped', '--undo').result()).json.marks).toEqual([]);
  const taints = (await rig.fleet.api.tryGet('/api/v1/nodes/swapped'))?.spec.taints ?? [];
  expect(taints.some(({ key }: Json) => key === OURS.key)).toBe(comesBack);
});

test.each([
  [['evacuate', 'b'], /no node "b"/],
  [['evacuate', 'a', '--taint=x'], /Invalid --taint/],
  [['evacuate', 'a', '--within=10s', '--system-pod-grace-period=10s'], /leaves no time/],
  [['evacuate', 'a', '--on-notice=ftp://127.0.0.1/x'], /Invalid --on-notice/],
  [['convert', '--termination-notice=/run/notice'], /Invalid --termination-notice/],
  [['convert', '--termination-notice=/run/ups/low', '--evacuate-arg=--within=soon'], /Invalid --within/],
  [['convert', '--termination-notice=/run/ups/low', '--evacuate-arg=--undo'], /Cannot pass on "--undo"/],
  [['convert', '--termination-notice=http://127.0.0.1/x', '--notice-header=Authorization: x'], /cannot carry a secret/],
])('%j is refused before any write', async (args, expected) => {
  const { result, writes } = await rig.fleet.writesDuring(() => rig.fleet.attempt(...args));
  expect([result.code, result.json.error.message, writes]).toEqual([2, expect.stringMatching(expected), []]);
});

test('convert registers the guard last, keeps its certificate until that nears its end, and removes add-ons when told', async () => {
  const { fleet, proxy } = rig;
  const SECRET = `${SYSTEM}/secrets/yurtctl-volume-guard`;
  const HOOK = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/yurtctl-volume-guard';
  await fleet.run('convert');
  const without = Object.keys(await fleet.snapshot()).filter((key) => !key.startsWith('pods/'));
  const spec = {
    capacity: { storage: '1Gi' },
    accessModes: ['ReadWriteOnce'],
    csi: { driver: 'extra.example', volumeHandle: 'x' },
  };
  await fleet.api.post('/api/v1/persistentvolumes', { metadata: { name: 'old' }, spec });

  let wasReady: unknown;
  proxy.rule = async ({ isWrite, path }) => {
    if (isWrite && path === HOOK)
      wasReady = (await fleet.api.get('/apis/apps/v1/namespaces/kube-system/deployments/yurtctl-volume-guard')).status
        .availableReplicas;
  };
  succeeded(
    await rig
      .launch('convert', '--volume-guard', '--cloud-drivers=extra.example', '--termination-notice=/run/ups/low')
      .result(),
  );
  expect(wasReady).toBe(1);
  expect((await fleet.writesDuring(() => fleet.run('convert'))).writes).toEqual([]);
  const rights = await fleet.run('check', 'rbac');
  expect([complaintsIn(rights), rights.stdout]).toEqual([
    {},
    expect.stringContaining('DaemonSet kube-system/yurtctl-evacuator'),
  ]);

  const aging = await (
    await createAuthority('old')
  ).issue({ commonName: 'old', notAfter: new Date(Date.now() + 86_400_000) });
  await fleet.api.patch(SECRET, { data: { 'tls.crt': btoa(aging.cert), 'tls.key': btoa(aging.key) } });
  expect(complaintsIn(await fleet.attempt('check'))['cloud-volumes']).toMatch(
    /^warning: .*edge nodes: old [^]*about to expire/,
  );
  await fleet.run('convert');
  const renewed = atob((await fleet.api.get(SECRET)).data['tls.crt']);
  expect([renewed === aging.cert, atob((await fleet.api.get(HOOK)).webhooks[0].clientConfig.caBundle)]).toEqual([
    false,
    renewed + aging.cert,
  ]);

  await writeFile(join(fleet.cp.dir, 'notice'), '');
  const watcher = rig.launch('evacuate', 'a', `--on-notice=${join(fleet.cp.dir, 'notice')}`);
  await watcher.says('Waiting for the notice to end');
  watcher.child.kill('SIGKILL');
  expect(complaintsIn(await fleet.attempt('check')).evacuations).toMatch(/^warning: .*about to stop: a /);
  await fleet.run('convert', '--volume-guard=false', '--termination-notice=');
  await fleet.cp.kubectl('delete', 'pv', 'old');
  expect((await nodeA()).spec.taints).toEqual([THEIRS]);
  await waitFor('the objects to be as without add-ons', async () => {
    expect(Object.keys(await fleet.snapshot()).filter((key) => !key.startsWith('pods/'))).toEqual(without);
    return true;
  });
});
