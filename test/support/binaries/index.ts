import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { mustRun } from '../run.js';
import { cacheDir, fillAtomically } from './cache.js';
import { findCondaClient, installFromCondaForge } from './conda.js';
import { installFromReleases, OFFICIAL_SITES } from './official.js';
import { ETCD_PROGRAMS, KUBERNETES_PROGRAMS } from './programs.js';

export { cacheDir, fillAtomically };

const DEFAULT_VERSION = '1.34.3';

/** The patch release that a bare minor stands for. */
const PATCH_RELEASES: Record<string, string> = { '1.18': '1.18.8', '1.22': '1.22.4', '1.34': DEFAULT_VERSION };

export interface KubernetesBinaries {
  dir: string;
  /** With no leading v. */
  version: string;
}

/** Finds Kubernetes and etcd in $KUBERNETES_BIN_DIR, or else in the cache, which it fills on first use. */
export async function kubernetesBinaries(wanted?: string): Promise<KubernetesBinaries> {
  if (process.env.KUBERNETES_BIN_DIR) return inspect(resolve(process.env.KUBERNETES_BIN_DIR));

  const version = wantedVersion(wanted);
  const prefix = join(cacheDir(), `kubernetes-${version}`);
  await fillAtomically(prefix, async (draft) => {
    if (process.platform !== 'linux') throw new Error('Kubernetes publishes its server binaries for Linux only');
    const client = await findCondaClient();
    if (client) await installFromCondaForge(client, version, draft);
    else await installFromReleases(OFFICIAL_SITES, version, draft);
    await inspect(join(draft, 'bin'));
  });
  return { dir: join(prefix, 'bin'), version };
}

/** The N of the Kubernetes 1.N under test. It is synchronous, so that a test file can choose its tests by it. */
export function kubernetesMinor(): number {
  const dir = process.env.KUBERNETES_BIN_DIR;
  const version = dir ? execFileSync(join(dir, 'kube-apiserver'), ['--version']).toString() : wantedVersion();
  return Number(/1\.(\d+)\./.exec(version)?.[1]);
}

function wantedVersion(wanted = process.env.KUBERNETES_VERSION): string {
  const given = (wanted || DEFAULT_VERSION).replace(/^v/, '');
  const version = PATCH_RELEASES[given] ?? given;
  if (/^\d+\.\d+\.\d+$/.test(version)) return version;
  const minors = Object.keys(PATCH_RELEASES).join(', ');
  throw new Error(`KUBERNETES_VERSION is "${given}"; give ${minors}, or a full version such as ${DEFAULT_VERSION}`);
}

/** Why this machine cannot have the binaries, if it cannot. The only way to know is to get them. */
export async function whyNoControlPlane(wanted?: string): Promise<string | undefined> {
  try {
    await kubernetesBinaries(wanted);
    return undefined;
  } catch (error) {
    return `${(error as Error).message}. Set KUBERNETES_BIN_DIR to a folder with the Kubernetes and etcd binaries.`;
  }
}

async function inspect(dir: string): Promise<KubernetesBinaries> {
  const missing = [...KUBERNETES_PROGRAMS, ...ETCD_PROGRAMS].filter((program) => !existsSync(join(dir, program)));
  if (missing.length > 0) throw new Error(`${dir} lacks ${missing.join(', ')}`);
  const banner = await mustRun(join(dir, 'kube-apiserver'), ['--version']);
  const version = /v(\d+\.\d+\.\d+)/.exec(banner)?.[1];
  if (!version) throw new Error(`${dir}/kube-apiserver gives no version: ${banner.trim()}`);
  return { dir, version };
}
