import { fullName } from '../../cluster/pods/images.js';
import { messageOf, Refusal } from '../../errors.js';
import { locate, type Machine, mustRun } from '../machine.js';

/** Where join finds a program that a servant's pod would have in an image. */
export interface ProgramSource {
  image: string;
  artifacts?: string;
  criSocket?: string;
}

/** The parts of the error for a join that cannot get the program. */
export interface MissingFeatureOptions {
  code: string;
  /** The program's name, capitalized to begin a sentence. */
  what: string;
  byHand: string;
}

/** Has the runtime pull the image, so that a failed pull is found while the host is still untouched. */
export async function requireImage(
  machine: Machine,
  { image, criSocket }: ProgramSource,
  { code, what, byHand }: MissingFeatureOptions,
  signal: AbortSignal,
): Promise<void> {
  if (!locate(machine, 'ctr'))
    throw new Refusal(code, `${what} can be taken from ${image} only through containerd`, byHand);
  const { ensureImage } = await import('./runtime.js');
  const pull = async (): Promise<void> => {
    if (await ensureImage(socketOf(criSocket), image, signal)) return;
    // Docker's containerd has no CRI service, so ctr pulls the image.
    const [images, name] = [[...ctrAt(criSocket), 'images'], fullName(image)];
    if (!(await mustRun(machine, [...images, 'list', '--quiet'])).split('\n').includes(name))
      await mustRun(machine, [...images, 'pull', '--hosts-dir', '/etc/containerd/certs.d', name]);
  };
  await pull().catch((error: unknown) => {
    const hint = `Give containerd the registry's CA and password, as docs/install.md shows. Or: ${byHand}`;
    throw new Refusal(code, `This host cannot pull ${image}: ${messageOf(error)}`, hint);
  });
}

export function ctrAt(criSocket: string | undefined): string[] {
  return ['ctr', '--address', socketOf(criSocket), '--namespace', 'k8s.io'];
}

function socketOf(criSocket = '/run/containerd/containerd.sock'): string {
  return criSocket.replace(/^unix:\/\//, '');
}

/** Returns containerd's whole configuration as TOML, or undefined if containerd cannot print it. */
export async function readContainerdConfig(machine: Machine): Promise<string | undefined> {
  // In containerd 2.0.0 to 2.0.5, `dump` prints defaults for a version 2 file. Before 2.0 there is no `migrate`.
  for (const verb of ['migrate', 'dump']) {
    const { code, stdout } = await machine.run(['containerd', 'config', verb]);
    if (code === 0) return stdout;
  }
  return undefined;
}

/** Returns the runtime's snapshotter. ctr must use the same, since an image's compressed layers may be gone. */
export async function snapshotterOf(machine: Machine): Promise<string> {
  const config = (await readContainerdConfig(machine)) ?? '';
  return /^\s*snapshotter = ["']([\w.-]+)["']/m.exec(config)?.[1] ?? 'overlayfs';
}
