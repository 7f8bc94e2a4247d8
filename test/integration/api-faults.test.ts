import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from '@jest/globals';
import type { Fault, ProxiedRequest } from '../support/fault-proxy/index.js';
import { ADMISSION, deny, untilRefused } from '../support/fault-proxy/policies.js';
import { isJobCreation, LOCK, nodeOfJob, PATIENT, useFaultRig } from '../support/fault-proxy/rig.js';
import { EDGE, JOBS, RECORD, SYSTEM } from '../support/fleet.js';
import { IS_OLD_LINE } from '../support/release-line.js';
import { testOnNewLine, testSince } from '../support/versions.js';
import { waitFor } from '../support/wait.js';
import { succeeded } from '../support/yurtctl.js';

// More than ten, past which Node.js warns of the listeners on one signal.
const MANY = Array.from({ length: 12 }, (_, index) => `n${index}`);
const WATCHES = 4;

const rig = useFaultRig([{ name: 'cp', controlPlane: true }, 'a', 'b', 'c', ...MANY]);

const keyOf = ({ method, path, query, body }: ProxiedRequest) =>
  [method, path, query.get('watch'), body?.metadata?.name].join(' ');
const lists = (path: string) => rig.proxy.requests.filter((it) => it.path === path && it.query.has('limit'));

test('with every write losing its reply, and every request meeting a 5xx or a reset, convert and revert are exact', async () => {
  const { fleet, proxy } = rig;
  const plain = await fleet.snapshot();
  const faults: Fault[] = ['reset', { status: 500 }, { status: 502 }, { status: 503 }, { status: 504 }];
  const tries = new Map<string, number>();
  proxy.rule = (request) => {
    const key = keyOf(request);
    const attempt = tries.get(key) ?? 0;
    tries.set(key, attempt + 1);
    if (request.isWrite && attempt % 3 === 1) return 'lose-reply';
    return (request.isWrite ? attempt % 3 : attempt) === 0 && faults[(tries.size - 1) % faults.length];
  };

  const converted = await rig
    .launch('convert', '--edge-nodes=a,b', '--bootstrap-mode=token', '--no-confine-nodes', PATIENT)
    .result();
  expect(succeeded(converted).states).toEqual({ cp: 'converted', a: 'converted', b: 'converted' });
  expect([fleet.takeServantNodes(), await fleet.jobNames()]).toEqual([['a', 'b'], []]);
  succeeded(await rig.launch('revert', PATIENT).result());
  expect(fleet.takeServantNodes()).toEqual(['a', 'b']);
  expect(await fleet.snapshot()).toEqual(plain);
  const landed = proxy.requests.filter(({ fault, status = 500 }) => fault === 'lose-reply' && status < 300);
  expect(landed.length).toBeGreaterThan(40);
});

testOnNewLine('a webhook that is not ready yet is waited for', async () => {
  const { fleet, proxy } = rig;
  const service = { namespace: 'kube-system', name: 'no-backend-yet' };
  await rig.createFor(`${SYSTEM}/services`, { metadata: service, spec: { ports: [{ port: 443 }] } });
  const rules = [
    { apiGroups: ['*'], apiVersions: ['*'], operations: ['CREATE'], resources: ['nodepools', 'podtemplates'] },
  ];
  const hook = { name: 'pools.example.test', admissionReviewVersions: ['v1'], sideEffects: 'None', rules };
  const removeHook = await rig.createFor(`${ADMISSION}/validatingwebhookconfigurations`, {
    metadata: { name: 'not-ready' },
    webhooks: [{ ...hook, failurePolicy: 'Fail', clientConfig: { service } }],
  });
  const probe = { metadata: { name: 'probe' }, template: { spec: { containers: [{ name: 'main', image: 'probe' }] } } };
  await untilRefused(rig, `${SYSTEM}/podtemplates`, probe, 'failed calling webhook');

  const run = rig.launch('convert', '--edge-nodes=a', '--node-pool=fresh');
  const refused = () => proxy.requests.filter(({ path, status }) => path.endsWith('/fresh') && status === 500);
  await run.until('the server to fail the pool thrice', () => refused().length >= 3);
  expect(fleet.sim.servantRuns).toEqual([]);
  await removeHook();
  expect(succeeded(await run.result()).states.a).toBe('converted');
});

