import { mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, test } from '@jest/globals';
import { fetchNodejs, requireNodejsSource } from '../../src/host/images/nodejs.js';
import type { Machine } from '../../src/host/machine.js';
import { run } from '../support/run.js';

const dir = mkdtempSync(join(tmpdir(), 'yurtctl-nodejs-'));
afterAll(() => rmSync(dir, { recursive: true }));

const onLinux = process.platform === 'linux' ? test : test.skip;
const { signal } = new AbortController();
const image = 'node:22-alpine';

const hostWith = (more: Partial<Machine> = {}): Machine => ({
  ...{ isLinux: true, isRoot: true, hostname: 'a', architecture: 'amd64', path: [], addresses: () => ({}) },
  run: ([program, ...args]) => run(program, args),
  ...more,
});

function folderWith(files: Record<string, string> = {}): string {
  const folder = mkdtempSync(join(dir, 'folder-'));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text, { mode: 0o644 });
  return folder;
}

test('without containerd, and with only a hub in --artifacts, join is refused with the remedy', async () => {
  await expect(
    requireNodejsSource(hostWith(), { image, artifacts: folderWith({ yurthub: '' }) }, signal),
  ).rejects.toMatchObject({
    code: 'NoNodejs',
    hint: expect.stringMatching(/`node` program .* --artifacts/),
  });
});

onLinux('an image that cannot be pulled is refused by name', async () => {
  const source = { image, criSocket: join(dir, 'absent.sock') };
  await expect(
    requireNodejsSource(hostWith({ path: [folderWith({ ctr: '' })] }), source, signal),
  ).rejects.toMatchObject({
    code: 'NoNodejs',
    message: expect.stringContaining(`cannot pull ${image}`),
  });
});

onLinux('a node in --artifacts needs no containerd, and no mode that lets it run', async () => {
  const [artifacts, root] = [folderWith({ node: '#!/bin/sh\ntest -s "$1" && touch "$2/digest"\n' }), folderWith()];
  await requireNodejsSource(hostWith(), { image, artifacts }, signal);
  await fetchNodejs(hostWith(), { image, artifacts }, root);
  expect(readdirSync(join(root, 'nodejs'))).toEqual(['digest']);
});

onLinux.each([
  ['does not match its sum', { node: '#!/bin/sh\n', 'node.sha256': '00' }, { code: 'ChecksumMismatch' }],
  ['does not run', { node: '#!/bin/sh\nexit 1\n' }, { hint: expect.stringContaining('built for this host') }],
])('a node in --artifacts that %s fails the join', async (_, files, error) => {
  await expect(fetchNodejs(hostWith(), { image, artifacts: folderWith(files) }, folderWith())).rejects.toMatchObject(
    error,
  );
});

test("the image is run from the runtime's own snapshotter, once an earlier join's container is gone", async () => {
  const ran: string[] = [];
  const machine = hostWith({
    run: async (argv) => {
      ran.push(argv.join(' '));
      return { code: argv.includes('delete') ? 1 : 0, stdout: '  snapshotter = "zfs"\n', stderr: '' };
    },
  });
  await fetchNodejs(machine, { image }, folderWith());
  expect(ran.slice(-2)).toEqual([
    expect.stringMatching(/containers delete yurtctl-nodejs$/),
    expect.stringMatching(/run --rm --snapshotter zfs .* docker.io\/library\/node:22-alpine yurtctl-nodejs node /),
  ]);
});
