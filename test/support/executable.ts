import { readdir } from 'node:fs/promises';
import { join } from 'node:path';
import { architecture } from './binaries/official.js';
import { mustRun } from './run.js';
import { ROOT } from './yurtctl.js';

/** Builds this machine's release in that folder, and unpacks it there. Gives the program's path. */
export async function buildExecutable(dir: string, ...flags: string[]): Promise<string> {
  await mustRun(process.execPath, [`${ROOT}build-executables.js`, '--out', dir, ...flags, `linux-${architecture}`]);
  const archive = (await readdir(dir)).find((name) => name.endsWith('.tar.gz'))!;
  await mustRun('tar', ['-xzf', archive], { cwd: dir });
  return join(dir, 'yurtctl');
}
