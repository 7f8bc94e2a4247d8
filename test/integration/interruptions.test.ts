import { expect, test } from '@jest/globals';
import { isJobCreation, LOCK, LOCKED, PATIENT, useFaultRig } from '../support/fault-proxy/rig.js';
import { EDGE, SYSTEM } from '../support/fleet.js';
import { BIN, succeeded } from '../support/yurtctl.js';

const ACQUIRED = 'openyurt.io/yurtctllock.acquire.time';
const HOLDER = 'yurtctl.openyurt.io/holder';
const ONE_BY_ONE = ['convert', '--canary=0', '--concurrency=1', PATIENT];

const rig = useFaultRig([{ name: 'cp', controlPlane: true }, 'a', 'b', 'c']);

const lock = () => rig.fleet.api.tryGet(LOCK);
const goLock = (ageSeconds: number) => ({
  annotations: { [LOCKED]: 'true', [ACQUIRED]: String(Math.floor(Date.now() / 1000) - ageSeconds) },
});

/** A run that has converted a, is waiting for b's servant, and has not reached c. */
async function midRun() {
  const servants = rig.holdServants(['b']);
  const run = rig.launch(...ONE_BY_ONE);
  await servants.running(run);
  return { run, release: servants.release };
}

test('Ctrl-C starts no more Jobs, says where each node stands, and releases the lock though the server stumbles', async () => {
  const { run, release } = await midRun();
  let stumbles = 2;
  rig.proxy.rule = ({ method, path }) => method === 'DELETE' && path === LOCK && stumbles-- > 0 && { status: 503 };
  run.child.kill('SIGINT');
  const { code, states, json } = await run.result();
  expect([code, json.error.code]).toEqual([130, 'Interrupted']);
  expect(states).toMatchObject({ a: 'converted', b: 'running', c: 'not-started' });
  expect([rig.jobCreations(), await lock()]).toEqual([['a', 'b'], undefined]);

  release();
  expect((await rig.fleet.run('convert')).states).toMatchObject({ a: 'unchanged', b: 'converted', c: 'converted' });
});

test('SIGTERM in the instant before a Job is made keeps it from being made', async () => {
  const run = rig.launchWith(rig.proxy.kubeconfig, ...ONE_BY_ONE);
  rig.proxy.rule = async ({ isWrite, path }) => {
    if (!isWrite || path !== '/api/v1/nodes/b' || run.stderr.includes('Stopping')) return;
    run.child.kill('SIGTERM');
    await run.says('Stopping');
  };
  const { code, stdout } = await run.ended();
  expect([code, rig.jobCreations(), await lock()]).toEqual([143, ['a'], undefined]);
  expect(stdout.split('\n')).toEqual(expect.arrayContaining(['converted: a', 'not-started: b', 'not-started: c']));
});

test('SIGTERM does not wait for a request that hangs, and says that its Job may be running', async () => {
  rig.proxy.rule = (request) => isJobCreation(request) && 'hang';
  const run = rig.launch(...ONE_BY_ONE, '--request-timeout=1h');
  await run.until('a Job to be asked for', () => rig.jobCreations().length > 0);
  run.child.kill('SIGTERM');
  const { code, states } = await run.result();
  expect([code, states.a, states.b]).toEqual([143, 'running', 'not-started']);
  expect([rig.jobCreations(), await lock()]).toEqual([['a'], undefined]);
});

/** Runs the program in a real pipeline. Its exit code arrives on stderr. */
function piped(redirection: string, reader: string) {
  const script = `{ "$@" ${redirection}; echo "exit $?" >&2; } | { ${reader}; exec <&-; echo closed >&2; }`;
  return rig.spawn('sh', [
    '-c',
    script,
    'sh',
    process.execPath,
    BIN,
    '--kubeconfig',
    rig.proxy.kubeconfig,
    ...ONE_BY_ONE,
  ]);
}

test('when the reader of all its output goes, the run starts no more Jobs and releases the lock', async () => {
  const servants = rig.holdServants(['a']);
  const run = piped('2>&1', "grep -q 'a: started'");
  await servants.running(run);
  await run.says('closed');
  servants.release();
  expect((await run.ended()).stderr).toContain('exit 1');
  expect([rig.jobCreations(), await lock()]).toEqual([['a'], undefined]);
});

