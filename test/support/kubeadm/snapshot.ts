import { SHARED_KUBERNETES, SHARED_NODE } from './shared-programs.js';

const KUBELET_POD_STATE = ['pods', 'plugins*', 'pod-resources', 'device-plugins', 'checkpoints', '*_state'];

const LEFT_OUT = [
  ...['/proc', '/sys', '/dev', '/run', '/tmp', '/var/tmp/systemd-private-*', '/var/log'],
  ...['/var/lib/containerd', '/var/lib/cni', '/var/lib/etcd'],
  ...KUBELET_POD_STATE.map((name) => `/var/lib/kubelet/${name}`),
  // Large, and mounted read-only.
  ...[SHARED_KUBERNETES, SHARED_NODE],
];

const FIELDS = ['%p', '%y', '%m', '%U:%G', '%l', '%i %s', '%C@'];
const FIND = [
  ...['-ignore_readdir_race', '('],
  ...LEFT_OUT.flatMap((pattern) => ['-o', '-path', pattern]).slice(1),
  ...[')', '-prune', '-o', '-printf', FIELDS.map((field) => `${field}\\0`).join('')],
];

// Coreutils computes BLAKE2 several times as fast as SHA-256.
const SUM_EACH = ['xargs', '-0r', 'b2sum', '--length=256', '--zero'];

const TYPES: Record<string, string> = { f: 'file', d: 'directory', l: 'link' };

// Timestamps are coarse, so a file that changed this recently could change again and keep its stamp.
const SETTLED_AFTER_SECONDS = 2;

type RunOnHost = (args: string[], input?: string) => Promise<string>;

export async function snapshotFiles(
  folders: string[],
  sumsByVersion: Map<string, string>,
  runOnHost: RunOnHost,
): Promise<Record<string, string>> {
  const settledBefore = Date.now() / 1000 - SETTLED_AFTER_SECONDS;
  const entries = parseListing(await runOnHost(['find', ...folders, ...FIND]));

  const unread = entries.filter(({ type, version }) => type === 'f' && !sumsByVersion.has(version));
  const output = await runOnHost(SUM_EACH, unread.map(({ path }) => `${path}\0`).join(''));
  const sumsByPath = new Map(output.split('\0').map((line) => [line.slice(66), line.slice(0, 64)]));
  for (const { path, version, changed } of unread) {
    if (changed < settledBefore) sumsByVersion.set(version, sumsByPath.get(path)!);
  }

  return Object.fromEntries(
    entries.map(({ path, type, mode, owner, target, version }) => {
      const content = type === 'f' ? (sumsByPath.get(path) ?? sumsByVersion.get(version)) : target;
      return [path, `${TYPES[type] ?? type} ${mode} ${owner} ${content}`.trimEnd()];
    }),
  );
}

function parseListing(listing: string) {
  const fields = listing.split('\0');
  const entries = [];
  for (let at = 0; at + FIELDS.length < fields.length; at += FIELDS.length) {
    const [path = '', type = '', mode, owner, target, inodeAndSize, changed] = fields.slice(at, at + FIELDS.length);
    const version = `${path} ${inodeAndSize} ${changed}`;
    entries.push({ path, type, mode, owner, target, version, changed: Number(changed) });
  }
  return entries.sort((a, b) => (a.path < b.path ? -1 : 1));
}
