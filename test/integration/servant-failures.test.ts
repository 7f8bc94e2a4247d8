import { expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/index.js';
import { deny, untilRefused } from '../support/fault-proxy/policies.js';
import { isJobCreation, nodeOfJob, PATIENT, useFaultRig } from '../support/fault-proxy/rig.js';
import { EDGE, JOBS, POOL, RECORD, SYSTEM } from '../support/fleet.js';
import type { Verdict } from '../support/simulation/index.js';
import { testSince } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';
import { succeeded } from '../support/yurtctl.js';

const ALL_AT_ONCE = ['--canary=0', '--max-failures=100%'];
const DISK_FULL = { exitCode: 42, message: 'reason=DiskFull\nmessage=/opt has 3 MB free\nhostUnchanged=yes\n' };
const NO_IMAGE = { waiting: { reason: 'ErrImagePull', message: 'manifest unknown' } };

const rig = useFaultRig([{ name: 'cp', controlPlane: true }, 'a', 'b', 'c', 'd']);

const jobOf = (node: string) => `${JOBS}/yurtctl-servant-convert-${node}`;
const isLabelled = async (node: string) => EDGE in (await rig.fleet.metadataOf(node)).labels;
const isRecorded = async (node: string) => RECORD in (await rig.fleet.metadataOf(node)).annotations;

testSince(30)(
  'every way in which a servant fails to run is reported with its cause and remedy, though pod logs hang',
  async () => {
    const { fleet, proxy } = rig;
    const cases: Record<string, { verdict?: Verdict; reason: string; says: string; hint: string }> = {
      pull: { verdict: NO_IMAGE, reason: 'ErrImagePull', says: 'manifest unknown', hint: '--image-pull-secret' },
      config: {
        verdict: { waiting: { reason: 'CreateContainerConfigError', message: 'no such volume' } },
        ...{ reason: 'CreateContainerConfigError', says: 'no such volume', hint: 'get events' },
      },
      start: {
        verdict: { exitCode: 128, reason: 'StartError', message: 'stat /bin/sh: no such file' },
        ...{ reason: 'StartError', says: '/bin/sh: no such file', hint: 'get events' },
      },
      rejected: {
        verdict: { rejected: { reason: 'OutOfpods', message: 'no slot is free' } },
        ...{ reason: 'OutOfpods', says: 'no slot is free', hint: 'get events' },
      },
      verdict: { verdict: DISK_FULL, reason: 'DiskFull', says: '3 MB free', hint: 'Free some space' },
      crash: {
        verdict: { exitCode: 255, message: 'exec format error' },
        ...{ reason: 'ServantDied', says: 'code 255 and no verdict: exec format error', hint: 'get events' },
      },
      admission: { reason: 'PodNotCreated', says: 'no privileged pods here', hint: 'policy or quota' },
      quota: { reason: 'PodNotCreated', says: 'exceeded quota', hint: 'policy or quota' },
      denied: { reason: 'JobRefused', says: 'no Jobs here', hint: 'policy or quota' },
    };
    const names = Object.keys(cases);
    await rig.addNodes(...names, 'killed');
    const spec = (nodeName: string) => podSpec('probe', { nodeName, restartPolicy: 'Never' });
    await deny(rig, 'pods', "object.spec.?nodeName.orValue('') == 'admission'", 'no privileged pods here');
    await deny(rig, 'jobs', "object.spec.template.spec.nodeName == 'denied'", 'no Jobs here');
    await untilRefused(rig, `${SYSTEM}/pods`, barePod('probe', spec('admission'), 'kube-system'), 'no privileged');
    const job = { metadata: { name: 'probe' }, spec: { template: { spec: spec('denied') } } };
    await untilRefused(rig, JOBS, job, 'no Jobs');

    const runsOn = (name: string) => fleet.sim.servantRuns.filter(({ node }) => node === name).length;
    fleet.sim.onServant(({ node }) =>
      node === 'killed' && runsOn(node) === 1 ? { exitCode: 137 } : cases[node]?.verdict,
    );
    const createdAt: Record<string, number> = {};
    proxy.rule = async (request) => {
      if (request.path.endsWith('/log')) return 'hang';
      if (!isJobCreation(request)) return;
      // A quota is for a whole namespace, so it comes once the other nodes have had their pods.
      if (nodeOfJob(request.body) === 'quota') {
        await waitFor('the second tries', () => runsOn('killed') === 2 && runsOn('crash') === 2);
        await rig.createFor(`${SYSTEM}/resourcequotas`, { metadata: { name: 'none' }, spec: { hard: { pods: '0' } } });
        await untilRefused(rig, `${SYSTEM}/pods`, barePod('probe', spec('a'), 'kube-system'), 'exceeded quota');
      }
      createdAt[nodeOfJob(request.body)] ??= Date.now();
    };

    const run = rig.launch('convert', PATIENT, ...ALL_AT_ONCE, `--edge-nodes=${names},killed,a`);
    const times = await Promise.all(
      names.map((name) => run.says(`${name}: failed`).then(() => `${name} ${(Date.now() - createdAt[name]!) / 1000}`)),
    );
    process.stderr.write(`Seconds from a Job's creation to the report of its failure: ${times.join(', ')}\n`);
    const result = await run.result();

    expect(result.code).toBe(1);
    expect(result.states).toMatchObject({ a: 'converted', killed: 'converted' });
    expect(result.stderr).toContain('killed: its servant was killed (code 137)');
    for (const [name, { reason, says, hint }] of Object.entries(cases)) {
      const [message, remedy] = [expect.stringContaining(says), expect.stringContaining(hint)];
      expect(result.node(name)).toMatchObject({ name, state: 'failed', reason, message, hint: remedy });
      // Only the servant that ran and gave no verdict may have touched its host.
      expect([name, await isLabelled(name), await isRecorded(name)]).toEqual([name, false, name === 'crash']);
    }
    expect(rig.jobCreations().filter((node) => node === 'denied')).toHaveLength(1);
    // None waited for the Job controller's slow retries, and no Job is left that could start unattended.
    expect(['start', 'rejected', 'verdict', 'crash'].map(runsOn)).toEqual([1, 1, 1, 2]);
    expect(await fleet.jobNames()).toEqual(['yurtctl-servant-convert-verdict']);
  },
);

test('a Job that outlasts the timeout is `running`, and a rerun adopts it', async () => {
  const servants = rig.holdServants(['a']);
  const first = await rig.launch('convert', '--edge-nodes=a', '--wait-servant-job-timeout=2s').result();
  expect(first.code).toBe(1);
  expect(first.node('a')).toMatchObject({ state: 'running', reason: 'Timeout' });
  expect(await isLabelled('a')).toBe(false);

  const second = rig.launch('convert', '--edge-nodes=a', PATIENT);
  await second.says('a: started');
  const intents = () => rig.proxy.requests.filter(({ path, status }) => path === '/api/v1/nodes/a' && status === 200);
  await second.until('the rerun to reach its Job', () => intents().length === 2);
  servants.release();
  expect(succeeded(await second.result()).states.a).toBe('converted');
  expect([rig.jobCreations(), rig.fleet.takeServantNodes()]).toEqual([['a'], ['a']]);
});

test('a deleted Job and a deleted Node each fail their node at once, and are not tried again', async () => {
  const { fleet } = rig;
  await rig.addNodes('doomed', 'waiting');
  const servants = rig.holdServants(['a', 'b', 'doomed']);
  const run = rig.launch('convert', PATIENT, ...ALL_AT_ONCE, '--concurrency=3', '--edge-nodes=a,b,doomed,waiting');
  await servants.running(run);
  await fleet.sim.removeNode('waiting');
  await fleet.sim.removeNode('doomed');
  await fleet.api.delete(jobOf('a'), { propagationPolicy: 'Background' });
  await fleet.api.delete(jobOf('b'), { propagationPolicy: 'Foreground' });

  const { code, json } = await run.result();
  expect(code).toBe(1);
  expect(json.nodes.filter(({ role }: Json) => role === 'edge')).toMatchObject([
    { name: 'a', state: 'failed', reason: 'JobDeleted' },
    { name: 'b', state: 'failed', reason: 'JobDeleted' },
    { name: 'doomed', state: 'failed', reason: 'NodeDeleted' },
    { name: 'waiting', state: 'skipped', reason: 'NodeDeleted' },
  ]);
  expect(rig.jobCreations().sort()).toEqual(['a', 'b', 'doomed']);
  // Nobody knows how far its servant got, so revert must visit it.
  expect([await isLabelled('a'), await isRecorded('a')]).toEqual([false, true]);
  // Kubernetes would collect the deleted Node's pod up to a minute later, in the middle of another test.
  await fleet.cp.kubectl('delete', 'pods', '-A', '--field-selector=spec.nodeName=doomed', '--force');
});

test.each([
  { stop: 'CanaryFailed', flags: ['--max-failures=100%'], broken: ['a'], converted: [], untouched: ['b', 'c', 'd'] },
  {
    ...{ stop: 'TooManyFailures', flags: ['--max-failures=1', '--concurrency=1'] },
    ...{ broken: ['b', 'c'], converted: ['a'], untouched: ['d'] },
  },
])('after $stop no further node is touched', async ({ stop, flags, broken, converted, untouched }) => {
  const before = await Promise.all(untouched.map((name) => rig.fleet.metadataOf(name)));
  rig.fleet.sim.onServant(({ node }) => (broken.includes(node) ? DISK_FULL : undefined));
  const result = await rig.launch('convert', ...flags).result();

  expect(result.code).toBe(1);
  expect(rig.jobCreations()).toEqual([...converted, ...broken]);
  for (const name of broken) expect([result.states[name], await isLabelled(name)]).toEqual(['failed', false]);
  for (const name of untouched) expect(result.node(name)).toMatchObject({ state: 'not-started', reason: stop });
  expect(await Promise.all(untouched.map((name) => rig.fleet.metadataOf(name)))).toEqual(before);
});

test('nodes that are or go offline in a revert keep their labels, autonomy and components until a later one', async () => {
  const { fleet } = rig;
  await fleet.reset();
  const plain = await fleet.snapshot();
  await fleet.run('convert', '--canary=0', '--edge-nodes=a,b,c');
  const marksOf = async (name: string) => {
    const { labels, annotations } = await fleet.metadataOf(name);
    return { labels, annotations: { ...annotations, [RECORD]: undefined } };
  };
  const components = async () => Object.keys(await fleet.snapshot()).filter((key) => !/^(jobs|pods)\//.test(key));
  const converted = [await marksOf('a'), await marksOf('b'), await components()];

  await fleet.sim.setReady('a', false);
  rig.proxy.rule = async (request) => {
    if (isJobCreation(request) && nodeOfJob(request.body) === 'b') await fleet.sim.setReady('b', false);
  };
  const first = await rig.launch('revert', ...ALL_AT_ONCE, '--wait-servant-job-timeout=5s').result();
  expect(first.code).toBe(1);
  expect(first.states).toMatchObject({ a: 'skipped', b: 'running', cp: 'unchanged' });
  expect([await marksOf('a'), await marksOf('b'), await components()]).toEqual(converted);
  expect((await fleet.metadataOf('cp')).labels[EDGE]).toBe('false');

  for (const name of ['a', 'b']) await fleet.sim.setReady(name, true);
  expect((await fleet.run('revert', '--canary=0')).states).toMatchObject({ a: 'reverted', b: 'reverted' });
  expect(await fleet.snapshot()).toEqual(plain);
});

test('objects, labels and cordons from before are kept, and so is what others do to Nodes meanwhile', async () => {
  const { fleet, proxy } = rig;
  await fleet.reset();
  const edit = (name: string, patch: Json) => fleet.api.patch(`/api/v1/nodes/${name}`, patch);
  const autonomy = { 'node.openyurt.io/autonomy-duration': '7m' };
  await edit('a', { metadata: { labels: { [POOL]: 'old' }, annotations: autonomy }, spec: { unschedulable: true } });
  await edit('cp', { metadata: { labels: { [EDGE]: 'false' } } });
  await rig.createFor(`${SYSTEM}/configmaps`, { metadata: { name: 'yurt-hub-cfg' }, data: { cache_agents: 'mine' } });
  await rig.createFor(`${SYSTEM}/serviceaccounts`, { metadata: { name: 'yurt-manager' } });
  await waitFor('the taint of the cordon', async () => (await fleet.api.get('/api/v1/nodes/a')).spec.taints?.length);
  const expected = await fleet.snapshot();

  let edits = 0;
  const label = async (name: string, labels: Json) => {
    await edit(name, { metadata: { labels } });
    Object.assign(expected[`nodes//${name}`].metadata.labels, labels);
  };
  proxy.rule = async ({ isWrite, path, body, method }) => {
    const name = /^\/api\/v1\/nodes\/(\w+)$/.exec(path)?.[1];
    if (isWrite && name) await label(name, { [`edit-${edits++}`]: 'theirs' });
    // After the plan was made, and before b's turn.
    if (isWrite && method === 'POST' && body.metadata?.name === 'yurtctl-servant-convert-a')
      await label('b', { [POOL]: 'late' });
  };
  succeeded(await rig.launch('convert', '--edge-nodes=a,b').result());
  expect((await fleet.api.get('/api/v1/nodes/a')).spec.unschedulable).toBe(true);
  expect((await fleet.api.get(`${SYSTEM}/configmaps/yurt-hub-cfg`)).data).toEqual({ cache_agents: 'mine' });
  succeeded(await rig.launch('revert', '--canary=0').result());
  expect(edits).toBeGreaterThanOrEqual(8);
  expect(await fleet.snapshot()).toEqual(expected);
});
