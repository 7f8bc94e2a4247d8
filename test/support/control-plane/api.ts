/* eslint-disable @typescript-eslint/no-explicit-any -- API objects are used as the plain JSON that they are */
import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text } from 'node:stream/consumers';

export type Json = any;

export interface Connection {
  server: string;
  socketPath?: string;
  ca?: string;
  cert?: string;
  key?: string;
  /** Called for each request, since tokens rotate. */
  token?: () => string | Promise<string>;
  userAgent?: string;
  /** For all but watches. */
  timeoutMs?: number;
}

export class ApiError extends Error {
  readonly code: number;

  constructor(code: number, message: string) {
    super(message);
    this.code = code;
  }
}

export const hasCode = (error: unknown, ...codes: number[]) => error instanceof ApiError && codes.includes(error.code);

export type Api = ReturnType<typeof connect>;

const PATCH_TYPES = {
  merge: 'application/merge-patch+json',
  strategic: 'application/strategic-merge-patch+json',
  json: 'application/json-patch+json',
};

/** A plain JSON client that shares no code with the product's. Any reply but 2xx throws an ApiError. */
export function connect({ server, token, userAgent = 'test-rig', timeoutMs = 60_000, ...link }: Connection) {
  const { socketPath, ca, cert, key } = link;
  const { Agent, request } = server.startsWith('http:') ? (http as unknown as typeof https) : https;
  const agent = new Agent({ keepAlive: true, maxSockets: 32, ca, cert, key });

  async function open(method: string, path: string, signal: AbortSignal, body?: Json, type = 'application/json') {
    const payload = body === undefined ? '' : JSON.stringify(body);
    const headers = {
      accept: 'application/json',
      'user-agent': userAgent,
      ...(payload && { 'content-type': type, 'content-length': Buffer.byteLength(payload) }),
      ...(token && { authorization: `Bearer ${await token()}` }),
    };
    const attempt = () =>
      new Promise<IncomingMessage>((resolve, reject) => {
        let isAnswered = false;
        const sent = request(server + path, { method, agent, headers, signal, socketPath }, resolve);
        sent.on('response', () => (isAnswered = true));
        sent.on('error', (error: NodeJS.ErrnoException) => {
          // The server closed an idle connection just as it was taken up again.
          if (sent.reusedSocket && error.code === 'ECONNRESET' && !isAnswered) resolve(attempt());
          else reject(error);
        });
        sent.end(payload);
      });
    const response = await attempt();
    const code = response.statusCode!;
    if (code < 300) return response;
    const reply = await read(response);
    throw new ApiError(code, `${method} ${path}: ${code} ${reply.message ?? reply}`);
  }

  const send = async (method: string, path: string, body?: Json, type?: string): Promise<Json> =>
    read(await open(method, path, AbortSignal.timeout(timeoutMs), body, type));

  return {
    get: (path: string) => send('GET', path),
    tryGet: (path: string) =>
      send('GET', path).catch((error) => (hasCode(error, 404) ? undefined : Promise.reject(error))),
    post: (path: string, body: Json) => send('POST', path, body),
    put: (path: string, body: Json) => send('PUT', path, body),
    patch: (path: string, body: Json, type: keyof typeof PATCH_TYPES = 'merge') =>
      send('PATCH', path, body, PATCH_TYPES[type]),
    delete: (path: string, options?: Json) => send('DELETE', path, options),
    stream: (path: string, signal: AbortSignal) => open('GET', path, signal),
    close: () => agent.destroy(),
  };
}

async function read(response: IncomingMessage): Promise<Json> {
  const body = await text(response);
  return response.headers['content-type']?.includes('json') ? JSON.parse(body) : body;
}
