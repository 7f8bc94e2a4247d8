// What needs no host. Simulated kubelets start a log collector's pod, and send nothing.
import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { existsSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { leaksIn, unpack } from '../support/bundle.js';
import { Fleet, SYSTEM } from '../support/fleet.js';
import { plantedIn, SHAPELESS } from '../support/planted.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';
import { yurtctl } from '../support/yurtctl.js';

let fleet: Fleet;
const logs = (...args: string[]) => yurtctl(['logs', ...args, '--kubeconfig', fleet.cp.kubeconfig]);
// By its Job, since the pod of a deleted Job lingers.
const collectorPod = () =>
  waitFor("the log collector's pod", async () => {
    const [job] = await fleet.jobNames();
    const pods = job ? (await fleet.api.get(`${SYSTEM}/pods?labelSelector=job-name=${job}`)).items : [];
    return pods.find(({ status }) => status.phase === 'Running');
  });
const setReadiness = (name: string, status: string) =>
  fleet.api.patch(`/api/v1/nodes/${name}/status`, { status: { conditions: [{ type: 'Ready', status }] } }, 'strategic');

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'shop-1', 'dark', 'mute']);
  await fleet.create(barePod('till', podSpec('example.test/till', { nodeName: 'shop-1' })));
  const [{ status }] = await fleet.readyPods('till', 1);
  const containerStatuses = [{ ...status.containerStatuses[0], containerID: 'containerd://0123' }];
  await fleet.api.patch('/api/v1/namespaces/default/pods/till/status', { status: { containerStatuses } });
  await fleet.run(
    'convert',
    `--hub-arg=--note=${plantedIn('a setting')
      .lines.filter((line) => line.length < 100 && !line.includes('\t'))
      .join(' ')}`,
  );
  for (const name of ['dark', 'mute']) await fleet.sim.setReady(name, false);
  await setReadiness('dark', 'Unknown');
});
afterAll(() => fleet.stop());

test.each([
  ['', 2, 'logs needs a node'],
  ['shop1', 2, 'Did you mean shop-1?'],
  ['../pods', 2, 'The cluster has no node'],
  ['shop-1 --unit hubb', 2, 'Did you mean hub?'],
  ['shop-1 --previous', 2, 'Add --pod'],
  ['shop-1 --pod shop/till', 2, 'no pod shop/till'],
  ['cp --pod till', 2, 'That pod is on shop-1'],
  ['--pod default/till -c mian', 2, 'Did you mean main?'],
  ['--pod default/till --previous', 2, 'has not restarted'],
  ['dark', 1, 'dark is offline'],
])('`logs %s` is answered with no Job', async (line, code, said) => {
  const { result, writes } = await fleet.writesDuring(() => logs(...line.split(' ').filter(Boolean)));
  expect([result.code, result.stderr, writes]).toEqual([code, expect.stringContaining(said), []]);
});

test('a node that reports but takes no pod is given up, and its Job deleted', async () => {
  const { code, stderr } = await logs('mute');
  expect([code, stderr, await fleet.jobNames()]).toEqual([1, expect.stringContaining('mute does not answer'), []]);
});

test.each([
  ['1 more AAAA', 'a part was missed'],
  ['0 last AAAA', 'is damaged'],
])('a download that comes as %s prints nothing', async (download, said) => {
  const running = logs('shop-1');
  const { metadata } = await collectorPod();
  await fleet.api.patch(`${SYSTEM}/pods/${metadata.name}`, {
    metadata: { annotations: { 'yurtctl.openyurt.io/parcel': download } },
  });
  const { code, stdout, stderr } = await running;
  expect([code, stdout, stderr, await fleet.jobNames()]).toEqual([1, '', expect.stringContaining(said), []]);
});

test('a quota that refuses the pod is named', async () => {
  await fleet.api.post(`${SYSTEM}/resourcequotas`, { metadata: { name: 'none' }, spec: { hard: { pods: '0' } } });
  await waitFor('the quota to count', async () => (await fleet.api.get(`${SYSTEM}/resourcequotas/none`)).status.used);
  const { code, stderr } = await logs('shop-1');
  await fleet.api.delete(`${SYSTEM}/resourcequotas/none`);
  expect([code, stderr]).toEqual([
    1,
    expect.stringMatching(/exceeded quota.*\nhint: The log collector is a privileged pod/),
  ]);
});

