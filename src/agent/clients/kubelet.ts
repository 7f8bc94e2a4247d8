import { readFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { endianness } from 'node:os';
import { LOOPBACK } from '../paths.js';
import { linkOf, namesIn, startTicksIn } from '../processes.js';
import { readText } from '../system.js';

const LOOPBACK_IN_HEX = endianness() === 'LE' ? '0100007F' : '7F000001';
// The kernel's table is read in parts, so a change in between can hide a line.
const READINGS = 3;

interface Reading {
  /** By `LOCAL REMOTE`, as the table spells them. */
  inodes: Map<string, string>;
  /** What the kubelet's descriptors link to. */
  files: Set<string | undefined>;
}

const inHex = (port = 0): string => `${LOOPBACK_IN_HEX}:${port.toString(16).toUpperCase().padStart(4, '0')}`;

/**
 * Asks the kernel whether the other end of a connection is in the kubelet's process. A certificate would not do: the
 * kubelet has none while it renews its own, or once that has expired.
 */
export class KubeletSockets {
  private kubelet?: { pid: number; startedAt: number };
  private last: Promise<unknown> = Promise.resolve();
  private next?: Promise<Reading>;

  constructor(private readonly findPid: () => Promise<number | undefined>) {}

  readonly isKubelet = async ({ remoteAddress, remotePort, localPort }: Socket): Promise<boolean> => {
    for (let count = 0; count < READINGS && remoteAddress === LOOPBACK; count++) {
      const { inodes, files } = await this.nextReading();
      const inode = inodes.get(`${inHex(remotePort)} ${inHex(localPort)}`);
      if (inode !== undefined) return files.has(`socket:[${inode}]`);
    }
    return false;
  };

  /** All who wait share one, so a flood of connections costs the kubelet's no more than one reading's time. */
  private nextReading(): Promise<Reading> {
    this.next ??= this.last.then(() => {
      this.next = undefined;
      return this.read();
    });
    this.last = this.next.catch(() => undefined);
    return this.next;
  }

  private async read(): Promise<Reading> {
    const [table, pid] = await Promise.all([readFile('/proc/net/tcp', 'latin1'), this.pid()]);
    const lines = table.matchAll(new RegExp(`: (${LOOPBACK_IN_HEX}:\\w+ \\S+) 01(?: +\\S+){5} (\\d+)`, 'g'));
    const folder = `/proc/${pid ?? 'none'}/fd`;
    return {
      inodes: new Map([...lines].map(([, ends = '', inode = '']) => [ends, inode])),
      files: new Set(namesIn(folder).map((name) => linkOf(`${folder}/${name}`))),
    };
  }

  /** Another process may have taken the number since the kubelet ended. */
  private async pid(): Promise<number | undefined> {
    const startOf = (pid: number): number => startTicksIn(readText(`/proc/${pid}/stat`));
    if (this.kubelet && startOf(this.kubelet.pid) === this.kubelet.startedAt) return this.kubelet.pid;
    const pid = await this.findPid();
    this.kubelet = pid === undefined ? undefined : { pid, startedAt: startOf(pid) };
    return pid;
  }
}
