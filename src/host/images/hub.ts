import { existsSync } from 'node:fs';
import { copyFile, mkdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { obtain } from '../artifacts.js';
import { type Machine, mustRun } from '../machine.js';
import { fullName } from '../../cluster/pods/images.js';
import { ctrAt, type ProgramSource, requireImage, snapshotterOf } from './containerd.js';

const HUB = 'usr/local/bin/yurthub';
const BY_HAND = "Copy the image's /usr/local/bin/yurthub into a folder, and pass --artifacts DIR.";

export function offeredHub(artifacts: string | undefined): string | undefined {
  return artifacts && existsSync(join(artifacts, 'yurthub')) ? join(artifacts, 'yurthub') : undefined;
}

export async function requireHubSource(machine: Machine, source: ProgramSource, signal: AbortSignal): Promise<void> {
  if (offeredHub(source.artifacts)) return;
  await requireImage(machine, source, { code: 'NoHub', what: 'The hub', byHand: BY_HAND }, signal);
}

/** Copies the hub's binary to the path below `root` that it has in its image. */
export async function fetchHub(
  machine: Machine,
  { image, artifacts, criSocket }: ProgramSource,
  root: string,
): Promise<void> {
  await mkdir(dirname(join(root, HUB)), { recursive: true });
  const offered = offeredHub(artifacts);
  if (offered) return copyFile(await obtain(machine, offered, root), join(root, HUB));

  const snapshotter = await snapshotterOf(machine);
  const images = (verb: 'mount' | 'unmount', ...args: string[]): Promise<string> =>
    mustRun(machine, [...ctrAt(criSocket), 'images', verb, '--snapshotter', snapshotter, ...args], BY_HAND);
  // The mount point is outside `root`, whose removal must never reach into a mount.
  const mountPoint = '/run/yurtctl-hub-image';
  await mkdir(mountPoint, { recursive: true });
  await images('unmount', '--rm', mountPoint).catch(() => undefined);
  await images('mount', fullName(image), mountPoint);
  await copyFile(join(mountPoint, HUB), join(root, HUB)).finally(() => images('unmount', '--rm', mountPoint));
}
