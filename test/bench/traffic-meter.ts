import { groupBy } from '../../src/collections.js';
import type { Host } from '../support/kubeadm/index.js';

/** Counters that only grow, by what they count. */
export type Reading = Map<string, number>;

const UNITS = { hub: 'yurthub', agent: 'yurtctl-site' };
const pidOf = (unit: string) => `$(systemctl show -P MainPID ${unit})`;

/** Counts the packets to and from the control plane, with their IP headers. The hosts share a LAN, which is no uplink. */
export async function installMeter(host: Host, controlPlane: Host): Promise<void> {
  const input = `table ip uplink {
    chain in { type filter hook prerouting priority raw; ip saddr ${controlPlane.address} counter; }
    chain out { type filter hook postrouting priority 300; ip daddr ${controlPlane.address} counter; }
  }\n`;
  await host.sh('nft --file -', { input });
}

export async function readUplink(host: Host): Promise<number> {
  const counters = (await host.sh('nft list table ip uplink')).matchAll(/bytes (\d+)/g);
  return [...counters].reduce((sum, [, bytes]) => sum + Number(bytes), 0);
}

/** What each program has received on its open connections to the API server, by `PROGRAM, PORT`. */
export async function readSockets(host: Host): Promise<Reading> {
  const text = await host.sh('ss --no-header --oneline -tinp state established dport = 6443 or dport = 443');
  const sockets = text.matchAll(/:(\d+) +\S+ +users:\(\("([^"]+)".*bytes_received:(\d+)/g);
  return new Map([...sockets].map(([, port, program, bytes]) => [`${program}, ${port}`, Number(bytes)]));
}

/** The bodies that the real hub has had from the API server, unpacked, by `CLIENT RESOURCE, VERB`. */
export async function readHub(host: Host): Promise<Reading> {
  const text = await host.sh(`systemd-run --quiet --pipe --slice=$(systemctl show -P Slice yurthub) \\
    curl -s http://127.0.0.1:10267/metrics`);
  const lines = text.matchAll(/traffic_collector\{client="([^"/]*)(.*?)",resource="(\w+)",(.*)\} (\S+)/g);
  return new Map(
    [...lines].map(([, client, version, resource, rest, bytes]) => [
      `${client.replace(/^multiplexer.*/, 'shared')} ${resource}, ${version} ${rest}`,
      Number(bytes),
    ]),
  );
}

/** The bytes that the hub and the agent have sent towards the disk. */
export function readWrites(host: Host): Promise<Reading> {
  return ofUnits(host, 'io', 'write_bytes');
}

/** Private memory, in KiB. */
export function readMemory(host: Host): Promise<Reading> {
  return ofUnits(host, 'status', 'RssAnon');
}

async function ofUnits(host: Host, file: string, field: string): Promise<Reading> {
  const read = async ([name, unit]: string[]): Promise<[string, number]> => [
    name,
    Number(await host.sh(`awk '/^${field}:/ { print $2 }' /proc/${pidOf(unit)}/${file}`)),
  ];
  return new Map(await Promise.all(Object.entries(UNITS).map(read)));
}

/** In kB, the largest first, and summed by what comes before a key's comma. */
export function growth(before: Reading, after: Reading): string {
  const grown = [...after].map(([key, value]) => ({ key, bytes: value - (before.get(key) ?? 0) }));
  return groupBy(grown, ({ key }) => key.split(',')[0])
    .map(([name, parts]) => ({ name, kB: Math.round(parts.reduce((sum, { bytes }) => sum + bytes, 0) / 1000) }))
    .filter(({ kB }) => kB > 0)
    .sort((a, b) => b.kB - a.kB)
    .map(({ name, kB }) => `${name} ${kB}`)
    .join(', ');
}
