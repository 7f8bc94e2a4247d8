import { existsSync } from 'node:fs';
import { connect } from 'node:net';
import { Refusal } from '../errors.js';
import { readContainerdConfig } from './images/containerd.js';
import { CNI_BIN } from './install.js';
import type { Vip } from './keepalived.js';
import { locate, type Machine } from './machine.js';

const RUNTIME_SOCKETS = ['/run/containerd/containerd.sock', '/run/crio/crio.sock', '/run/cri-dockerd.sock'];

const DISTRIBUTIONS = {
  k3s: ['k3s', 'k3s-agent'],
  RKE2: ['rke2-server', 'rke2-agent'],
  k0s: ['k0scontroller', 'k0sworker'],
  MicroK8s: ['snap.microk8s.daemon-kubelite'],
};

export function requireRoot({ isLinux, isRoot }: Machine): void {
  if (!isLinux)
    throw new Refusal(
      'NotLinux',
      'This command changes the host that it runs on, which must be Linux',
      'Run it on that host.',
    );
  if (!isRoot)
    throw new Refusal('NotRoot', 'This command changes the host that it runs on, and needs root', 'Run it with sudo.');
}

/** Refuses a host that lacks what only its owner can provide, and returns warnings about the runtime's settings. */
export async function requireFit(
  machine: Machine,
  { criSocket, vip }: { criSocket?: string; vip?: Vip },
): Promise<string[]> {
  await requireNoDistribution(machine);
  const sockets = criSocket ? [criSocket.replace(/^unix:\/\//, '')] : RUNTIME_SOCKETS;
  const answers = await Promise.all(sockets.map(isListening));
  const lacking = [
    !existsSync('/run/systemd/system') && 'systemd',
    !answers.includes(true) &&
      `a running container runtime, such as containerd (nothing answers at ${sockets.join(', ')})`,
    ...['curl', 'flock', 'tar', ...(vip ? ['keepalived'] : [])].filter((program) => !locate(machine, program)),
    vip && !(vip.link in machine.addresses()) && `an interface ${vip.link} with an address, for vipConfiguration`,
  ].filter((item) => typeof item === 'string');
  if (lacking.length > 0) {
    throw new Refusal(
      'HostUnfit',
      `This host lacks ${lacking.join('; ')}`,
      "Install that from your distribution's packages, then run the same command again.",
    );
  }

  const config = await readContainerdConfig(machine);
  if (config === undefined) return [];
  return [
    !config.includes(CNI_BIN) &&
      `containerd does not look for CNI plugins in ${CNI_BIN}. Set its bin_dir, or pods may get no network.`,
    /SystemdCgroup = false/.test(config) &&
      'containerd has SystemdCgroup = false, and kubeadm gives the kubelet the systemd driver. Make them agree.',
  ].filter((warning) => warning !== false);
}

async function requireNoDistribution(machine: Machine): Promise<void> {
  for (const [name, units] of Object.entries(DISTRIBUTIONS)) {
    if ((await machine.run(['systemctl', 'is-active', '--quiet', ...units])).code !== 0) continue;
    const hint = `Use a host without it, or remove ${name} with its own tools.`;
    throw new Refusal('HostInUse', `This host runs ${name}, whose nodes yurtctl can neither make nor convert`, hint);
  }
}

function isListening(path: string): Promise<boolean> {
  return new Promise((resolve) => {
    const socket = connect(path, () => {
      socket.destroy();
      resolve(true);
    }).on('error', () => resolve(false));
  });
}
