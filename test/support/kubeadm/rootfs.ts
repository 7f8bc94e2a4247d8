import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { cacheDir, fillAtomically } from '../binaries/index.js';
import { mustRun, run } from '../run.js';

const SUITE = 'bookworm';

const PACKAGES = [
  ...['systemd', 'systemd-sysv', 'dbus', 'procps', 'mount', 'curl', 'openssl', 'busybox-static'],
  ...['containerd', 'runc', 'containernetworking-plugins', 'iproute2', 'iptables', 'nftables', 'conntrack'],
  // For the floating address of `yurtctl init`.
  'keepalived',
  // For Node.
  ...['libstdc++6', 'libatomic1'],
];

const OPTIONS = [
  '--mode=root',
  '--variant=essential',
  '--dpkgopt=force-unsafe-io',
  ...['doc', 'locale', 'man'].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`),
  `--include=${PACKAGES.join(',')}`,
  SUITE,
];

export function rootfsPath(): string {
  const recipe = createHash('sha256').update(OPTIONS.join('\n')).digest('hex').slice(0, 12);
  return join(cacheDir(), `rootfs-${recipe}`);
}

/** The Debian root file system that all hosts share, read-only. Built on first use. */
export async function debianRootfs(): Promise<string> {
  await fillAtomically(rootfsPath(), async (draft) => {
    // In namespaces of its own, so that an interrupted build leaves no mount or process.
    const confined = ['--pdeathsig=KILL', 'unshare', '--mount-proc', '--pid', '--fork', '--kill-child'];
    await mustRun('setpriv', [...confined, 'mmdebstrap', ...OPTIONS, draft, ...(await configuredMirror())]);
  });
  return rootfsPath();
}

/** This machine's own mirror of the suite, if it has one; else mmdebstrap picks. */
async function configuredMirror(): Promise<string[]> {
  const query = ['indextargets', '--format', '$(REPO_URI)', 'Origin: Debian', `Codename: ${SUITE}`];
  const { stdout } = await run('apt-get', query);
  return stdout.split('\n').filter(Boolean).slice(0, 1);
}
