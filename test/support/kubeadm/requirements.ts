import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { whyNoControlPlane } from '../binaries/index.js';
import { run } from '../run.js';
import { rootfsPath } from './rootfs.js';

const PACKAGE_OF_TOOL = {
  ip: 'iproute2',
  mount: 'mount',
  unshare: 'util-linux',
  nsenter: 'util-linux',
  setpriv: 'util-linux',
  flock: 'util-linux',
  pivot_root: 'util-linux',
};

/** Why this machine cannot run a kubeadm cluster in namespaces, if it cannot. */
export async function whyNoKubeadmCluster(): Promise<string | undefined> {
  return (await whyNoHosts()) ?? whyNoControlPlane();
}

/** The part of that which needs no download. */
export async function whyNoHosts(): Promise<string | undefined> {
  if (process.platform !== 'linux') return 'it needs Linux';
  if (process.getuid?.() !== 0) return 'it needs root';

  const tools = { ...PACKAGE_OF_TOOL, ...(existsSync(rootfsPath()) ? {} : { mmdebstrap: 'mmdebstrap' }) };
  for (const [tool, debianPackage] of Object.entries(tools)) {
    const { code } = await run('sh', ['-c', 'command -v "$1"', 'sh', tool]);
    if (code !== 0) return `${tool} is not on PATH; install the package ${debianPackage}`;
  }

  // Under cgroup v2, a group that holds processes cannot give controllers to groups below it.
  if (!/^\d+:memory:/m.test(await readFile('/proc/self/cgroup', 'utf8'))) {
    return 'it needs cgroup v1; use a virtual machine booted with systemd.unified_cgroup_hierarchy=0';
  }

  const { code, stderr } = await run('unshare', ['--net', '--mount-proc', '--pid', '--cgroup', '--fork', 'true']);
  if (code !== 0) return `it cannot make namespaces here (${stderr.trim()})`;
  return undefined;
}
