import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { createServer as createPlainServer, type IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import { createServer as createListener, type Socket } from 'node:net';
import { pause } from '../../async.js';
import { LOOPBACK } from '../paths.js';
import type { Connections } from './connections.js';

/** Handles a request. With `isUpgrade`, the handler takes over the request's socket. */
export type Handler = (request: IncomingMessage, response: ServerResponse, isUpgrade?: boolean) => void;

// A Go client can race with a server that drops an idle connection, and a watch lasts for as long as it likes.
const LIMITS = { keepAliveTimeout: 0, requestTimeout: 0, headersTimeout: 30_000, handshakeTimeout: 30_000 };
// Kubernetes clients do not pipeline. But the next request may arrive before the last response's `finish` event.
const MOST_PIPELINED = 2;
const LINK_POLL_MS = 500;

/** Holds requests until `release` resolves, since a client that was refused would back off. */
export function heldUntil(release: Promise<unknown>, handle: Handler): Handler {
  let isHeld = true;
  const released = release.then(() => (isHeld = false));
  return (request, ...rest) => {
    if (isHeld) void released.then(() => request.socket.destroyed || handle(request, ...rest));
    else handle(request, ...rest);
  };
}

/** Creates a TLS server, which has no certificate until the caller sets the hub's. */
export function tlsServer(handle: Handler): Server {
  const unanswered = new WeakMap<Socket, number>();
  const server = createServer(LIMITS, (request, response) => {
    const { socket } = request;
    const count = (change: number): number =>
      unanswered.set(socket, (unanswered.get(socket) ?? 0) + change).get(socket) ?? 0;
    response.on('finish', () => count(-1));
    if (count(1) > MOST_PIPELINED) socket.destroy();
    else handle(request, response);
  });
  server.on('upgrade', (request: IncomingMessage, socket: Socket, head: Buffer) => {
    socket.on('error', () => undefined).unshift(head);
    const response = new ServerResponse(request).on('finish', () => socket.destroySoon());
    // assignSocket throws while an earlier request on this connection is still being answered.
    try {
      response.assignSocket(socket);
    } catch {
      return void socket.destroy();
    }
    handle(request, response, true);
  });
  // Node.js times requests out only in a server that listens, and this one is handed its connections.
  server.emit('listening');
  return server;
}

/** Returns a function that hands a connection to the server, whichever listener accepted it. */
export function clientListener(server: Server, connections: Connections): (socket: Socket) => void {
  return (socket) => {
    connections.add(socket);
    server.emit('connection', socket);
  };
}

/** Returns a function that hands the kubelet's connections to the server, and closes any other unread. */
export function kubeletListener(
  server: Server,
  isKubelet: (socket: Socket) => Promise<boolean>,
): (socket: Socket) => void {
  return (socket) => {
    const serve = (isAdmitted: boolean): unknown => (isAdmitted ? server.emit('connection', socket) : socket.destroy());
    void isKubelet(socket.on('error', () => undefined)).then(serve, () => serve(false));
  };
}

export async function listen(enter: (socket: Socket) => void, port: number, address = LOOPBACK): Promise<void> {
  const listener = createListener({ pauseOnConnect: true, noDelay: true }, enter);
  await once(listener.listen(port, address), 'listening');
  // Errors in accepting, such as running out of file descriptors, are transient.
  listener.on('error', () => undefined);
}

/** Retries until the hub has created its network interface. A bound socket survives if that is deleted later. */
export async function listenOnHubLink(enter: (socket: Socket) => void, port: number, address: string): Promise<void> {
  const isListening = (): Promise<boolean> =>
    listen(enter, port, address).then(
      () => true,
      () => false,
    );
  while (!(await isListening())) await pause(LINK_POLL_MS);
}

/** Serves health checks to the servant, the guard and drills. `checks` is by path; an object is sent as JSON. */
export async function serveHealth(
  path: string,
  checks: Readonly<Record<string, (() => boolean | object | Promise<boolean>) | undefined>>,
): Promise<void> {
  rmSync(path, { force: true });
  const server = createPlainServer(({ url = '' }, response) => {
    void Promise.resolve(checks[url]?.()).then((answer) =>
      response.writeHead(answer ? 200 : 503).end(typeof answer === 'object' ? JSON.stringify(answer) : undefined),
    );
  });
  await once(server.listen(path), 'listening');
}
