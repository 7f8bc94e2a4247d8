import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import { createServer as createListener, type Socket } from 'node:net';
import type { Server as TlsServer } from 'node:tls';
import { pause } from '../../async.js';
import { LOOPBACK, PORTS } from '../paths.js';
import type { Forwarder } from './forward.js';
import { isOpenToPods } from './redirect.js';

// A Go client can race with a server that drops an idle connection.
const PATIENT = { keepAliveTimeout: 0, requestTimeout: 0 };
const LINK_POLL_MS = 500;

/** Listens for the kubelet, and for the clients that would have reached the hub's TLS port. */
export async function listenForClients(
  handler: RequestListener,
  forwarder: Forwarder,
  hubAddress: string,
): Promise<{ tls: TlsServer; serveTls: (socket: Socket) => void }> {
  const [plain, tls] = [createServer(PATIENT, handler), createTlsServer(PATIENT, handler)];
  for (const server of [plain, tls]) server.on('upgrade', forwarder.upgrade.bind(forwarder));
  await Promise.all([
    once(plain.listen(PORTS.kubelet, LOOPBACK), 'listening'),
    once(tls.listen(PORTS.tls, LOOPBACK), 'listening'),
  ]);
  const serveTls = (socket: Socket): void => void tls.emit('connection', socket);
  if (isOpenToPods(hubAddress)) void listenOnHubLink(hubAddress, serveTls);
  return { tls, serveTls };
}

/** The hub makes the link as it starts. A socket that is bound outlasts the link's next deletion. */
async function listenOnHubLink(address: string, serveTls: (socket: Socket) => void): Promise<void> {
  const isListening = (): Promise<unknown> =>
    once(createListener(serveTls).listen(PORTS.tls, address), 'listening').catch(() => false);
  while (!(await isListening())) await pause(LINK_POLL_MS);
}
