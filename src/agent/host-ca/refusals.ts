import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { keyOf } from '../proxy/connections.js';

// A single hang-up may be a client's timeout, or a connection that it opened in reserve.
const HANG_UPS_OF_A_REFUSAL = 2;
const MOST_CLIENTS = 1000;

/** Finds the clients that refuse the host's certificate. Not every TLS library says so, but each then hangs up. */
export class Refusals {
  /** By client: how often it has hung up before its first request. -Infinity once it has made one. */
  private readonly hangUps = new Map<string, number>();
  /** The client of each connection that has brought no request yet. */
  private readonly silent = new Map<string, string>();

  readonly noteRequest = ({ socket }: IncomingMessage): void => this.count(keyOf(socket), -Infinity);

  watch(socket: Socket, client: string): Socket {
    const key = keyOf(socket);
    this.silent.set(key, client);
    return socket.on('close', () => this.count(key, 1));
  }

  has(client: string): boolean {
    return (this.hangUps.get(client) ?? 0) >= HANG_UPS_OF_A_REFUSAL;
  }

  private count(connection: string, hangUps: number): void {
    const client = this.silent.get(connection);
    if (!client) return;
    this.silent.delete(connection);
    const sum = (this.hangUps.get(client) ?? 0) + hangUps;
    this.hangUps.delete(client);
    const [oldest = ''] = this.hangUps.set(client, sum).keys();
    if (this.hangUps.size > MOST_CLIENTS) this.hangUps.delete(oldest);
  }
}
