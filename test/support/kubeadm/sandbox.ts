import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { mkdir, mkdtemp, readFile, writeFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { cacheDir } from '../binaries/index.js';

export const script = (name: string): string => fileURLToPath(new URL(`scripts/${name}`, import.meta.url));

export interface Sandbox {
  /** Holds all the cluster's files. Its last part also names the cluster's cgroups. */
  dir: string;
  /** The start of a command line that runs a program inside. */
  enter: [string, ...string[]];
  close(): Promise<void>;
}

/** Makes the namespaces that hold one cluster. They last until close(), or until this process ends. */
export async function openSandbox(): Promise<Sandbox> {
  // Not the temporary folder: that may be small, or a file system that cannot hold an overlay.
  const parent = join(cacheDir(), 'clusters');
  await mkdir(parent, { recursive: true });
  const dir = await mkdtemp(join(parent, 'yurtctl-'));

  // Detached, so that a signal to this process group does not end the one process that cleans up.
  const keeper = spawn(script('keeper.sh'), [dir], { detached: true });
  let complaints = '';
  keeper.stderr.setEncoding('utf8').on('data', (text) => (complaints += text));
  keeper.stdin.on('error', () => {});
  const exited = once(keeper, 'close').then(([code]) => code);

  const opened = await Promise.race([once(keeper.stdout, 'data').then(() => true), exited.then(() => false)]);
  if (!opened) throw new Error(`Cannot make the cluster's namespaces: ${complaints.trim()}`);

  // A cluster that nobody stops must not keep this process alive.
  const handles = [keeper, ...([keeper.stdin, keeper.stdout, keeper.stderr] as unknown as Socket[])];
  handles.forEach((handle) => handle.unref());

  return {
    dir,
    enter: [script('enter.sh'), dir],
    async close() {
      handles.forEach((handle) => handle.ref());
      keeper.stdin.end();
      const code = await exited;
      if (code !== 0) throw new Error(`The cluster's keeper exited with ${code}: ${complaints.trim()}`);
    },
  };
}

/** Each of a cluster's hosts weighs as much as a program that runs beside it, or a large cluster would starve. */
export const cpuShareOf = (hosts: number): number => hosts;

/** Sets the sandbox's share of a busy CPU, as a multiple of the default. */
export async function setCpuShare({ dir }: Sandbox, times: number): Promise<void> {
  const groups = (await readFile(join(dir, 'cgroups'), 'utf8')).trim().split('\n');
  // A machine has the first with cgroup v1, the second with v2, and neither if it delegates no CPU controller.
  for (const [file, usual] of Object.entries({ 'cpu.shares': 1024, 'cpu.weight': 100 })) {
    for (const path of groups.map((group) => join(group, file)).filter(existsSync))
      await writeFile(path, String(times * usual));
  }
}
