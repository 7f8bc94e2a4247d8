import { createServer, type Server, type TLSSocket } from 'node:tls';
import * as v from 'valibot';
import { parseJson } from '../../stored.js';
import { nodeOf } from './identity.js';
import { MOST_PEERS, peerMessage } from './message.js';
import type { PeerTable } from './table.js';

// A node's 250 pods need a twentieth of this.
const LONGEST_LINE = 2 ** 19;
const IDLE_MS = 15_000;

/** Receives the peers' reports. Each uses its node's client certificate, and so can speak for no other node. */
export function peerListener(self: { nodeName: string; pool: string }, table: PeerTable): Server {
  const server = createServer({ requestCert: true, rejectUnauthorized: true, handshakeTimeout: IDLE_MS }, (socket) => {
    const name = nodeOf(socket);
    socket.on('error', () => undefined).setTimeout(IDLE_MS, () => socket.destroy());
    if (name === undefined || name === self.nodeName) return void socket.destroy();
    const address = (socket.remoteAddress ?? '').replace(/^::ffff:/, '');
    readLines(socket, (line) => {
      if (line === '') return table.noteHeartbeat(name);
      const message = v.safeParse(peerMessage, parseJson(line));
      if (!message.success) return false;
      if (message.output.pool === self.pool) return table.noteMessage(name, address, message.output);
      table.forget(name);
      return false;
    });
  });
  server.maxConnections = 4 * MOST_PEERS;
  return server.on('tlsClientError', (_, socket) => socket.destroy());
}

/** Ends the connection at a line that is refused or too long. */
function readLines(socket: TLSSocket, accept: (line: string) => boolean): void {
  let rest = '';
  socket.setEncoding('utf8').on('data', (text: string) => {
    const lines = (rest + text).split('\n');
    rest = lines.pop() ?? '';
    if (rest.length > LONGEST_LINE || !lines.every(accept)) socket.destroy();
  });
}
