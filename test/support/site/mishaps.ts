import { readdirSync, rmSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import type { Host } from '../kubeadm/index.js';

export const CACHE = '/var/lib/yurtctl/hub/cache';
const WITHHELD = '/run/rig/settings/withheld';
const FILLER = '/var/lib/kubelet/filler';

/** From its next boot the host has no nameserver and no default route, and with `address` none of that either. */
export async function stopDhcp(host: Host, what: 'gateway' | 'address'): Promise<void> {
  await host.sh(`echo ${what} >${WITHHELD}`);
}

/** For a host that is off, as its DHCP client would at the boot. */
export function emptyResolver(host: Host): void {
  truncateSync(join(host.dir, 'disk/etc/resolv.conf'));
}

export async function startDhcp(host: Host, { address = host.address, nameserver = '10.77.0.1' } = {}): Promise<void> {
  await host.sh(`rm -f ${WITHHELD}; ip address replace ${address}/24 dev eth0; ip route replace default via 10.77.0.1
    echo nameserver ${nameserver} >/etc/resolv.conf`);
}

/** The files in a folder of the hub's cache, by their paths on this machine. */
export function cachedFiles(host: Host, folder = ''): string[] {
  const root = join(host.dir, 'disk', CACHE, folder);
  const paths = readdirSync(root, { recursive: true, encoding: 'utf8' }).map((name) => join(root, name));
  return paths.filter((path) => statSync(path, { throwIfNoEntry: false })?.isFile()).sort();
}

/** For a host that is off. */
export const DAMAGES: Record<string, (path: string) => void> = {
  emptied: (path) => truncateSync(path),
  cut: (path) => truncateSync(path, statSync(path).size >> 1),
  removed: (path) => rmSync(path),
};

/** Only for a host with a disk of its own. The kubelet evicts below 100 MiB, and the logs take whatever it frees. */
export async function fillDisk(host: Host): Promise<void> {
  const fill = `while sleep 1; do free=$(df --output=avail /var/lib/kubelet | tail -n 1)
    [ $free -lt 30000 ] || fallocate --length $((free - 20000))KiB ${FILLER}-$(date +%s); done`;
  await host.sh(
    'test "$(stat -fc %T /var/lib/kubelet)" = tmpfs; cat >/run/fill.sh; systemd-run --quiet --unit=fill sh /run/fill.sh',
    { input: fill },
  );
}

export async function freeDisk(host: Host): Promise<void> {
  await host.sh(`systemctl stop fill; rm -f ${FILLER}-*`);
}

export async function runsShop(host: Host): Promise<boolean> {
  return (await host.exec('pgrep', ['--full', '^(httpd -f|sh -c stock=)'])).code === 0;
}
