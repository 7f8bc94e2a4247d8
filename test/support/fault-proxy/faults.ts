import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Json } from '../control-plane/index.js';

interface Refusal {
  status: number;
  retryAfterSeconds?: number;
}

export type Fault =
  /** The server never sees the request, and the client gets this status. */
  | Refusal
  /** The server never sees it, and the connection drops. */
  | 'reset'
  /** The server never sees it, and the client hears nothing. */
  | 'hang'
  /** The server carries it out, and the connection drops. */
  | 'lose-reply'
  /** The server carries it out, and the client hears nothing. */
  | 'withhold-reply'
  /** A watch opens, and its only event is the 410 for a resourceVersion that is too old. */
  | 'expired';

export interface ProxiedRequest {
  method: string;
  /** Without the query. */
  path: string;
  query: URLSearchParams;
  body?: Json;
  token?: string;
  isWatch: boolean;
  /** Whether it could store something. */
  isWrite: boolean;
  arrivedAt: number;
  fault?: Fault;
  /** Set once the real server has answered. */
  status?: number;
  answerType?: string;
}

type Decision = Fault | undefined | false | void;
export type Rule = (request: ProxiedRequest) => Decision | Promise<Decision>;

export function describeRequest({ method = '', url = '', headers }: IncomingMessage, body: Buffer): ProxiedRequest {
  const { pathname: path, searchParams: query } = new URL(url, 'https://127.0.0.1');
  return {
    method,
    path,
    query,
    body: body.toString().startsWith('{') ? JSON.parse(body.toString()) : undefined,
    token: headers.authorization?.replace(/^Bearer /, ''),
    isWatch: query.has('watch'),
    isWrite: method !== 'GET' && !query.has('dryRun') && !path.endsWith('accessreviews'),
    arrivedAt: Date.now(),
  };
}

const JSON_TYPE = { 'content-type': 'application/json' };

const failure = (code: number, message: string) => ({ kind: 'Status', status: 'Failure', code, message });

export function sendStatus(response: ServerResponse, { status, retryAfterSeconds }: Refusal): void {
  response.writeHead(status, { ...JSON_TYPE, ...(retryAfterSeconds && { 'retry-after': retryAfterSeconds }) });
  response.end(JSON.stringify(failure(status, 'refused by the fault proxy')));
}

export function sendExpiredWatch(response: ServerResponse): void {
  const event = { type: 'ERROR', object: failure(410, 'too old resource version') };
  response.writeHead(200, JSON_TYPE).end(`${JSON.stringify(event)}\n`);
}
