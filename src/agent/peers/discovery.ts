import { createSocket, type Socket } from 'node:dgram';
import type { NetworkInterfaceInfo } from 'node:os';
import { isObjectName } from '../../names.js';
import { isInRange } from '../network.js';

type Links = Readonly<Record<string, readonly NetworkInterfaceInfo[] | undefined>>;

const CONTAINER_LINKS = /^(veth|cali|lxc|cni|docker|flannel)/;

/** Returns the broadcast addresses of this host's LANs or, if it has none, IPv6 link-local multicast addresses. */
export function lanAddresses(links: Links, podRanges: readonly string[]): string[] {
  const own = Object.entries(links)
    .flatMap(([link, addresses = []]) => (CONTAINER_LINKS.test(link) ? [] : addresses.map((one) => ({ ...one, link }))))
    .filter(({ internal, address }) => !internal && !podRanges.some((range) => isInRange(address, range)));
  const broadcasts = own
    .filter(({ family, netmask }) => family === 'IPv4' && netmask !== '255.255.255.255')
    .map(({ address, netmask }) => {
      const mask = netmask.split('.').map(Number);
      return address
        .split('.')
        .map((part, index) => Number(part) | (255 - (mask[index] ?? 0)))
        .join('.');
    });
  const multicasts = own.filter(({ family }) => family === 'IPv6').map(({ link }) => `ff02::1%${link}`);
  return [...new Set(broadcasts.length > 0 ? broadcasts : multicasts)];
}

/**
 * Finds the agents of one cluster and pool on the LAN. Anyone can send such a datagram, so it only tells whom to
 * dial: the connection proves the rest.
 */
export class Discovery {
  private readonly sockets: Record<'ipv4' | 'ipv6', Socket>;
  private readonly prefix: string;

  constructor(
    private readonly port: number,
    private readonly self: { nodeName: string; site: string },
    onNode: (name: string, address: string) => void,
  ) {
    this.prefix = `yurtctl/1 ${self.site} `;
    this.sockets = { ipv4: createSocket('udp4'), ipv6: createSocket({ type: 'udp6', ipv6Only: true }) };
    for (const socket of Object.values(this.sockets)) {
      socket.on('message', (bytes, { address }) => {
        const text = bytes.toString();
        const name = text.startsWith(this.prefix) ? text.slice(this.prefix.length) : '';
        if (isObjectName(name) && name !== self.nodeName) onNode(name, address);
      });
      // A host may lack either family.
      socket.on('error', () => undefined).bind(port, () => socket.setBroadcast(true));
    }
  }

  announce(addresses: readonly string[]): void {
    for (const address of addresses)
      this.sockets[address.includes(':') ? 'ipv6' : 'ipv4'].send(
        this.prefix + this.self.nodeName,
        this.port,
        address,
        () => undefined,
      );
  }
}
