import { afterAll, beforeAll, expect, test } from '@jest/globals';
import { join } from 'node:path';
import { COMMANDS } from '../support/commands.js';
import { Fleet } from '../support/fleet.js';
import { run } from '../support/run.js';
import { podSpec, workload } from '../support/workloads.js';
import { BIN } from '../support/yurtctl.js';

const LOST = /^error: Output was lost: .*no space left.*\nhint: .+\n$/m;

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a']);
  await fleet.run('convert');
  await fleet.run('convert', '--pilot', '--edge-nodes=a', '--hub-arg=--v=4');
  const till = workload('DaemonSet', 'till', podSpec('till:1'));
  await fleet.create({ ...till, spec: { ...till.spec, updateStrategy: { type: 'OnDelete' } } });
  await fleet.readyPods('till', 1);
});
afterAll(() => fleet.stop());

const inShell = (script: string, line: string) =>
  run('bash', ['-c', script, 'bash', process.execPath, BIN, ...line.split(' ')], {
    env: { KUBECONFIG: fleet.cp.kubeconfig, FILE: join(fleet.cp.dir, 'output') },
  });

// The reader has gone before the program starts.
const unread = (line: string) => inShell('exec 3> >(:); wait $!; "$@" >&3', line);

/** Each of these succeeds where its output is kept. */
const LINES = [
  '--help',
  'version',
  'completion bash',
  'images',
  'manifests',
  'cluster-info',
  'status',
  'status --watch',
  'get nodes',
  'get nodes -o json',
  'get settings',
  'get outages',
  'rollout status',
  'rollout ds/till --dry-run',
  'top nodes -o json',
  'check --pre',
  'check rbac',
  'token list',
  'evacuate a --dry-run',
  'markautonomous',
  'drill --edge-nodes a --dry-run',
  'renew --dry-run',
  'convert',
  'hold --edge-nodes a --reason test --dry-run',
  'unhold --fleet',
  'pool create b --dry-run',
  'pilot abort --dry-run',
  'revert --dry-run',
];

test('every command is tried here, but those that work on hosts or print nothing', () => {
  const untried = COMMANDS.filter(({ name }) => !LINES.some((line) => line.startsWith(name)));
  expect(untried.map(({ name }) => name)).toEqual([
    'logs',
    'support-bundle',
    'site status',
    'site logs',
    'site restart',
    'site bundle',
    'init',
    'join',
    'reset',
    'webhook',
  ]);
});

test.each(LINES)('`%s` fails on a full disk, and not when its reader has gone', async (line) => {
  const [full, closed] = await Promise.all([inShell('"$@" >/dev/full', line), unread(line)]);
  expect([full.code, full.stderr]).toEqual([1, expect.stringMatching(LOST)]);
  expect([closed.code, closed.stderr]).toEqual([0, expect.not.stringMatching(/error:|Stopping/)]);
});

test('a file that takes only the first part of the output is a failure', async () => {
  const { code, stderr } = await inShell('ulimit -f 1; "$@" >"$FILE"', 'manifests');
  expect([code, stderr]).toEqual([1, expect.stringContaining('Output was lost')]);
});

test('a lost warning is a failure', async () => {
  expect((await inShell('"$@" 2>/dev/full', 'version --log_dir=x')).code).toBe(1);
});

test('a refusal keeps its exit code, and empty output cannot be lost', async () => {
  expect((await inShell('"$@" >/dev/full', 'get nodes nowhere -o json')).code).toBe(2);
  expect((await inShell('"$@" >/dev/full', 'get nodes -l no=such')).code).toBe(0);
});

test('a token that nobody has seen is named, without its secret', async () => {
  const { code, stderr } = await inShell('"$@" >/dev/full', 'token create --description=unseen');
  const { id } = (await fleet.run('token', 'list')).json.tokens.find(
    ({ description }: { description: string }) => description === 'unseen',
  );
  expect([code, stderr]).toEqual([1, expect.stringContaining(`\`yurtctl token delete ${id}\``)]);
  expect(stderr).not.toContain(`${id}.`);
});
