import { expect } from '@jest/globals';
import type { EdgeCluster } from '../edge-cluster.js';
import type { Host } from '../kubeadm/index.js';
import { waitFor } from '../wait.js';
import type { STEP } from './index.js';

export type Step = keyof typeof STEP;

export const STEPS: Record<'convert' | 'upgrade' | 'revert', Step[]> = {
  convert: [
    'guard started',
    'originals recorded',
    'scripts installed',
    'hub copied',
    'armed',
    'hub unit written',
    'hub started',
    'site unit written',
    'site started',
    'kubelet stopped',
    'drop-in written',
    'kubelet started',
    'proof begun',
    'confirmed',
  ],
  upgrade: [
    'hub copied',
    'armed',
    'hub unit written',
    'hub started',
    'site unit written',
    'site started',
    'kubelet stopped',
    'kubelet started',
    'proof begun',
    'confirmed',
  ],
  revert: [
    'armed',
    'kubelet stopped',
    'drop-in removed',
    'kubelet started',
    'proof begun',
    'confirmed',
    'hub stopped',
    'marked as removed',
  ],
};

/** One generation, nothing pending, and the hub that runs is the one on record. */
export async function expectOnHub(cluster: EdgeCluster, host: Host, flag: string): Promise<void> {
  await waitFor(`${host.name} to settle`, () =>
    host
      .sh(
        'cd /var/lib/yurtctl; test ! -e pending -a ! -e undoing; test "$(cd /opt/yurtctl; echo hub-*)" = "$(head -n 1 current)"',
      )
      .then(() => true),
  );
  await cluster.waitUntilWorking(host, 'hub');
  const [program, ...args] = (await cluster.hubArguments(host)).filter((arg) => arg !== '/opt/rig/node');
  expect([program, args]).toEqual([
    `/opt/yurtctl/${(await host.sh('head -n 1 /var/lib/yurtctl/current')).trim()}/yurthub`,
    expect.arrayContaining([flag]),
  ]);
  await host.sh('systemctl is-enabled yurthub; systemctl is-enabled yurtctl-guard; systemctl is-active yurtctl-guard');
}
