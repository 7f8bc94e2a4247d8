import { connect, createSecureContext, type SecureContext, type SecureContextOptions, type TLSSocket } from 'node:tls';
import { isSignedBy, nodeOf } from './identity.js';
import { MOST_PEERS, type PeerMessage } from './message.js';

const CONNECT_MS = 5000;

/** Sends this node's report to each peer: in full at each change, with heartbeats in between. */
export class PeerClient {
  private readonly links = new Map<string, { socket: TLSSocket; isOpen: boolean }>();
  private line = '';

  constructor(
    private readonly port: number,
    private readonly credentials: () => SecureContextOptions & { ca: string[] },
  ) {}

  say(message: PeerMessage): void {
    const line = `${JSON.stringify(message)}\n`;
    if (line !== this.line) this.send((this.line = line));
  }

  beat(): void {
    this.send('\n');
  }

  /** Does nothing where there is a connection to that node already. */
  dial(name: string, host: string): void {
    if (this.links.has(name) || this.links.size >= 2 * MOST_PEERS) return;
    const secureContext = this.secureContext();
    if (!secureContext) return;
    const socket = connect({ secureContext, host, port: this.port, rejectUnauthorized: false });
    const link = { socket, isOpen: false };
    const timer = setTimeout(() => socket.destroy(), CONNECT_MS);
    this.links.set(name, link);
    socket.on('secureConnect', () => {
      clearTimeout(timer);
      link.isOpen =
        nodeOf(socket) === name && isSignedBy(this.credentials().ca.join('\n'), socket.getPeerX509Certificate());
      if (link.isOpen) socket.setNoDelay().resume().write(this.line);
      else socket.destroy();
    });
    socket
      .on('error', () => undefined)
      .on('close', () => {
        clearTimeout(timer);
        this.links.delete(name);
      });
  }

  /** Closes the connection, since TCP's growing retransmit intervals would be slow to notice that the host is back. */
  hangUp(name: string): void {
    this.links.get(name)?.socket.destroy();
  }

  /** Returns undefined while the node's certificate is damaged, as by a power cut. */
  private secureContext(): SecureContext | undefined {
    try {
      return createSecureContext(this.credentials());
    } catch {
      return undefined;
    }
  }

  private send(text: string): void {
    for (const { socket, isOpen } of this.links.values()) {
      if (socket.writableNeedDrain && socket.writableLength > 2 ** 20) socket.destroy();
      else if (isOpen) socket.write(text);
    }
  }
}
