import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { createSecureContext } from 'node:tls';
import { repeat } from '../../async.js';
import { messageOf, Refusal } from '../../errors.js';
import { parseJson } from '../../stored.js';
import type { Answer } from './admission-review.js';
import type { Listener } from './flags.js';

const LARGEST_BODY = 8 * 2 ** 20;
const RELOAD_EVERY_MS = 1000;
const DRAIN_MS = 4000;

const TIMEOUTS = {
  handshakeTimeout: 5000,
  headersTimeout: 5000,
  requestTimeout: 10_000,
  connectionsCheckingInterval: 1000,
  // Longer than the API server keeps an idle connection. A request on a connection that we just closed fails open.
  keepAliveTimeout: 120_000,
};

export interface Hook {
  path: string;
  answer: (body: unknown) => Answer | Promise<Answer>;
}

type KeyPair = Record<'cert' | 'key', string>;
type Reply = [status: number, body: object | string];

/** Serves until the signal fires, and then lets the requests in flight end. */
export async function serveReviews(
  hook: Hook,
  options: Listener,
  signal: AbortSignal,
  log: (line: string) => void,
): Promise<void> {
  const keyPair = await readKeyPair(options).catch((error: unknown) => {
    throw new Refusal(
      'Certificate',
      `Cannot load the certificate: ${messageOf(error)}`,
      'Check --tls-cert-file and --tls-private-key-file.',
    );
  });
  const server = createServer({ ...keyPair, ...TIMEOUTS }, (request, response) => {
    replyTo(request, hook).then(
      (reply) => send(response, reply, signal.aborted),
      () => response.destroy(),
    );
  });
  const sockets = new Set<Socket>();
  server.on('connection', (socket: Socket) => sockets.add(socket.once('close', () => sockets.delete(socket))));
  await once(server.listen(options.port, options.address), 'listening').catch((error: unknown) => {
    throw new Refusal('CannotListen', `Cannot listen: ${messageOf(error)}`, 'Check --bind-address and --secure-port.');
  });
  server.on('error', (error) => log(`warning: ${error.message}`));
  log(`Listening on ${options.address}, port ${(server.address() as AddressInfo).port}`);

  await keepReloading(server, options, keyPair, { signal, log });
  log('Draining');
  const cutOff = setTimeout(() => sockets.forEach((socket) => socket.destroy()), DRAIN_MS);
  await once(server.close(), 'close');
  clearTimeout(cutOff);
}

async function readKeyPair({ certFile, keyFile }: Listener): Promise<KeyPair> {
  const [cert, key] = await Promise.all([readFile(certFile, 'utf8'), readFile(keyFile, 'utf8')]);
  // TLS would take an empty text for "none", and then fail every handshake.
  if (cert === '' || key === '') throw new Error('a file is empty');
  createSecureContext({ cert, key });
  return { cert, key };
}

/** Polls the certificate's files. A file watch would miss updates: the kubelet swaps a symlink two folders up. */
async function keepReloading(
  server: Server,
  options: Listener,
  first: KeyPair,
  { signal, log }: { signal: AbortSignal; log: (line: string) => void },
): Promise<void> {
  let [current, errorText] = [first, ''];
  await repeat(RELOAD_EVERY_MS, signal, async () => {
    try {
      const found = await readKeyPair(options);
      errorText = '';
      if (found.cert === current.cert) return;
      server.setSecureContext((current = found));
      log('Reloaded the certificate');
    } catch (error) {
      if (errorText !== messageOf(error))
        log(`warning: keeping the old certificate: ${(errorText = messageOf(error))}`);
    }
  });
}

async function replyTo(request: IncomingMessage, hook: Hook): Promise<Reply> {
  const [path] = (request.url ?? '').split('?');
  if (path === '/healthz') return [200, 'ok'];
  if (path !== hook.path) return [404, `this server has only ${hook.path} and /healthz`];
  if (request.method !== 'POST') return [405, 'use POST'];
  if (!/^application\/json *(;|$)/i.test(request.headers['content-type'] ?? ''))
    return [415, 'the content type must be application/json'];
  const body = await readBody(request);
  if (body === undefined) return [413, 'the body is over 8 MiB'];
  const answer = await hook.answer(parseJson(body));
  return [typeof answer === 'string' ? 400 : 200, answer];
}

/** Returns undefined as soon as the body is too large. The rest is drained, since closing now could lose the reply. */
function readBody(request: IncomingMessage): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = Number(request.headers['content-length']) > LARGEST_BODY ? Infinity : 0;
    if (size > LARGEST_BODY) resolve(undefined);
    request.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size > LARGEST_BODY) resolve(undefined);
      else chunks.push(chunk);
    });
    request.on('end', () => resolve(Buffer.concat(chunks).toString())).on('error', reject);
  });
}

function send(response: ServerResponse, [status, body]: Reply, isLast: boolean): void {
  const [type, text] =
    typeof body === 'string' ? ['text/plain', `${body}\n`] : ['application/json', JSON.stringify(body)];
  const headers = {
    'Content-Type': type,
    'Content-Length': Buffer.byteLength(text),
    ...(isLast && { Connection: 'close' }),
  };
  response.writeHead(status, headers).end(text);
}
