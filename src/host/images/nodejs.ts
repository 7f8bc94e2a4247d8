import { existsSync } from 'node:fs';
import { chmod, copyFile, mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { readShipped } from '../../package.js';
import { obtain } from '../artifacts.js';
import { type Machine, mustRun } from '../machine.js';
import { fullName } from '../../cluster/pods/images.js';
import { ctrAt, type ProgramSource, requireImage, snapshotterOf } from './containerd.js';

const CONTAINER = 'yurtctl-nodejs';
const BY_HAND =
  'Put a `node` program of version 20.19 or later, built for this host, in a folder, and pass --artifacts DIR.';

function offeredNodejs(artifacts: string | undefined): string | undefined {
  return artifacts && existsSync(join(artifacts, 'node')) ? join(artifacts, 'node') : undefined;
}

export async function requireNodejsSource(machine: Machine, source: ProgramSource, signal: AbortSignal): Promise<void> {
  if (offeredNodejs(source.artifacts)) return;
  await requireImage(machine, source, { code: 'NoNodejs', what: "The site agent's Node.js", byHand: BY_HAND }, signal);
}

/** Makes `nodejs/` under `root`, as the init container of a servant's pod does. */
export async function fetchNodejs(machine: Machine, source: ProgramSource, root: string): Promise<void> {
  const [packer, folder] = [join(root, 'pack-nodejs.mjs'), join(root, 'nodejs')];
  await writeFile(packer, readShipped('dist/host/pack-nodejs.mjs'));
  await mkdir(folder);
  const offered = offeredNodejs(source.artifacts);
  if (!offered) return packInContainer(machine, source, packer, folder);

  // A copy is run, since a memory stick may keep no file modes, or be mounted noexec.
  const program = join(root, 'node');
  await copyFile(await obtain(machine, offered, root), program);
  await chmod(program, 0o755);
  await mustRun(machine, [program, packer, folder], BY_HAND);
  await rm(program);
}

/** Only a running Node.js can tell which of its image's libraries it needs. */
async function packInContainer(
  machine: Machine,
  { image, criSocket }: ProgramSource,
  packer: string,
  folder: string,
): Promise<void> {
  const [ctr, snapshotter] = [ctrAt(criSocket), await snapshotterOf(machine)];
  // The image's user need not be root. On the host, the folder above these keeps others out.
  await chmod(packer, 0o644);
  await chmod(folder, 0o777);
  // A join that was killed may have left its container.
  await machine.run([...ctr, 'tasks', 'delete', '--force', CONTAINER]);
  await machine.run([...ctr, 'containers', 'delete', CONTAINER]);
  const mounts = [
    `--mount=type=bind,src=${packer},dst=/pack-nodejs.mjs,options=rbind:ro`,
    `--mount=type=bind,src=${folder},dst=/nodejs,options=rbind:rw`,
  ];
  const run = [...ctr, 'run', '--rm', '--snapshotter', snapshotter, ...mounts, fullName(image), CONTAINER];
  await mustRun(machine, [...run, 'node', '/pack-nodejs.mjs', '/nodejs'], BY_HAND);
}
