import { expect, test } from '@jest/globals';
import { loadAll } from 'js-yaml';
import { helpFor } from '../../src/cli/parser/help.js';
import { ProgressCounter } from '../../src/cli/progress.js';
import { convertOptions } from '../../src/conversion/options.js';
import { didYouMean } from '../../src/text.js';
import { COMMANDS, flagsOf, parseRun } from '../support/commands.js';
import type { Json } from '../support/control-plane/index.js';
import { runInProcess } from '../support/in-process.js';

async function optionsOf(...argv: string[]) {
  return convertOptions((await parseRun(argv)).args);
}

test.each(COMMANDS)('the help of $name lists its flags and has examples', async (command) => {
  const { code, stdout } = await runInProcess([command.name, '--help']);
  expect(code).toBe(0);
  expect(stdout).toMatch(new RegExp(`Examples:\\n +# .+\\n +yurtctl ${command.name}`));
  for (const name of Object.keys(flagsOf(command))) expect(stdout).toContain(`-${name} `);
});

test.each([
  [undefined, 120],
  [200, 120],
  [80, 80],
])('on %s columns, the flags in the help take at most %d', async (columns, most) => {
  const help = await helpFor(COMMANDS, COMMANDS[1], { programName: 'yurtctl', stdout: { columns } });
  const [flags] = help.split('Examples:');
  expect(Math.max(...flags.split('\n').map(({ length }) => length))).toBe(most);
});

test("each of a command's main flags is one that it has", () => {
  const main = COMMANDS.flatMap((command) => (command.mainFlags ?? []).map((name) => flagsOf(command)[name]?.name));
  expect(main).toEqual(COMMANDS.flatMap(({ mainFlags = [] }) => mainFlags));
  expect(main.length).toBeGreaterThan(12);
});

test.each([
  [['covert'], 'Did you mean convert?'],
  [['convert', '--cloud-node', 'a'], 'Did you mean --cloud-nodes?'],
  [['convert', '--no-yes'], 'Unknown flag'],
  [['convert', '--constructor'], 'Unknown flag'],
  [['revert', '--node-pool', 'x'], 'Unknown flag'],
  [['drill', '--node-pool', 'x'], 'Did you mean --in-pool?'],
  [['renew', '--node-pool', 'x'], 'Did you mean --in-pool?'],
  [['get', 'nodes', '--node-pool', 'x'], 'Did you mean --in-pool?'],
  [['convert', 'node-1'], 'Unexpected argument'],
  [['convert', '--dry-run=client'], 'Invalid --dry-run "client"'],
  [['convert', '--dry-run', 'false'], 'Unexpected argument'],
  [['convert', '--kubeconfig'], 'needs a value'],
  [['convert', '-c', '--dry-run'], '-c needs a value'],
  [['revert', '--edge-nodes', ' , '], '--edge-nodes is empty'],
  [['revert', '-l', ''], '--selector is empty'],
  [['convert', '--concurrency', '0'], '1 or more'],
  [['convert', '--concurrency', '1e3'], 'whole number'],
  [['convert', '--max-failures', '101%'], 'such as 10%'],
  [['convert', '--wait-ready-timeout', '300'], 'with its unit'],
  [['convert', '--autonomy-duration', '3d'], 'no unit for days'],
  [['convert', '--restart-pods', 'al'], 'Did you mean all?'],
  [['convert', '--ignore-preflight-errors', 'x'], 'distribution'],
  [['convert', '--openyurt-version', 'v9'], 'v1.7.0'],
  [['convert', '--node-pool', 'Edge'], 'lower-case'],
  [['convert', '--node-pool', 'a', '--pool-from-label', 'b'], 'exclude each other'],
  [['convert', '--server-addr', '10.0.0.1:6443'], 'https://'],
  [['convert', '--image-registry', 'https://mirror.test'], 'no scheme'],
  [['convert', '--hub-arg=--working-mode=cloud'], 'cannot set --working-mode'],
  [['convert', '--hub-arg=--root_dir=/x'], 'cannot set --root-dir'],
  [['convert', '--hub-arg=--v=2\n--x'], 'line break'],
  [['convert', '-o', 'xml'], 'text, json, yaml'],
  [['completion', 'fish'], 'bash or zsh'],
  [['convert'], 'No kubeconfig at /nonexistent/.kube/config'],
])('%j gets one line and a remedy', async (argv, expected) => {
  const { code, stdout, stderr } = await runInProcess(argv);
  expect({ code, stdout }).toEqual({ code: 2, stdout: '' });
  expect(stderr).toMatch(/^error: .+\nhint: .+\n$/);
  expect(stderr).toContain(expected);
});

test('a refusal is one JSON document too, and never repeats a token', async () => {
  const { code, stdout, stderr } = await runInProcess([
    'convert',
    '--hub-arg=--join-token=abcdef.0123456789abcdef',
    '-ojson',
  ]);
  expect(code).toBe(2);
  expect(JSON.parse(stdout)).toMatchObject({ ok: false, nodes: [], objects: [], error: { code: 'Usage' } });
  expect(stdout + stderr).not.toContain('0123456789abcdef');
});