test('a summary that stdout will not take goes to stderr', async () => {
  const { stderr } = await piped('', 'true').ended();
  expect(stderr).toMatch(/^converted: a, b, c$[^]*^exit 0$/m);
  expect(await lock()).toBeUndefined();
});

test('of two runs at once one wins, and the other exits 2, names it and changes nothing', async () => {
  const servants = rig.holdServants(['a']);
  const attempts = () => rig.proxy.requests.filter(({ body }) => body?.metadata?.name === 'yurtctl-lock');
  const runs = [rig.launch('convert', PATIENT), rig.launch('convert', PATIENT)];
  // Both have seen no lock before either makes one.
  rig.proxy.rule = async (request) => {
    if (attempts().includes(request)) await runs[0]!.until('both to reach for the lock', () => attempts().length === 2);
  };
  const loser = await Promise.race(runs.map((run) => run.ended().then(() => run)));
  const winner = runs.find((run) => run !== loser)!;
  const { code, json } = await loser.result();
  expect([code, json.error.code]).toEqual([2, 'Locked']);
  expect(json.error.message).toContain(`(pid ${winner.child.pid})`);

  servants.release();
  succeeded(await winner.result());
  expect([rig.jobCreations().sort(), await lock()]).toEqual([['a', 'b', 'c'], undefined]);
});

test('a lock that someone edits in the instant before its release is released all the same', async () => {
  let edits = 0;
  rig.proxy.rule = async ({ method, path }) => {
    if (method !== 'DELETE' || path !== LOCK || edits++ > 0) return;
    await rig.fleet.api.patch(LOCK, { metadata: { labels: { backed: 'up' } } });
  };
  succeeded(await rig.launch('convert', '--edge-nodes=a').result());
  expect([edits, await lock()]).toEqual([2, undefined]);
});

test('the lock of a run that froze is taken over, and that run writes nothing more when it wakes', async () => {
  const { fleet } = rig;
  const { run: frozen, release } = await midRun();
  frozen.child.kill('SIGSTOP');
  release();
  const { stderr, states } = await fleet.run('revert', '--canary=0', '--edge-nodes=a,b');
  expect(stderr).toMatch(new RegExp(`Taking over the lock that .*\\(pid ${frozen.child.pid}\\).* left`));
  expect(states).toEqual({ a: 'reverted', b: 'reverted' });

  // The first thing that it hears is that b's conversion succeeded.
  const { result, writes } = await fleet.writesDuring(() => (frozen.child.kill('SIGCONT'), frozen.result()));
  expect([result.code, result.json.error.code, result.states.c]).toEqual([1, 'LockLost', 'not-started']);
  expect(writes.filter(({ objectRef }) => objectRef?.name !== 'yurtctl-lock')).toEqual([]);
  expect((await fleet.metadataOf('b')).labels[EDGE]).toBeUndefined();
});

test("a run stops when the Go tool takes its lock, and leaves that tool's lock alone", async () => {
  const { run } = await midRun();
  const theirs = await rig.fleet.api.patch(LOCK, { metadata: goLock(-1) });
  const { code, json, states } = await run.result();
  expect([code, json.error.code]).toEqual([1, 'LockLost']);
  expect(states).toMatchObject({ a: 'converted', b: 'running', c: 'not-started' });
  expect(await lock()).toEqual(theirs);
  await rig.fleet.api.delete(LOCK);
});

test("the Go tool's lock is honoured for its 300 s, and is left unlocked after use", async () => {
  await rig.createFor(`${SYSTEM}/configmaps`, { metadata: { name: 'yurtctl-lock', ...goLock(200) } });
  const { result, writes } = await rig.fleet.writesDuring(() => rig.fleet.attempt('convert'));
  expect([result.code, result.json.error.message, writes]).toEqual([2, expect.stringContaining('the Go yurtctl'), []]);

  await rig.fleet.api.patch(LOCK, { metadata: goLock(301) });
  const { run, release } = await midRun();
  const held = (await lock()).metadata.annotations;
  expect([held[LOCKED], Date.now() / 1000 - held[ACQUIRED] < 200]).toEqual(['true', true]);
  release();
  succeeded(await run.result());
  const { annotations } = (await lock()).metadata;
  expect([annotations[LOCKED], annotations[HOLDER]]).toEqual(['false', undefined]);
});
