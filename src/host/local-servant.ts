import { existsSync } from 'node:fs';
import { copyFile, mkdir, readFile, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { messageOf, Refusal, YurtctlError } from '../errors.js';
import type { Task } from '../servant/actions.js';
import { parseVerdict } from '../servant/diagnosis.js';
import { scriptManifest, startBy } from '../servant/job.js';
import { obtain } from './artifacts.js';
import { joinHintFor } from './hints.js';
import { locate, type Machine, mustRun } from './machine.js';

// The servant's script, run with no pod. A folder stands where the pod's root file system would.

const HUB = 'usr/local/bin/yurthub';
const INSTALLED_SCRIPT = '/opt/yurtctl/servant/yurtctl-servant.sh';
const BY_HAND = "Copy the image's /usr/local/bin/yurthub into a folder, and pass --artifacts DIR.";

export interface HubSource {
  image: string;
  artifacts?: string;
  criSocket?: string;
}

export function offeredHub(artifacts: string | undefined): string | undefined {
  return artifacts && existsSync(join(artifacts, 'yurthub')) ? join(artifacts, 'yurthub') : undefined;
}

/** Has the runtime pull the image, so that one which cannot be had is found while the host is still untouched. */
export async function requireHubSource(
  machine: Machine,
  { image, artifacts, criSocket }: HubSource,
  signal: AbortSignal,
): Promise<void> {
  if (offeredHub(artifacts)) return;
  if (!locate(machine, 'ctr'))
    throw new Refusal('NoHub', `The hub can be taken from ${image} only through containerd`, BY_HAND);
  const { ensureImage } = await import('./images/runtime.js');
  const pull = async (): Promise<void> => {
    if (await ensureImage(socketOf(criSocket), image, signal)) return;
    // The containerd under Docker serves no kubelet.
    const [ctr, name] = [ctrImages(criSocket), fullName(image)];
    if (!(await mustRun(machine, [...ctr, 'list', '--quiet'])).split('\n').includes(name))
      await mustRun(machine, [...ctr, 'pull', '--hosts-dir', '/etc/containerd/certs.d', name]);
  };
  await pull().catch((error: unknown) => {
    const hint = `Give containerd the registry's CA and password, as docs/air-gap.md shows. Or: ${BY_HAND}`;
    throw new Refusal('NoHub', `This host cannot pull ${image}: ${messageOf(error)}`, hint);
  });
}

function ctrImages(criSocket: string | undefined): string[] {
  return ['ctr', '--address', socketOf(criSocket), '--namespace', 'k8s.io', 'images'];
}

function socketOf(criSocket = '/run/containerd/containerd.sock'): string {
  return criSocket.replace(/^unix:\/\//, '');
}

export async function fetchHub(
  machine: Machine,
  { image, artifacts, criSocket }: HubSource,
  root: string,
): Promise<void> {
  await mkdir(dirname(join(root, HUB)), { recursive: true });
  const offered = offeredHub(artifacts);
  if (offered) return copyFile(await obtain(machine, offered, root), join(root, HUB));

  // The runtime may have thrown the packed layers away, so they must be mounted from where it unpacked them.
  const { stdout: config } = await machine.run(['containerd', 'config', 'dump']);
  const snapshotter = /^\s*snapshotter = ["']([\w.-]+)["']/m.exec(config)?.[1] ?? 'overlayfs';
  const images = (verb: 'mount' | 'unmount', ...args: string[]): Promise<string> =>
    mustRun(machine, [...ctrImages(criSocket), verb, '--snapshotter', snapshotter, ...args], BY_HAND);
  // Outside the folder, whose removal must never reach into a mount.
  const mountPoint = '/run/yurtctl-hub-image';
  await mkdir(mountPoint, { recursive: true });
  await images('unmount', '--rm', mountPoint).catch(() => undefined);
  await images('mount', fullName(image), mountPoint);
  await copyFile(join(mountPoint, HUB), join(root, HUB)).finally(() => images('unmount', '--rm', mountPoint));
}

/** As the kubelet completes an image's name, which ctr does not. */
export function fullName(image: string): string {
  const [first = '', ...rest] = image.split('/');
  const hasRegistry = rest.length > 0 && /[.:]|^localhost$/.test(first);
  const named = hasRegistry ? image : `docker.io/${rest.length === 0 ? 'library/' : ''}${image}`;
  return /[:@][^/]*$/.test(named) ? named.replace(/:[^/:@]+@/, '@') : `${named}:latest`;
}

export interface LocalRun {
  task: Task;
  token: string;
  timeoutMs: number;
  /** By the API server's clock. */
  now: number;
}

/** Gives the time of the switch, and the whole verdict. On a failure the script has put the host back. */
export async function convertThisHost(
  machine: Machine,
  { task, token, timeoutMs, now }: LocalRun,
  root: string,
): Promise<{ switchedAt: number; verdict: string }> {
  const [id = '', secret = ''] = token.split('.');
  const scripts = Object.entries(scriptManifest().data as Record<string, string>).map(
    ([name, text]) => [`servant/${name}`, text] as const,
  );
  for (const [name, text] of [
    ...scripts,
    ['token/id', id],
    ['token/secret', secret],
    ['dev/termination-log', ''],
  ] as const) {
    await mkdir(dirname(join(root, name)), { recursive: true });
    await writeFile(join(root, name), text);
  }
  const env = {
    ...task.env,
    CONTAINER: root,
    POD_NAME: '',
    NODE_NAME: task.node,
    TIMEOUT: String(Math.ceil(timeoutMs / 1000)),
    START_BY: startBy(now, timeoutMs),
  };
  const { code, stderr } = await machine.run(['sh', join(root, 'servant/yurtctl-servant.sh'), 'convert'], env);
  const said = await readFile(join(root, 'dev/termination-log'), 'utf8');
  const verdict = parseVerdict(said);
  if (code === 0) return { switchedAt: Number(verdict.get('switchedAt')), verdict: said };
  const reason = verdict.get('reason') ?? 'ServantDied';
  const cause = verdict.get('message') ?? stderr.trim().split('\n').at(-1) ?? '';
  throw new YurtctlError(
    reason,
    `The host has joined, but is no edge node yet: ${cause}`,
    joinHintFor(reason, task.node),
  );
}

export function hasOwnHub(): boolean {
  return existsSync(INSTALLED_SCRIPT);
}

/** Gives false where the host has no hub of ours. */
export async function revertThisHost(machine: Machine): Promise<boolean> {
  if (!hasOwnHub()) return false;
  await mustRun(machine, ['sh', INSTALLED_SCRIPT, 'revert']);
  return true;
}
