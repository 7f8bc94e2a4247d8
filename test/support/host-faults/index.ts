import { readFile } from 'node:fs/promises';
import type { Host, KubeadmCluster } from '../kubeadm/index.js';
import { waitFor } from '../wait.js';

export const FAULTY_HUB = 'rig.invalid/faulty-hub:1';
export type HubFault = 'crashes' | 'never-ready' | 'carries-nothing' | 'only-leases' | 'no-watches';

const PAUSED_TOOLS = ['mv', 'rm', 'systemctl', 'curl'];
const source = (name: string) => readFile(new URL(name, import.meta.url), 'utf8');

export async function addFaultyHub(rig: KubeadmCluster): Promise<void> {
  await rig.addHubImage(FAULTY_HUB, await source('faulty-hub.cjs'));
}

export async function setHubFault(host: Host, fault: HubFault): Promise<void> {
  await host.sh('cat >/run/hub-fault', { input: fault });
}

/** Lets tests stop the servant after any step. The servant's script is the shipped one, and knows nothing of this. */
export async function installPauses(host: Host): Promise<void> {
  const links = PAUSED_TOOLS.map((tool) => `ln -s /opt/rig/pause.sh /usr/local/sbin/${tool}`).join('; ');
  await host.sh(`cat >/opt/rig/pause.sh; chmod +x /opt/rig/pause.sh; ${links}`, { input: await source('pause.sh') });
}

export interface Pause {
  reached(): Promise<unknown>;
  resume(): Promise<unknown>;
  /** SIGKILL to every process of the servant. */
  kill(): Promise<unknown>;
}

export async function pauseAfter(host: Host, command: RegExp): Promise<Pause> {
  await host.sh('rm -rf /run/pause; mkdir /run/pause; cat >/run/pause/pattern', {
    input: `${command.source.replaceAll('\\/', '/')}\n`,
  });
  return {
    reached: () =>
      waitFor(
        `the servant on ${host.name} to run ${command}`,
        () => host.sh('test -e /run/pause/held').then(() => true),
        { timeoutMs: 240_000 },
      ),
    resume: () => host.sh('rm /run/pause/held'),
    kill: () => host.sh('kill -9 -"$(cat /run/pause/group)"'),
  };
}
