import { expect, test } from '@jest/globals';
import { callsOf } from '../../src/cluster/pods/calls.js';
import { gateIn, withGate } from '../../src/components/kube-proxy/gate.js';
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

test.each(['mode: ipvs\n', 'featureGates: null\n', 'featureGates:\r\n  WatchListClient: true\r\n', '{"mode":""}'])(
  'the gate can be turned off in %j, and taken out again',
  (text) => {
    const off = withGate(text, false);
    expect([gateIn(off), withGate(off, false), withGate(off, undefined).includes('featureGates')]).toEqual([
      false,
      off,
      false,
    ]);
  },
);

test.each(['a: [', 'just words', 'featureGates: 3'])('%j is no configuration, and is not edited', (text) => {
  expect(withGate(text, false)).toBe(text);
});
