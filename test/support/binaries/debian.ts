import { mkdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { mustRun, run } from '../run.js';
import { cacheDir, fillAtomically } from './cache.js';

/** The one on PATH, or else Debian's. Its package is only unpacked, since installing it would start a server. */
async function programOf(debianPackage: string, path: string): Promise<string> {
  if (await run(basename(path), ['--version']).catch(() => undefined)) return basename(path);
  const dir = join(cacheDir(), debianPackage);
  await fillAtomically(dir, async (draft) => {
    await mkdir(draft);
    const script = 'apt-get download -qq "$1" && dpkg-deb --fsys-tarfile *.deb | tar -x ".$2" && rm *.deb';
    await mustRun('sh', ['-c', script, 'sh', debianPackage, path], { cwd: draft });
  });
  return join(dir, path);
}

export const promtool = () => programOf('prometheus', '/usr/bin/promtool');
export const registryProgram = () => programOf('docker-registry', '/usr/bin/docker-registry');