test("a bundle has none of the secrets in the cluster's sources, and notes the nodes that do not answer", async () => {
  const textOf = (source: string) => plantedIn(source).lines.join('\n');
  const annotate = (path: string, source: string) =>
    fleet.api.patch(path, { metadata: { annotations: { note: textOf(source) } } });
  await fleet.api.post(`${SYSTEM}/secrets`, { metadata: { name: 'door' }, stringData: { phrase: SHAPELESS } });
  const [secret] = (await fleet.api.get(`${SYSTEM}/secrets`)).items.filter(({ metadata }) =>
    metadata.name.startsWith('yurt'),
  );
  await fleet.api.patch(`${SYSTEM}/secrets/${secret.metadata.name}`, {
    stringData: { pin: 'x7q9z' },
    metadata: { annotations: { copy: 'x7q9z' } },
  });
  await annotate('/api/v1/nodes/dark', 'a Node');
  await annotate(`${SYSTEM}/serviceaccounts/yurt-manager`, 'an object');
  const manager = (await fleet.api.get(`${SYSTEM}/pods`)).items.find(({ metadata }) =>
    metadata.name.startsWith('yurt-manager'),
  );
  await annotate(`${SYSTEM}/pods/${manager.metadata.name}`, 'a pod');
  const involvedObject = { kind: 'Pod', namespace: 'kube-system', name: manager.metadata.name };
  await fleet.api.post(`${SYSTEM}/events`, {
    metadata: { name: 'planted' },
    involvedObject,
    message: textOf('an event'),
  });
  await fleet.api.patch('/api/v1/nodes/shop-1', {
    metadata: { annotations: { 'yurtctl.openyurt.io/off-hub': textOf('a report') } },
  });

  const file = join(fleet.cp.dir, 'bundle.tar.gz');
  writeFileSync(`${file}.unfinished`, 'of a run that was killed');
  const { json } = await fleet.run('support-bundle', `--output-file=${file}`, '--timeout=3s');
  expect(
    json.gaps
      .filter(({ what }) => what.startsWith('node '))
      .map(({ what, reason }) => `${what} ${reason}`)
      .sort(),
  ).toEqual(['node cp Timeout', 'node dark NodeOffline', 'node mute Timeout', 'node shop-1 Timeout']);
  const files = await unpack(file);
  const sources = {
    ...{ 'a setting': /^inventory/, 'a Node': /^objects\/Node/, 'an object': /^objects\/ServiceAccount/ },
    ...{ 'a pod': /^objects\/Pod/, 'an event': /^events/, 'a report': /^(status|check)/ },
  };
  expect(leaksIn(files, sources)).toEqual([]);
  expect(files[`objects/Secret/kube-system.${secret.metadata.name}.yaml`]).toContain("'pin'");
  expect(Object.values(files).join()).not.toMatch(new RegExp(`x7q9z|${btoa('x7q9z')}`));
  expect(JSON.parse(files['check.json']).phase).toBe('after');
  expect(files['summary.txt']).toMatch(/Failed checks\n {2}\[[^]*Missing: node dark\n {4}NodeOffline/);
  expect([statSync(file).mode & 0o777, await fleet.jobNames()]).toEqual([0o600, []]);
});

test('a bundle tells how its wait goes, and gives up a node that hangs or goes dark well before --timeout', async () => {
  await fleet.sim.addNode({ name: 'pulling' });
  fleet.sim.onPod(({ spec }) =>
    spec.nodeName === 'pulling' ? { waiting: { reason: 'ContainerCreating' } } : undefined,
  );
  const file = join(fleet.cp.dir, 'hung.tar.gz');
  const running = fleet.run('support-bundle', `--output-file=${file}`, '--edge-nodes=shop-1,pulling', '--timeout=100s');
  await waitFor('the pod to be taken up', async () => {
    const { items } = await fleet.api.get(`${SYSTEM}/pods?fieldSelector=spec.nodeName=pulling`);
    return items.some(({ status }) => status.startTime);
  });
  await setReadiness('pulling', 'Unknown');
  const { json, stderr } = await running;
  fleet.sim.onPod(undefined);
  expect(
    json.gaps.filter(({ what }) => what.startsWith('node ')).sort((a, b) => (a.what < b.what ? -1 : 1)),
  ).toMatchObject([
    { what: 'node pulling', reason: 'NodeOffline' },
    { what: 'node shop-1', reason: 'NodeHung', message: expect.stringContaining('has sent nothing for 20s') },
  ]);
  expect(stderr).toMatch(/Waiting for shop-1: it is reading its logs, after 10s\n[^]*shop-1: missing \(\d\/2\)/);
  expect(await fleet.jobNames()).toEqual([]);
});

test('a bundle replaces no file, and a refused one leaves none', async () => {
  const [taken, fresh] = ['taken', 'fresh'].map((name) => join(fleet.cp.dir, name));
  writeFileSync(taken, 'mine');
  expect((await fleet.attempt('support-bundle', `--output-file=${taken}`)).code).toBe(2);
  expect((await fleet.attempt('support-bundle', `--output-file=${fresh}`, '--edge-nodes=nowhere')).code).toBe(2);
  expect([readFileSync(taken, 'utf8'), existsSync(fresh)]).toEqual(['mine', false]);
});
