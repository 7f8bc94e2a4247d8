import type { Host, KubeadmCluster } from '../kubeadm/index.js';
import { waitFor } from '../wait.js';

export interface Link {
  roundTripMs?: number;
  /** Each way. */
  lossPercent?: number;
  /** Towards the host. */
  kbitPerSecond?: number;
}

const LINKS = '/run/bad-links.json';
// Node.js has no ioctl, so Perl makes the link and hands it on. 0x1001 is IFF_TUN with IFF_NO_PI.
const OPEN_TUN = `$^F = 9; open(my $tun, '+<', '/dev/tun') or die $!; ioctl($tun, 0x400454ca, my $request = pack('Z16 s x22', 'slow', 0x1001)) or die $!;
  exec '/opt/rig/node', '/run/slow.cjs', fileno($tun)`;
const DELAY = `const fs = require('fs'), tun = Number(process.argv[2]), freeAt = {};
  const next = (packet = Buffer.alloc(2000)) => fs.read(tun, packet, (_, size) => {
    const to = packet.subarray(16, 20).join('.'), now = Date.now();
    const { roundTripMs = 0, kbitPerSecond = Infinity } = JSON.parse(fs.readFileSync('${LINKS}', 'utf8'))[to] ?? {};
    const sentAt = Math.max(now, freeAt[to] ?? 0) + (8 * size) / kbitPerSecond;
    // A modem's buffer holds two seconds.
    if (sentAt - now < 2000) setTimeout(() => fs.writeSync(tun, packet, 0, size), (freeAt[to] = sentAt) - now + roundTripMs);
    next();
  });
  next();`;

/** Spoils the way between workers and the control plane, packet by packet. Some kernels have no netem. */
export class BadLinks {
  private readonly links: Record<string, Link> = {};

  private constructor(private readonly cloud: Host) {}

  static async open({ controlPlane: cloud }: KubeadmCluster): Promise<BadLinks> {
    await cloud.sh(`cat >/run/slow.cjs; echo {} >${LINKS}; mknod /dev/tun c 10 200`, { input: DELAY });
    await cloud.sh('cat >/run/slow.pl; systemd-run --quiet --unit=slow perl /run/slow.pl', { input: OPEN_TUN });
    await waitFor('the slow link', () => cloud.sh('ip link set slow up; echo up'));
    await cloud.sh(`ip route add default dev slow table 7; cd /proc/sys/net/ipv4/conf
      echo 1 >slow/accept_local; echo 0 >slow/rp_filter; echo 0 >all/rp_filter`);
    return new BadLinks(cloud);
  }

  /** With no link given, it is sound again. */
  async set({ address }: Host, link?: Link): Promise<void> {
    const rule = `to ${address} iif lo table 7`;
    const change = !link === !this.links[address] ? '' : `ip rule ${link ? 'add' : 'delete'} ${rule}`;
    if (link) this.links[address] = link;
    else delete this.links[address];
    const losses = (side: string) =>
      Object.entries(this.links).map(([to, { lossPercent }]) =>
        lossPercent ? `ip ${side} ${to} numgen random mod 100 < ${lossPercent} drop;` : '',
      );
    const input = `table ip bad-link; flush table ip bad-link; table ip bad-link {
      chain in { type filter hook prerouting priority raw; iifname slow notrack; ${losses('saddr').join(' ')} }
      chain out { type filter hook forward priority raw; ${losses('daddr').join(' ')} }
    }\n`;
    const save = `echo '${JSON.stringify(this.links)}' >${LINKS}.new; mv ${LINKS}.new ${LINKS}`;
    await this.cloud.sh(`nft --file -; ${save}; ${change}`, { input });
  }
}
