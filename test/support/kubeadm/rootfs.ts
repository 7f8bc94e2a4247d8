import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { cacheDir, fillAtomically } from '../binaries/index.js';
import { mustRun, run } from '../run.js';

const SUITE = 'bookworm';

const PACKAGES = [
  ...['systemd', 'systemd-sysv', 'dbus', 'procps', 'mount', 'curl', 'openssl', 'ca-certificates', 'busybox-static'],
  ...['containerd', 'runc', 'containernetworking-plugins', 'iproute2', 'iptables', 'nftables', 'conntrack'],
  // For the floating address of `yurtctl init`.
  'keepalived',
  // For Calico's image, and for hosts with systemd-resolved.
  ...['ipset', 'runit', 'systemd-resolved'],
  // For Node.
  ...['libstdc++6', 'libatomic1'],
];

const FOR_BOOTING = ['linux-image-cloud-amd64', 'udev', 'kmod', 'dropbear-bin'];

const optionsFor = (isVirtual: boolean) => [
  '--mode=root',
  '--variant=essential',
  '--dpkgopt=force-unsafe-io',
  ...['doc', 'locale', 'man'].map((folder) => `--dpkgopt=path-exclude=/usr/share/${folder}/*`),
  `--include=${[...PACKAGES, ...(isVirtual ? FOR_BOOTING : [])].join(',')}`,
  SUITE,
];

export function rootfsPath(isVirtual = false): string {
  const recipe = createHash('sha256').update(optionsFor(isVirtual).join('\n')).digest('hex').slice(0, 12);
  return join(cacheDir(), `rootfs-${recipe}`);
}

/** The Debian root file system that all hosts share, read-only. Built on first use. */
export async function debianRootfs(isVirtual = false): Promise<string> {
  await fillAtomically(rootfsPath(isVirtual), async (draft) => {
    // In namespaces of its own, so that an interrupted build leaves no mount or process.
    const confined = ['--pdeathsig=KILL', 'unshare', '--mount-proc', '--pid', '--fork', '--kill-child'];
    await mustRun('setpriv', [
      ...confined,
      'mmdebstrap',
      ...optionsFor(isVirtual),
      draft,
      ...(await configuredMirror()),
    ]);
  });
  return rootfsPath(isVirtual);
}

/** This machine's own mirror of the suite, if it has one; else mmdebstrap picks. */
async function configuredMirror(): Promise<string[]> {
  const query = ['indextargets', '--format', '$(REPO_URI)', 'Origin: Debian', `Codename: ${SUITE}`];
  const { stdout } = await run('apt-get', query);
  return stdout.split('\n').filter(Boolean).slice(0, 1);
}