testSince(30)('a policy denial is reported in its own words and not retried', async () => {
  await deny(rig, 'nodepools', "object.metadata.name == 'banned'", 'pools need a ticket');
  const pool = { apiVersion: 'apps.openyurt.io/v1beta2', kind: 'NodePool', metadata: { name: 'banned' } };
  await rig.fleet.run('convert', '--edge-nodes=a');
  await untilRefused(rig, `/apis/${pool.apiVersion}/nodepools`, pool, 'pools need a ticket');

  const { code, json, states } = await rig.launch('convert', '--edge-nodes=b', '--node-pool=banned').result();
  expect([code, states.b, json.error.message]).toEqual([1, 'not-started', expect.stringContaining('need a ticket')]);
  expect(rig.proxy.requests.filter(({ path }) => path.endsWith('/banned'))).toHaveLength(1);
});

test('Retry-After is honoured, by watches too, and a conflict over a quota is no taken name', async () => {
  const { proxy } = rig;
  const isThrottled = (request: ProxiedRequest) => request.isWatch || request.path === '/api/v1/nodes/a';
  const alike = (request: ProxiedRequest) => proxy.requests.filter((other) => keyOf(other) === keyOf(request));
  proxy.rule = (request) =>
    alike(request).length === 1 &&
    (isThrottled(request) ? { status: 429, retryAfterSeconds: 3 } : isJobCreation(request) && { status: 409 });
  const result = await rig
    .launch('convert', '--edge-nodes=a', ...(IS_OLD_LINE ? [] : ['--node-pool=edge']), PATIENT)
    .result();
  expect(succeeded(result).states.a).toBe('converted');

  const throttled = proxy.requests.filter((request) => request.fault && isThrottled(request));
  expect(throttled).toHaveLength(WATCHES + 1);
  for (const request of throttled) expect(alike(request)[1]!.arrivedAt - request.arrivedAt).toBeGreaterThan(2900);
});

test('a watch that is closed or cut resumes with no new list, and after a 410 nothing that happened is missed', async () => {
  const { fleet, proxy } = rig;
  const servants = rig.holdServants(['a', 'b', 'c']);
  const run = rig.launch('convert', '--edge-nodes=a,b,c', '--canary=0', '--max-failures=3', PATIENT);
  const watching = () => run.until('every watch to be open', () => proxy.openWatches === WATCHES);
  await servants.running(run);
  const listed = lists('/api/v1/nodes').length;
  for (const lastWords of ['', '{"type":"MODIFIED","object":{"meta']) {
    await watching();
    proxy.closeWatches(lastWords);
  }
  await watching();
  expect(lists('/api/v1/nodes')).toHaveLength(listed);

  // One Job goes, and another gives way to a stranger of the same name, while no watch carries anything.
  proxy.stallWatches();
  const { metadata, spec } = await fleet.api.get(`${JOBS}/yurtctl-servant-convert-b`);
  for (const node of ['a', 'b'])
    await fleet.api.delete(`${JOBS}/yurtctl-servant-convert-${node}`, { propagationPolicy: 'Background' });
  await fleet.api.post(JOBS, {
    metadata: { name: metadata.name, labels: metadata.labels },
    spec: { suspend: true, template: { spec: spec.template.spec } },
  });
  servants.release();
  const expired = new Set<string>();
  proxy.rule = ({ isWatch, path }) => isWatch && !expired.has(path) && expired.add(path) && 'expired';
  proxy.closeWatches();

  const result = await run.result();
  expect([result.node('a').reason, result.node('b').reason, result.states.c]).toEqual([
    'JobDeleted',
    'JobDeleted',
    'converted',
  ]);
  expect(lists('/api/v1/nodes')).toHaveLength(listed + 1);
});

test('a stalled watch is replaced, and its stale news fails no node', async () => {
  const { fleet, proxy } = rig;
  const servants = rig.holdServants(['b'], () => ({ waiting: { reason: 'ErrImagePull', message: 'a hiccup' } }));
  const run = rig.launch('convert', '--edge-nodes=a,b', '--canary=0', PATIENT);
  await servants.running(run);
  await run.until('the failed pull to reach yurtctl', () => proxy.hasWatchCarried('a hiccup'));
  proxy.stallWatches();
  fleet.sim.changeVerdict('a', { exitCode: 0 });
  servants.release();

  expect(succeeded(await run.result()).states).toMatchObject({ a: 'converted', b: 'converted' });
  expect(rig.jobCreations().sort()).toEqual(['a', 'b']);
});

test('a pod that a stalled watch hides is not blamed on the Job controller', async () => {
  const { proxy } = rig;
  rig.holdServants(['a']);
  proxy.rule = ({ isWatch, path }) => isWatch && path.endsWith('/pods') && 'hang';
  const result = await rig.launch('convert', '--edge-nodes=a', '--wait-servant-job-timeout=5s').result();
  expect(result.node('a')).toMatchObject({ state: 'running', message: expect.stringContaining('had not ended') });
});

