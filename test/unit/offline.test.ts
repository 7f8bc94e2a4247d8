import { expect, test } from '@jest/globals';
import { callsOf } from '../../src/cluster/pods/calls.js';
import { offlineSettings, readSettings } from '../../src/engine/settings.js';
import { parseRun } from '../support/commands.js';
import { runInProcess } from '../support/in-process.js';

test.each([
  ['', [true, true]],
  ['--no-local-dns', [false, true]],
  ['--keep-pod-ips=false', [true, false]],
  ['--no-local-dns --local-dns --keep-pod-ips --no-keep-pod-ips', [true, false]],
  ['--openyurt-version=v0.6.1', [false, false]],
])('a first conversion with %j has local DNS and kept addresses as %j', async (flags, expected) => {
  const { args } = await parseRun(`convert ${flags}`.trim().split(' '));
  const { localDns, keepPodIps } = offlineSettings(readSettings(args));
  expect([localDns, keepPodIps]).toEqual(expected);
});

test.each([
  ['--no-local-dns=false', 'takes no value'],
  ['--no-dry-run', 'Unknown flag'],
])('convert %s is refused', async (flag, message) => {
  expect(await runInProcess(['convert', flag])).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

test.each(['manifests', 'images'])('%s says what it cannot know of local DNS, unless that is off', async (command) => {
  expect((await runInProcess([command])).stderr).toMatch(/^note: .*CoreDNS/);
  expect(await runInProcess([command, '--no-local-dns', '--confine-nodes'])).toMatchObject({
    stdout: expect.not.stringContaining('local-dns'),
    stderr: '',
  });
});

test.each([
  ['A', 'http://stock.shop', ['shop/stock']],
  ['A', 'stock.shop.svc.cluster.local:80', ['shop/stock']],
  ['A', 'postgres://till:secret@db/sales', ['own/db']],
  ['A', 'a:9092,b:9092', ['own/a', 'own/b']],
  ['DB_HOST', 'db', ['own/db']],
  ['MODE', 'db', []],
  ['A', 'https://www.stock.example/shop', []],
])('the variable %s=%s calls %j', (name, value, expected) => {
  expect(callsOf('own', { name: 'main', env: [{ name, value }] })).toEqual(expected);
});

test('images lists Node.js for as long as hosts have a site agent', async () => {
  const off = ['confine-nodes', 'local-dns', 'keep-pod-ips', 'offline-start', 'private-hub'].map(
    (name) => `--no-${name}`,
  );
  const listsNodejs = async (...flags: string[]) => /^node:/m.test((await runInProcess(['images', ...flags])).stdout);
  expect([await listsNodejs(...off), await listsNodejs(...off, '--no-readiness-keeper')]).toEqual([true, false]);
});
