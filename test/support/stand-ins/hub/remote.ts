import type { IncomingHttpHeaders, IncomingMessage } from 'node:http';
import { request as httpsRequest } from 'node:https';
import { json } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import type { Json } from '../../control-plane/api.js';
import { linesOf } from '../../control-plane/follow.js';
import { log } from '../common/program.js';
import type { DiskCache } from './cache.js';
import type { Rewrite } from './filters.js';
import { isPoolScoped, reply, type Exchange, type Target } from './request.js';
import type { Backend } from './uplink.js';

const HOP_BY_HOP = ['host', 'connection', 'keep-alive', 'transfer-encoding', 'upgrade'];

export interface Handling {
  /** Absent if the reply is not to be kept. */
  cache?: DiskCache;
  rewrite?: Rewrite;
}

/** Sends a request to an API server, and filters and caches the reply on its way back. */
export async function forward(exchange: Exchange, backend: Backend, handling: Handling): Promise<void> {
  const { response, target } = exchange;
  const inspects = Boolean(handling.cache || handling.rewrite);
  try {
    const upstream = await send(exchange, backend, inspects);
    if (inspects && upstream.statusCode! < 300) return await relayInspected(exchange, upstream, handling);
    response.writeHead(upstream.statusCode!, without(upstream.headers, HOP_BY_HOP)).flushHeaders();
    await pipeline(upstream, response);
  } catch (error) {
    if (response.headersSent || response.destroyed) return void response.destroy();
    log(`${target.verb} ${target.path} for ${target.agent}: ${(error as Error).message}`);
    // Until the heartbeat notices the loss, only reads have a fallback.
    const cached = ['get', 'list'].includes(target.verb) && handling.cache?.answer(target);
    if (cached) reply(response, 200, cached);
    else response.writeHead(502).end();
  }
}

function send({ request, response, target }: Exchange, backend: Backend, inspects: boolean): Promise<IncomingMessage> {
  const headers = without(request.headers, HOP_BY_HOP);
  // Kubernetes clients decode whatever type comes back, which saves us from knowing protobuf.
  if (inspects) Object.assign(headers, { accept: 'application/json', 'accept-encoding': 'identity' });
  if (isPoolScoped(target)) delete headers.authorization;
  const agent = /^bearer \S+$/i.test(headers.authorization ?? '') ? backend.asCaller : backend.asNode;
  return new Promise((resolve, reject) => {
    const outgoing = httpsRequest(backend.server + request.url, { method: request.method, headers, agent }, resolve);
    response.on('close', () => response.writableFinished || outgoing.destroy());
    request.pipe(outgoing.on('error', reject));
  });
}

async function relayInspected({ response, target }: Exchange, upstream: IncomingMessage, handling: Handling) {
  if (target.verb === 'watch') {
    response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
    return pipeline(inspectEvents(upstream, target, handling), response);
  }
  const body: Json = await json(upstream);
  if (body.kind !== 'Status') {
    for (const object of target.verb === 'list' ? body.items : [body]) handling.rewrite?.(object);
    handling.cache?.record(target, body);
  }
  response.setHeader('audit-id', upstream.headers['audit-id'] ?? '');
  reply(response, upstream.statusCode!, body);
}

async function* inspectEvents(upstream: IncomingMessage, target: Target, { cache, rewrite }: Handling) {
  for await (const line of linesOf(upstream.setEncoding('utf8'))) {
    const event = JSON.parse(line);
    if (['ADDED', 'MODIFIED', 'DELETED'].includes(event.type)) {
      rewrite?.(event.object);
      if (event.type === 'DELETED') cache?.remove(target, event.object);
      else cache?.put(target, event.object);
    }
    yield `${JSON.stringify(event)}\n`;
  }
}

const without = (headers: IncomingHttpHeaders, names: string[]): IncomingHttpHeaders =>
  Object.fromEntries(Object.entries(headers).filter(([name]) => !names.includes(name)));
