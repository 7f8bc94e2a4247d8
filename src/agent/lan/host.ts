import { createSocket } from 'node:dgram';
import { existsSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { pause } from '../../async.js';
import { type Log, readText, type Run } from '../system.js';

const ARP_ANSWERS_WITHIN_MS = 1500;
const DISCARD_PORT = 9;

/** The host's network. Unit tests pass their own. */
export interface Lan {
  run: Run;
  log: Log;
  /** The text of /proc/net/route. */
  routes: () => string;
  /** Returns the IPv4 addresses, with prefix, of the host's links that have a carrier. Starts no process. */
  cidrs: () => string[];
  hasNetworkManager: () => boolean;
  isAnswered: (address: string) => Promise<boolean>;
  now: () => number;
}

export const cidrsOfThisHost = (): string[] =>
  Object.values(networkInterfaces()).flatMap((all = []) =>
    all.flatMap(({ family, cidr }) => (family === 'IPv4' && cidr) || []),
  );

export function lanOfThisHost(run: Run, log: Log): Lan {
  return {
    ...{ run, log, now: () => performance.now() },
    routes: () => readText('/proc/net/route') ?? '',
    cidrs: cidrsOfThisHost,
    hasNetworkManager: () => existsSync('/run/NetworkManager/devices'),
    isAnswered,
  };
}

/** Whether a host on the LAN has this address. A datagram makes the kernel send ARP, so arping is not needed. */
export async function isAnswered(address: string): Promise<boolean> {
  const socket = createSocket('udp4').on('error', () => undefined);
  socket.send('', DISCARD_PORT, address, () => undefined);
  await pause(ARP_ANSWERS_WITHIN_MS);
  socket.close();
  const neighbours = (readText('/proc/net/arp') ?? '').split('\n').map((line) => line.split(/ +/));
  // The flag 2 marks an entry that is complete.
  return neighbours.some(([ip, , flags]) => ip === address && (Number(flags) & 2) !== 0);
}