test.each([
  ['--dry-run', true],
  ['--dry-run=False', false],
])('a refusal of a command line with %s says whether it was a dry run', async (flag, dryRun) => {
  expect(JSON.parse((await runInProcess(['convert', flag, '--nonsense', '-ojson'])).stdout)).toMatchObject({ dryRun });
});

test.each([
  [['--hub-arg=https://ann:s3cret==@r.test'], '--hub-arg "[hidden]"'],
  [['--hub-arg=--token', '--hub-arg=s3cret'], '--NAME=VALUE'],
  [['--hub-arg=--token\ts3cret'], '"--token\\t[hidden]"'],
  [['--hub-arg=--token=s3cret\n'], 'line break'],
  [['--hub-arg= --token=s3cret'], '" --token=[hidden]"'],
  [['--hub-arg=--join-token:s3cret'], 'cannot set --join-token'],
  [['--hub-arg=join-token s3cret'], '--bootstrap-mode'],
  [['--hub-arg', '--proxy', 'https://ann:s3cret@r.test'], 'Unexpected argument "[hidden]@r.test"'],
  [['--server-addr=https://ann:s3cret,s3cret@a.test'], '[hidden]'],
  [['--image-registry=ann:s3cret@sha01.test/e'], 'Give no password'],
  [['--image-pull-secret=ann:s3cret'], "a Secret's name"],
  [['--node-pool=ann:s3cret@r.test'], '"[hidden]@r.test"'],
  [['--node-pool=A abcdef.s3cret0123456789'], 'abcdef.****'],
  [['--window=Mon-Fri 01:00-05:00 @Europe/Berlin'], '01:00-05:00 @Europe/Berlin'],
])('the refusal of %j shows the mistake, and no secret', async (flags, expected) => {
  const { code, stderr } = await runInProcess(['convert', ...flags]);
  expect([code, stderr]).toEqual([2, expect.stringContaining(expected)]);
  expect(stderr).not.toContain('s3cret');
});

test('flags parse in every common spelling, before the command too', async () => {
  const options = await optionsOf(
    '-v4',
    'convert',
    '-c=a, b',
    '-cb, c,b',
    '-y',
    '-t=false',
    '--canary=1',
    '--canary',
    '3',
    '--max-failures=25%',
    '--wait-ready-timeout=1h30m',
    '--hub-arg',
    '--v=4',
    '--hub-arg=--x="a,b"',
  );
  expect(options).toMatchObject({
    cloudNodes: ['b', 'c'],
    yes: true,
    canary: 3,
    maxFailures: { percent: 25 },
    readyTimeoutMs: 5_400_000,
    settings: { tunnel: false, hubArgs: ['--v=4', '--x="a,b"'] },
  });
  expect((await optionsOf('convert')).settings.tunnel).toBeUndefined();
});

test('manifests prints the closed shape, as convert makes it, unless it is asked to open that', async () => {
  const hubConfigOf = async (...flags: string[]) => {
    const { stdout } = await runInProcess(['manifests', '-o', 'json', ...flags]);
    const names = JSON.parse(stdout).items.map(({ metadata }: Json) => `${metadata.namespace}/${metadata.name}`);
    const own = new Set(
      names.filter((name: string) => /\/(yurt-hub-cfg|yurtctl-approver)$/.test(name) && name.startsWith('kube')),
    );
    return [...own];
  };
  expect(await hubConfigOf()).toEqual(['kube-public/yurt-hub-cfg', 'kube-system/yurtctl-approver']);
  expect(await hubConfigOf('--no-confine-nodes', '--hub-namespace=kube-system')).toEqual(['kube-system/yurt-hub-cfg']);
});

test('manifests leaves out what controllers own, and uses exactly the images that `images` lists', async () => {
  const flags = ['-t', '--confine-nodes', '--image-registry=mirror.test/oy/', '--yurt-manager-image=other.test/m:1'];
  const { stdout } = await runInProcess(['manifests', ...flags]);
  expect(stdout).not.toMatch(/caBundle|yurtctl\.openyurt\.io|:latest|^status:/m);
  expect(loadAll(stdout)).toContainEqual({ apiVersion: 'v1', kind: 'Secret', metadata: expect.anything() });
  expect(JSON.parse((await runInProcess(['manifests', '-o', 'json', ...flags])).stdout).items).toEqual(loadAll(stdout));

  const used = [...stdout.matchAll(/ image: '(.*)'/g)].map(([, image]) => image);
  const listed = (await runInProcess(['images', ...flags])).stdout.trim().split('\n');
  // The hub is not among the manifests.
  const others = ['mirror.test/oy/yurthub:v1.7.0'];
  expect([listed, listed.length]).toEqual([expect.arrayContaining([...used, ...others]), used.length + others.length]);
});

test('a suggestion has something in common with what was typed', () => {
  expect(['zz', 'x', 'ab'].map((typed) => didYouMean(typed, ['a']))).toEqual(['', '', 'Did you mean a? ']);
});

test('the estimate of the time left allows for the width of the window', () => {
  const tally = new ProgressCounter(21);
  tally.start('canary', 0);
  tally.finish({ name: 'canary', role: 'edge', state: 'converted' }, 10_000);
  for (let index = 0; index < 10; index++) tally.start(`node-${index}`, 10_000);
  expect(tally.describe(10_000)).toBe('1/21 nodes done, 10 running, 0 failed, about 20s left');
});
