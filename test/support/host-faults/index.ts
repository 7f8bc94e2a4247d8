import { readFile } from 'node:fs/promises';
import { expect } from '@jest/globals';
import type { EdgeCluster } from '../edge-cluster.js';
import type { Host, KubeadmCluster } from '../kubeadm/index.js';
import type { RunResult } from '../run.js';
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

const DIRECT_KUBECONFIG = '/etc/kubernetes/kubelet.conf';
const DIRECT_PATH_FAULTS = {
  'wrong-port': 's/:6443/:1/',
  // The servant's own probe gets through, and only the kubelet does not.
  'wrong-tls-name': 's|^    server:.*|&\\n    tls-server-name: wrong.invalid|',
};

export async function breakDirectPath(host: Host, fault: keyof typeof DIRECT_PATH_FAULTS): Promise<void> {
  await host.sh(`cp -p ${DIRECT_KUBECONFIG} /run/original; sed -i '${DIRECT_PATH_FAULTS[fault]}' ${DIRECT_KUBECONFIG}`);
}

export async function mendDirectPath(host: Host): Promise<void> {
  await host.sh(`cp -p /run/original ${DIRECT_KUBECONFIG}`);
}

// Each step of the servant, by the command that ends it.
export const STEP = {
  'guard started': /^systemctl start yurtctl-guard/,
  'originals recorded': /^mv .*\/original-kubeconfig$/,
  'scripts installed': /^mv .*\/format$/,
  'hub copied': /^mv .*\/yurthub$/,
  armed: /^mv .*\/pending$/,
  'hub unit written': /^mv .*\/yurthub.service$/,
  'hub started': /^systemctl restart yurthub/,
  'site unit written': /^mv .*\/yurtctl-site.service$/,
  'site started': /^systemctl restart yurtctl-site/,
  'kubelet stopped': /^systemctl stop kubelet/,
  'drop-in written': /^mv .*\/zz-yurtctl.conf$/,
  'drop-in removed': /^rm .*\/zz-yurtctl.conf$/,
  'kubelet started': /^systemctl restart kubelet/,
  'proof begun': /^curl .*PATCH/,
  confirmed: /^mv .*\/current$/,
  'hub stopped': /^systemctl stop yurthub/,
  'marked as removed': /^rm -f \/var\/lib\/yurtctl\/format$/,
};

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

/** Ends the run once its servants are paused. With the Jobs gone, neither yurtctl nor a second pod can help the nodes. */
export async function abandon(
  { rig }: EdgeCluster,
  run: Promise<RunResult>,
  pauses: Pick<Pause, 'reached'>[],
): Promise<void> {
  await Promise.all(pauses.map((pause) => pause.reached()));
  await rig.kubectl('delete', 'jobs', '--namespace=kube-system', '--all', '--cascade=orphan');
  expect((await run).code).toBe(1);
}

export async function deleteServantPods({ rig }: EdgeCluster): Promise<void> {
  await rig.kubectl('delete', 'pods', '--namespace=kube-system', '--selector=app.kubernetes.io/name=yurtctl-servant');
}
