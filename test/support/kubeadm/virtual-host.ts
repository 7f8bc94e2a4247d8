import { copyFile, mkdir, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { run } from '../run.js';
import { HUB_LINK_UNIT, type RuntimeSettings } from './host-disk.js';
import { Host } from './host.js';
import { whyNoKubeadmCluster } from './requirements.js';
import { debianRootfs } from './rootfs.js';
import { SHARED_KUBERNETES, SHARED_NODE } from './shared-programs.js';

const PACKAGE_OF_TOOL = { 'qemu-system-x86_64': 'qemu-system-x86', mke2fs: 'e2fsprogs', ssh: 'openssh-client' };

export async function whyNoVirtualMachines(): Promise<string | undefined> {
  if (process.arch !== 'x64') return 'it needs amd64';
  for (const [tool, debianPackage] of Object.entries(PACKAGE_OF_TOOL)) {
    if ((await run('sh', ['-c', 'command -v "$1"', 'sh', tool])).code !== 0)
      return `${tool} is not on PATH; install the package ${debianPackage}`;
  }
  return whyNoKubeadmCluster();
}

const rigUnit = (number: number, address: string) => `[Unit]
Description=The network, and the way in for tests
Wants=network.target sys-subsystem-net-devices-eth1.device
Before=network.target
After=sys-subsystem-net-devices-eth1.device

[Service]
ExecStartPre=sh -ec 'modprobe br_netfilter; echo 1 >/proc/sys/net/ipv4/ip_forward; \\
  ip address add ${address}/24 dev eth0; ip link set eth0 up; ip route add default via 10.77.0.1; \\
  ip address add 10.78.${number}.2/24 dev eth1; ip link set eth1 up; dropbearkey -t ed25519 -f /run/host-key'
ExecStart=dropbear -F -r /run/host-key
`;

/** A worker with Debian's kernel under qemu: cgroup v2, real dummy links, and a power cut that loses unsynced writes. */
export class VirtualHost extends Host {
  static override readonly controlScript = 'vm.sh';
  // To read every file would take minutes without KVM.
  protected override readonly comparedFolders = ['/etc', '/opt', '/usr/lib/cni', '/var/lib'];
  // Disks that were made alike have the same inodes and stamps on files that differ.
  protected override readonly knownSums = new Map<string, string>();

  override async install(runtime: RuntimeSettings, isBlank: boolean): Promise<void> {
    await super.install(runtime, isBlank);
    const onDisk = async (path: string) => {
      await mkdir(dirname(join(this.dir, 'disk', path)), { recursive: true });
      return join(this.dir, 'disk', path);
    };
    const units = '/usr/lib/systemd/system';
    await rm(await onDisk(`${units}/sysinit.target.wants/${HUB_LINK_UNIT}`));
    await writeFile(await onDisk(`${units}/rig.service`), rigUnit(this.number, this.address));
    await symlink('../rig.service', await onDisk(`${units}/multi-user.target.wants/rig.service`));
    for (const name of ['kubelet', 'kubeadm', 'kube-proxy'])
      await copyFile(join(this.dir, '../kubernetes', name), await onDisk(`${SHARED_KUBERNETES}/${name}`));
    await copyFile(process.execPath, await onDisk(SHARED_NODE));
    await symlink(await debianRootfs(true), join(this.dir, 'rootfs'));
    await this.mustAct(['install']);
  }
}
