import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { mustRun, run } from '../run.js';
import { cacheDir, fillAtomically } from './cache.js';

/** The one on PATH, or else Debian's. That package is only unpacked, since installing it would start a server. */
export async function promtool(): Promise<string> {
  if (await run('promtool', ['--version']).catch(() => undefined)) return 'promtool';
  const dir = join(cacheDir(), 'prometheus');
  await fillAtomically(dir, async (draft) => {
    await mkdir(draft);
    const script = 'apt-get download -qq prometheus && dpkg-deb --fsys-tarfile *.deb | tar -x ./usr/bin/promtool && rm *.deb';
    await mustRun('sh', ['-c', script], { cwd: draft });
  });
  return join(dir, 'usr/bin/promtool');
}
