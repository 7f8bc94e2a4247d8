import type { Socket } from 'node:net';

const UNKNOWN = '';
// Each watch is a connection, and an operator may have hundreds.
const LIMITS = { unknown: 128, ofAnAccount: 512 };

// A TLS socket has the addresses of the one beneath it.
export const keyOf = ({ remoteAddress, remotePort, localPort }: Socket): string =>
  [remoteAddress, remotePort, localPort].join();

/** Limits connections per client, so that a flood closes the flooder's oldest ones and locks nobody else out. */
export class Connections {
  private readonly open = new Map<string, { socket: Socket; holder: string }>();
  /** The open sockets of each client, oldest first. */
  private readonly held = new Map<string, Set<Socket>>();

  constructor(private readonly limits = LIMITS) {}

  add(socket: Socket): void {
    const [key, entry] = [keyOf(socket), { socket, holder: UNKNOWN }];
    this.open.set(key, entry);
    this.hold(entry);
    socket.on('close', () => {
      if (this.open.get(key) === entry) this.open.delete(key);
      this.release(entry);
    });
  }

  /** Counts the connection against `holder`, once its client has been identified. */
  assign(secured: Socket, holder: string): void {
    const entry = this.open.get(keyOf(secured));
    if (entry?.holder !== UNKNOWN) return;
    this.release(entry);
    this.hold(Object.assign(entry, { holder }));
  }

  private hold({ socket, holder }: { socket: Socket; holder: string }): void {
    const sockets = this.held.get(holder) ?? new Set();
    const [oldest = socket] = sockets.add(socket);
    this.held.set(holder, sockets);
    if (sockets.size > (holder === UNKNOWN ? this.limits.unknown : this.limits.ofAnAccount))
      sockets.delete(oldest.destroy());
  }

  private release({ socket, holder }: { socket: Socket; holder: string }): void {
    const sockets = this.held.get(holder);
    if (sockets?.delete(socket) && sockets.size === 0) this.held.delete(holder);
  }
}
