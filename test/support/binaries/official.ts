import { createHash } from 'node:crypto';
import { mkdir, open, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { mustRun } from '../run.js';
import { ETCD_PROGRAMS, KUBERNETES_PROGRAMS } from './programs.js';

export interface ReleaseSites {
  kubernetes: string;
  etcd: string;
}

export const OFFICIAL_SITES: ReleaseSites = {
  kubernetes: 'https://dl.k8s.io/release',
  etcd: 'https://github.com/etcd-io/etcd/releases/download',
};

export const ETCD_VERSION = '3.5.21';

const GO_ARCHITECTURES: Record<string, string> = { x64: 'amd64', ppc64: 'ppc64le' };
export const architecture = GO_ARCHITECTURES[process.arch] ?? process.arch;

/** Downloads Kubernetes and etcd into `prefix`/bin, checking each file against its published SHA-256 sum. */
export async function installFromReleases(sites: ReleaseSites, version: string, prefix: string): Promise<void> {
  const bin = join(prefix, 'bin');
  await mkdir(bin, { recursive: true });
  for (const program of KUBERNETES_PROGRAMS) {
    const url = `${sites.kubernetes}/v${version}/bin/linux/${architecture}/${program}`;
    const [sum = ''] = (await (await get(`${url}.sha256`)).text()).trim().split(/\s+/);
    await download(url, sum, join(bin, program));
  }
  await installEtcd(`${sites.etcd}/v${ETCD_VERSION}`, bin);
}

async function installEtcd(release: string, bin: string): Promise<void> {
  const folder = `etcd-v${ETCD_VERSION}-linux-${architecture}`;
  const name = `${folder}.tar.gz`;
  const sums = (await (await get(`${release}/SHA256SUMS`)).text()).split('\n').map((line) => line.split(/\s+\*?/));
  const sum = sums.find(([, file]) => file === name)?.[0];
  if (!sum) throw new Error(`${release}/SHA256SUMS has no sum for ${name}`);

  const archive = join(bin, name);
  await download(`${release}/${name}`, sum, archive);
  const members = ETCD_PROGRAMS.map((program) => `${folder}/${program}`);
  await mustRun('tar', ['-xzf', archive, '-C', bin, '--no-same-owner', '--strip-components=1', ...members]);
  await rm(archive);
}

async function download(url: string, publishedSum: string, path: string): Promise<void> {
  const response = await get(url);
  const hash = createHash('sha256');
  const file = await open(path, 'w', 0o755);
  try {
    for await (const chunk of response.body ?? []) {
      hash.update(chunk);
      await file.appendFile(chunk);
    }
  } finally {
    await file.close();
  }
  const sum = hash.digest('hex');
  if (sum !== publishedSum) throw new Error(`${url} has SHA-256 ${sum}, but ${publishedSum} is published`);
}

async function get(url: string): Promise<Response> {
  const response = await fetch(url).catch((error) => {
    throw new Error(`Cannot download ${url}: ${error.cause?.message ?? error.message}`);
  });
  if (!response.ok) throw new Error(`Cannot download ${url}: HTTP ${response.status}`);
  return response;
}
