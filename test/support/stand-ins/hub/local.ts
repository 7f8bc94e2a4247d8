import { createHmac } from 'node:crypto';
import { buffer } from 'node:stream/consumers';
import type { DiskCache } from './cache.js';
import { refuse, reply, type Exchange, type Target } from './request.js';
import type { Uplink } from './uplink.js';

const TOKEN_LIFE_SECONDS = 60;

export interface LocalContext {
  cache: DiskCache;
  uplink: Uplink;
  defaultWatchSeconds: number;
}

/** Answers with no API server. Most writes appear to succeed, and none is ever applied. */
export async function answerLocally(exchange: Exchange, context: LocalContext): Promise<void> {
  const { request, response, target } = exchange;
  const body = await buffer(request);
  if (target.resource === 'serviceaccounts' && target.subresource === 'token')
    return reply(response, 201, fakeToken(target));
  if (target.resource) {
    if (target.verb === 'watch') return holdEmptyWatch(exchange, context);
    if (target.verb === 'delete') return refuse(response, 403, 'the hub deletes nothing while it is cut off');
    if (target.verb === 'create') {
      return void response
        .writeHead(201, { 'content-type': request.headers['content-type'] ?? 'application/json' })
        .end(body);
    }
  }
  if (!context.cache.covers(target))
    return refuse(response, 400, `the hub does not cache ${target.path} for ${target.agent}`);
  const cached = context.cache.answer(target);
  if (cached) reply(response, 200, cached);
  else refuse(response, 404, `${target.path} is not in the hub's cache`);
}

function holdEmptyWatch({ response, target }: Exchange, { uplink, defaultWatchSeconds }: LocalContext): void {
  response.writeHead(200, { 'content-type': 'application/json' }).flushHeaders();
  const end = () => response.end();
  if (uplink.pick()) return void end();
  const timer = setTimeout(end, (Number(target.query.get('timeoutSeconds')) || defaultWatchSeconds) * 1000);
  uplink.once('up', end);
  response.on('close', () => {
    clearTimeout(timer);
    uplink.off('up', end);
  });
}

/** Lets the kubelet start a pod. No API server accepts it, and it is due for renewal from the start. */
function fakeToken({ namespace, name }: Target) {
  const now = Math.floor(Date.now() / 1000);
  const claims = {
    iss: 'openyurt',
    sub: `system:serviceaccount:${namespace}:${name}`,
    iat: now,
    exp: now + TOKEN_LIFE_SECONDS,
  };
  const signed = [{ alg: 'HS256', typ: 'JWT' }, claims]
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
  return {
    apiVersion: 'authentication.k8s.io/v1',
    kind: 'TokenRequest',
    // The real hub echoes the request's spec. With no bound object in it, a kubelet panics as it unmounts any token.
    spec: { expirationSeconds: 3600, boundObjectRef: { apiVersion: 'v1', kind: 'Pod' } },
    status: {
      token: `${signed}.${createHmac('sha256', 'stand-in').update(signed).digest('base64url')}`,
      expirationTimestamp: new Date(claims.exp * 1000).toISOString(),
    },
  };
}