test('the run outlasts 30 s without an API server, and a token that expires meanwhile', async () => {
  const { fleet, proxy } = rig;
  const account = { kind: 'ServiceAccount', namespace: 'kube-system', name: 'operator' };
  await rig.createFor(`${SYSTEM}/serviceaccounts`, { metadata: { name: account.name } });
  await rig.createFor('/apis/rbac.authorization.k8s.io/v1/clusterrolebindings', {
    metadata: { name: account.name },
    roleRef: { kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [account],
  });
  const tokenFile = join(fleet.cp.dir, 'operator.token');
  // A token that is bound to a Secret dies with it.
  const issueToken = async (name: string) => {
    const revoke = await rig.createFor(`${SYSTEM}/secrets`, { metadata: { name } });
    const spec = { boundObjectRef: { apiVersion: 'v1', kind: 'Secret', name } };
    const { status } = await fleet.api.post(`${SYSTEM}/serviceaccounts/operator/token`, { spec });
    await writeFile(tokenFile, status.token);
    return revoke;
  };
  const revokeFirst = await issueToken('first');
  const kubeconfig = await proxy.kubeconfigWith({ tokenFile });
  const run = rig.launchWith(kubeconfig, '-o=json', 'convert', `--edge-nodes=${MANY}`, '--canary=0', PATIENT);
  proxy.rule = (request) => isJobCreation(request) && 'withhold-reply';
  await run.until('every Job to be made', () => fleet.sim.servantRuns.length === MANY.length);

  proxy.rule = undefined;
  proxy.goAway();
  const backAt = Date.now() + 30_000;
  await revokeFirst();
  await issueToken('second');
  await run.says('trying again');
  await run.until('30 s to pass', () => Date.now() >= backAt);
  proxy.comeBack();

  const { states, stderr } = succeeded(await run.result());
  expect(MANY.filter((name) => states[name] !== 'converted')).toEqual([]);
  expect(fleet.takeServantNodes()).toEqual(MANY.toSorted());
  expect(new Set(proxy.requests.map(({ token }) => token)).size).toBe(2);
  expect(stderr).not.toContain('(node:');
  expect(await fleet.api.tryGet(LOCK)).toBeUndefined();
});

test('credentials that cannot be renewed in mid-run are a failure, not a refusal, and the record stays', async () => {
  const { fleet, proxy } = rig;
  let isExpired = false;
  proxy.rule = (request) =>
    (isExpired ||= isJobCreation(request) && nodeOfJob(request.body) === 'a') && { status: 401 };
  const result = await rig.launch('convert', '--edge-nodes=a,b', '--canary=0', '--concurrency=1', PATIENT).result();
  expect([result.code, result.node('a').reason, result.states.b]).toEqual([1, 'Unauthorized', 'not-started']);
  const { labels, annotations } = await fleet.metadataOf('a');
  expect([EDGE in labels, RECORD in annotations]).toEqual([false, true]);
});

test('a run makes a few TLS handshakes, however many requests it sends over a slow link', async () => {
  const { fleet, proxy } = rig;
  await fleet.run('convert', '--edge-nodes=a');
  proxy.latencyMs = 20;
  succeeded(await rig.launch('convert', `--edge-nodes=${MANY}`, '--concurrency=4').result());
  await waitFor('the watches to close', () => proxy.openWatches === 0);
  expect(proxy.handshakes).toBeGreaterThan(WATCHES);
  expect(proxy.handshakes).toBeLessThan(proxy.requests.length / 5);
});

test("an error in one node's download is that node's failure, and a Job that stays is none", async () => {
  const { fleet, proxy } = rig;
  proxy.rule = (request) => {
    if (request.method === 'DELETE' && request.path.startsWith(`${JOBS}/yurtctl-servant-pull-`)) return { status: 403 };
    return isJobCreation(request) && nodeOfJob(request.body) === 'b' && { status: 413 };
  };
  const pull = (...flags: string[]) =>
    rig.launch('convert', '--edge-nodes=a,b,c', '--concurrency=1', ...flags).result();
  const stopped = await pull('--pre-pull=only', '--max-failures=0');
  expect([stopped.code, stopped.states]).toMatchObject([1, { a: 'pulled', b: 'failed', c: 'not-started' }]);

  const { states, node } = await pull('--pre-pull', '--max-failures=1');
  expect([states, node('b').reason]).toMatchObject([{ a: 'converted', b: 'failed', c: 'converted' }, 'ApiError']);
  await waitFor('the Jobs to go with their ConfigMap', async () => (await fleet.jobNames()).length === 0);
});
