import { afterEach, beforeEach, expect, test } from '@jest/globals';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, mkdtemp, readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fillAtomically } from '../support/binaries/cache.js';
import { architecture, ETCD_VERSION, installFromReleases } from '../support/binaries/official.js';
import { ETCD_PROGRAMS, KUBERNETES_PROGRAMS } from '../support/binaries/programs.js';
import { mustRun } from '../support/run.js';

const PROGRAMS = [...KUBERNETES_PROGRAMS, ...ETCD_PROGRAMS].sort();
const KUBERNETES = `/kubernetes/v1.2.3/bin/linux/${architecture}`;
const ETCD = `/etcd/v${ETCD_VERSION}`;
const ETCD_FOLDER = `etcd-v${ETCD_VERSION}-linux-${architecture}`;

const sha256 = (data: string | Buffer) => createHash('sha256').update(data).digest('hex');
const script = (name: string) => `#!/bin/sh\necho ${name}\n`;

let dir: string;
let server: Server;
let published: Map<string, string | Buffer>;

beforeEach(async () => {
  dir = await mkdtemp(join(tmpdir(), 'yurtctl-download-'));
  published = new Map();
  for (const name of KUBERNETES_PROGRAMS) {
    published.set(`${KUBERNETES}/${name}`, script(name)).set(`${KUBERNETES}/${name}.sha256`, sha256(script(name)));
  }
  await mkdir(join(dir, ETCD_FOLDER));
  for (const name of [...ETCD_PROGRAMS, 'README.md']) {
    await writeFile(join(dir, ETCD_FOLDER, name), script(name), { mode: 0o755 });
  }
  await mustRun('tar', ['-czf', 'etcd.tar.gz', ETCD_FOLDER], { cwd: dir });
  const archive = await readFile(join(dir, 'etcd.tar.gz'));
  published.set(`${ETCD}/${ETCD_FOLDER}.tar.gz`, archive);
  published.set(`${ETCD}/SHA256SUMS`, `${sha256('')}  other.zip\n${sha256(archive)}  ${ETCD_FOLDER}.tar.gz\n`);

  server = createServer(({ url = '' }, response) => {
    response.writeHead(published.has(url) ? 200 : 404, { connection: 'close' }).end(published.get(url));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
});

afterEach(async () => {
  server.close();
  await rm(dir, { recursive: true });
});

function fillCache() {
  const site = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const sites = { kubernetes: `${site}/kubernetes`, etcd: `${site}/etcd` };
  return fillAtomically(join(dir, 'cache/release'), (draft) => installFromReleases(sites, '1.2.3', draft));
}

test('downloads that match their published sums become runnable programs', async () => {
  await fillCache();
  const bin = join(dir, 'cache/release/bin');
  expect((await readdir(bin)).sort()).toEqual(PROGRAMS);
  for (const name of PROGRAMS) expect(await mustRun(join(bin, name))).toBe(`${name}\n`);
});

test('two fills at once leave one whole entry', async () => {
  await Promise.all([fillCache(), fillCache()]);
  expect(await readdir(join(dir, 'cache'))).toEqual(['release']);
  expect((await readdir(join(dir, 'cache/release/bin'))).sort()).toEqual(PROGRAMS);
});

test.each([
  ['a changed Kubernetes binary', `${KUBERNETES}/kubelet`, /kubelet has SHA-256/],
  ['a changed etcd archive', `${ETCD}/${ETCD_FOLDER}.tar.gz`, /tar\.gz has SHA-256/],
  ['a list of sums without ours', `${ETCD}/SHA256SUMS`, /has no sum for/],
])('%s leaves nothing in the cache', async (_, path, message) => {
  published.set(path, 'something else');
  await expect(fillCache()).rejects.toThrow(message);
  expect(await readdir(join(dir, 'cache'))).toEqual([]);
});

test('a missing sum leaves nothing in the cache', async () => {
  published.delete(`${KUBERNETES}/kubectl.sha256`);
  await expect(fillCache()).rejects.toThrow(/kubectl\.sha256: HTTP 404/);
  expect(await readdir(join(dir, 'cache'))).toEqual([]);
});
