import { readFile } from 'node:fs/promises';
import type { Socket } from 'node:net';
import { endianness } from 'node:os';
import type { SocketAddress } from '../peers/probe.js';
import { linkOf, namesIn } from '../processes.js';

// The kernel's table is read in parts, so a change in between can hide a line.
const READINGS = 3;
// An established connection over IPv4, which a socket of IPv6 may have too: its two ends, its user and its inode.
const MAPPED = '(?:0{16}(?:FFFF0000|0000FFFF))?';
const LINE = new RegExp(`: ${MAPPED}(\\w{8}:\\w+) ${MAPPED}(\\w{8}:\\w+) 01(?: +\\S+){3} +(\\d+) +\\d+ (\\d+)`, 'g');

interface Reading<T> {
  /** Keyed by `LOCAL REMOTE`, in the hex notation of /proc/net/tcp. */
  sockets: Map<string, { user: string; inode: string }>;
  /** The processes, keyed by the link target of each of their file descriptors. */
  owners: Map<string | undefined, T>;
}

/** The client end of a connection within this host. */
export interface Origin<T> {
  /** The address as the caller gave it, before any rule translated it. */
  called: SocketAddress;
  user: string;
  /** The process that owns the socket. Undefined if it is not among the candidate processes. */
  owner?: T;
}

function inHex({ address, port }: SocketAddress): string {
  const bytes = Buffer.from(address.split('.').map(Number));
  const host = (endianness() === 'LE' ? bytes.reverse() : bytes).toString('hex');
  return `${host}:${port.toString(16).padStart(4, '0')}`.toUpperCase();
}

/** Finds, through /proc, the user and process at the other end of a connection within this host. */
export class SocketOwners<T extends { pid: number }> {
  private last: Promise<unknown> = Promise.resolve();
  private next?: Promise<Reading<T>>;

  constructor(
    private readonly tables: readonly ('tcp' | 'tcp6')[],
    private readonly processes: () => Promise<T[]> | T[],
  ) {}

  /** Returns undefined unless the client connected to one of `addresses`. */
  async find(socket: Socket, addresses: readonly SocketAddress[]): Promise<Origin<T> | undefined> {
    const from = inHex({ address: socket.remoteAddress ?? '', port: socket.remotePort ?? 0 });
    for (let count = 0; count < READINGS; count++) {
      const { sockets, owners } = await this.nextReading();
      for (const called of addresses) {
        const found = sockets.get(`${from} ${inHex(called)}`);
        if (found) return { called, user: found.user, owner: owners.get(`socket:[${found.inode}]`) };
      }
    }
    return undefined;
  }

  /** Waiting callers share one read of /proc, so a flood of connections delays others by one read at most. */
  private nextReading(): Promise<Reading<T>> {
    this.next ??= this.last.then(() => {
      this.next = undefined;
      return this.read();
    });
    this.last = this.next.catch(() => undefined);
    return this.next;
  }

  private async read(): Promise<Reading<T>> {
    // A kernel without IPv6 has no table for it.
    const tables = this.tables.map((name) => readFile(`/proc/net/${name}`, 'latin1').catch(() => ''));
    const [processes, ...texts] = await Promise.all([this.processes(), ...tables]);
    const lines = [...texts.join('').matchAll(LINE)];
    const filesOf = (owner: T): [string | undefined, T][] =>
      namesIn(`/proc/${owner.pid}/fd`).map((name) => [linkOf(`/proc/${owner.pid}/fd/${name}`), owner]);
    return {
      sockets: new Map(
        lines.map(([, own = '', other = '', user = '', inode = '']) => [`${own} ${other}`, { user, inode }]),
      ),
      owners: new Map(processes.flatMap(filesOf)),
    };
  }
}
