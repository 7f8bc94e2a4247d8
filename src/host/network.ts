import { existsSync } from 'node:fs';
import { readFile, writeFile } from 'node:fs/promises';
import { CNI_BIN } from './install.js';
import { mustRun } from './machine.js';
import { type Step, writing } from './steps.js';

const BRIDGE_SETTING = 'net.bridge.bridge-nf-call-iptables';
const NO_MODULE =
  "Pods cannot reach Services without the kernel module br_netfilter. Install your distribution's extra modules.";

const pathOf = (setting: string): string => `/proc/sys/${setting.replaceAll('.', '/')}`;

/** Loads br_netfilter and sets the sysctls that pod networking needs, now and after every boot. */
export function kernelSteps(hasIpv6: boolean): Step[] {
  const ipv6 = hasIpv6 ? ['net.bridge.bridge-nf-call-ip6tables', 'net.ipv6.conf.all.forwarding'] : [];
  const settings = [BRIDGE_SETTING, 'net.ipv4.ip_forward', ...ipv6];
  const loading: Step = {
    action: 'run',
    target: 'modprobe br_netfilter',
    perform: (machine) => mustRun(machine, ['modprobe', 'br_netfilter'], NO_MODULE),
  };
  const setting = (name: string): Step => ({
    action: 'write',
    target: pathOf(name),
    content: '1\n',
    async perform() {
      if ((await readFile(pathOf(name), 'utf8')) !== '1\n') await writeFile(pathOf(name), '1');
    },
  });
  return [
    ...(existsSync(pathOf(BRIDGE_SETTING)) ? [] : [loading]),
    writing('/etc/modules-load.d/yurtctl.conf', 'br_netfilter\n'),
    writing('/etc/sysctl.d/99-yurtctl.conf', settings.map((name) => `${name} = 1\n`).join('')),
    ...settings.map(setting),
  ];
}

/** Records for reset what flannel's pods will add. Left behind, its bridge would keep an address of the old range. */
export const expectingFlannel: Step['perform'] = async (_, recorder) => {
  for (const path of [`${CNI_BIN}/flannel`, '/etc/cni/net.d/10-flannel.conflist']) await recorder.expectFile(path);
  for (const link of ['cni0', 'flannel.1', 'flannel-v6.1']) {
    if (!existsSync(`/sys/class/net/${link}`)) await recorder.note('link', link);
  }
};
