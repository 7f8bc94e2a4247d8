import { mustRun } from '../run.js';

// Hosts and their containers see these through mounts, and images only link to them. A copy in each host's image
// store would take most of a cluster's start-up time. scripts/boot.sh makes the hosts' mounts.
export const SHARED_KUBERNETES = '/opt/k8s';
export const SHARED_NODE = '/opt/rig/node';

/** The text of containerd's `base_runtime_spec`: its own defaults, and the two mounts. */
export async function containerSpec(rootfs: string): Promise<string> {
  const spec = JSON.parse(await mustRun('chroot', [rootfs, 'ctr', 'oci', 'spec']));
  // CRI drops this limit of 1,024 open files only where there is no base spec.
  delete spec.process.rlimits;
  for (const path of [SHARED_KUBERNETES, SHARED_NODE]) {
    spec.mounts.push({ type: 'bind', source: path, destination: path, options: ['bind', 'ro'] });
  }
  return JSON.stringify(spec);
}
