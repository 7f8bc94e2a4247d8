import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { getDefaultAutoSelectFamilyAttemptTimeout, setDefaultAutoSelectFamilyAttemptTimeout } from 'node:net';
import { pipeline } from 'node:stream';
import { promisify } from 'node:util';
import { createGunzip, gunzip } from 'node:zlib';
import { anySignal, pause } from '../async.js';
import { formatDuration } from '../duration.js';
import { messageOf } from '../errors.js';
import type { Emit } from '../events.js';
import { ApiError, ConnectionError, hasStatus } from './api-error.js';
import { backoffMs, isWorthRetrying } from './retries.js';
import type { Route } from './route.js';

const FIRST_CONTACT_MS = 10_000;
const DEFAULT_TIMEOUT_MS = 30_000;
const MOST_RENEWALS = 2;
const WARN_AFTER_MS = 5000;
const WARN_EVERY_MS = 30_000;
const LAST_CHANCE_MS = 5000;
const HURRIED_PAUSE_MS = 300;
// The connect timeout per address: enough for a satellite link that loses the first packet. A dead address costs this.
const EACH_ADDRESS_MS = 2500;

// Node.js gives up each address of a name but the last after 250 ms. The default is set, since proxies' libraries dial too.
setDefaultAutoSelectFamilyAttemptTimeout(Math.max(getDefaultAutoSelectFamilyAttemptTimeout(), EACH_ADDRESS_MS));

export type Query = Record<string, string | undefined>;

export interface Request {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Query;
  body?: unknown;
  contentType?: string;
  /** The Accept header. The default is JSON. */
  accept?: string;
  /** Turns retries off, for callers that retry on their own schedule. */
  once?: boolean;
  /** Awaited before every attempt, the later ones too. It forbids the attempt by throwing. */
  permit?: () => Promise<void>;
}

export interface TransportOptions {
  timeoutMs?: number;
  /** Once this signal fires, a request has only a few seconds: enough to learn its outcome and to clean up. */
  signal: AbortSignal;
  emit: Emit;
}

/**
 * Plain JSON over one keep-alive agent. client-node's generated API is not used: it drops manifest fields
 * that its models lack, and opens a TLS connection for every request.
 */
export class Transport {
  readonly server: string;
  private readonly closed = new AbortController();
  private readonly stopping: AbortSignal;
  private hasAnswered = false;
  private warnedAt = 0;
  private clockOffsetMs = 0;

  constructor(
    private readonly connection: Route,
    private readonly options: TransportOptions,
  ) {
    this.server = connection.server.origin + connection.server.pathname.replace(/\/$/, '');
    this.stopping = anySignal(options.signal, this.closed.signal);
  }

  /** The API server's clock, which nodes share with us even when their own is wrong. */
  serverNow(): number {
    return Date.now() + this.clockOffsetMs;
  }

  /** Every request that yurtctl makes is safe to repeat: objects have fixed names, and patches set values. */
  async send<T>(request: Request): Promise<T> {
    const lastChance = new AbortController();
    let timer: NodeJS.Timeout | undefined;
    const hurry = (): void => {
      timer = setTimeout(() => lastChance.abort(), this.closed.signal.aborted ? 0 : LAST_CHANCE_MS);
    };
    if (this.stopping.aborted) hurry();
    this.stopping.addEventListener('abort', hurry);
    try {
      return await this.sendUntil<T>(request, lastChance.signal);
    } finally {
      clearTimeout(timer);
      this.stopping.removeEventListener('abort', hurry);
    }
  }

  /** Returns the response of a successful request, to be read as a stream until the signal fires. */
  async open(request: Request, signal: AbortSignal): Promise<IncomingMessage> {
    const { method, path, query = {}, body, contentType, accept = 'application/json' } = request;
    const { tls, headers, agent } = await this.connection.credentials();
    const url = new URL(this.server + path);
    for (const [key, value] of Object.entries(query)) if (value !== undefined) url.searchParams.set(key, value);
    const payload = body === undefined ? undefined : Buffer.from(JSON.stringify(body));
    const startedAt = Date.now();

    const response = await new Promise<IncomingMessage>((resolve, reject) => {
      const options = {
        ...tls,
        method,
        signal,
        agent,
        headers: {
          ...headers,
          Accept: accept,
          // The server compresses only large answers, and a fleet's lists shrink tenfold.
          ...(query.limit && { 'Accept-Encoding': 'gzip' }),
          ...(payload && { 'Content-Type': contentType ?? 'application/json', 'Content-Length': payload.length }),
        },
      };
      (url.protocol === 'https:' ? https : http).request(url, options, resolve).on('error', reject).end(payload);
    });

    const status = response.statusCode ?? 0;
    const message = `${method} ${url.pathname}${url.search} ${status} in ${Date.now() - startedAt} ms`;
    this.options.emit({ type: 'debug', level: 6, message });
    const serverTime = Date.parse(response.headers.date ?? '');
    if (!Number.isNaN(serverTime)) this.clockOffsetMs = serverTime - Date.now();
    if (status >= 200 && status < 300) {
      this.hasAnswered = true;
      return response;
    }
    const retryAfterMs = Math.min(Number(response.headers['retry-after']) * 1000, 30_000);
    const what = `${method} ${this.hasAnswered ? '' : this.server}${path}`;
    throw new ApiError(status, what, detailOf(await readText(response)), retryAfterMs);
  }

  /** Streams a response that is too large to buffer. There is no retry, and the timeout is for each silence. */
  async *download(request: Request, timeoutMs = this.options.timeoutMs ?? DEFAULT_TIMEOUT_MS): AsyncGenerator<Buffer> {
    const silence = new AbortController();
    const timer = timeoutMs > 0 ? setTimeout(() => silence.abort(), timeoutMs) : undefined;
    try {
      const response = await this.open(request, anySignal(silence.signal, this.stopping));
      const isPacked = response.headers['content-encoding'] === 'gzip';
      const body = isPacked ? pipeline(response, createGunzip({ chunkSize: 2 ** 16 }), () => undefined) : response;
      for await (const chunk of body) {
        timer?.refresh();
        yield chunk as Buffer;
      }
    } catch (error) {
      this.options.signal.throwIfAborted();
      if (error instanceof ApiError) throw error;
      const cause = silence.signal.aborted ? new Error(`no answer within ${formatDuration(timeoutMs)}`) : error;
      throw new ConnectionError(this.server + request.path, cause);
    } finally {
      clearTimeout(timer);
    }
  }

  close(): void {
    this.closed.abort();
    this.connection.close();
  }

  private async sendUntil<T>(request: Request, lastChance: AbortSignal): Promise<T> {
    const startedAt = Date.now();
    for (let failures = 0, renewals = 0; ;) {
      await request.permit?.();
      const [credentials, wasReachable] = [this.connection.credentials(), this.hasAnswered];
      await credentials;
      try {
        return await this.sendOnce<T>(request, lastChance);
      } catch (error) {
        if (hasStatus(error, 401) && wasReachable && renewals++ < MOST_RENEWALS) {
          this.connection.rejected(credentials);
          continue;
        }
        const elapsedMs = Date.now() - startedAt;
        if (request.once || !isWorthRetrying(error, { failures, elapsedMs, wasReachable })) throw error;
        if (elapsedMs > WARN_AFTER_MS) this.warnOfDelay(error);
        await pause(backoffMs(failures++, error), this.stopping);
        if (this.stopping.aborted) await pause(HURRIED_PAUSE_MS, lastChance);
        if (lastChance.aborted) throw this.options.signal.aborted ? this.options.signal.reason : error;
      }
    }
  }

  private warnOfDelay(error: unknown): void {
    if (this.stopping.aborted || Date.now() < this.warnedAt + WARN_EVERY_MS) return;
    this.warnedAt = Date.now();
    this.options.emit({ type: 'warning', message: `${messageOf(error)}; trying again` });
  }

  private async sendOnce<T>(request: Request, lastChance: AbortSignal): Promise<T> {
    const timeoutMs = this.options.timeoutMs ?? (this.hasAnswered ? DEFAULT_TIMEOUT_MS : FIRST_CONTACT_MS);
    const deadline = new AbortController();
    const giveUp = (): void => deadline.abort();
    const timer = timeoutMs > 0 ? setTimeout(giveUp, timeoutMs) : undefined;
    lastChance.addEventListener('abort', giveUp);
    try {
      return JSON.parse(await readText(await this.open(request, deadline.signal))) as T;
    } catch (error) {
      if (error instanceof ApiError) throw error;
      if (error instanceof SyntaxError) throw new ConnectionError(this.server, new Error('its answer is not JSON'));
      const cause = deadline.signal.aborted ? new Error(`no answer within ${formatDuration(timeoutMs)}`) : error;
      throw new ConnectionError(this.server, cause);
    } finally {
      lastChance.removeEventListener('abort', giveUp);
      clearTimeout(timer);
    }
  }
}

async function readText(response: IncomingMessage): Promise<string> {
  const body = Buffer.concat((await response.toArray()) as Buffer[]);
  return (response.headers['content-encoding'] === 'gzip' ? await promisify(gunzip)(body) : body).toString();
}

function detailOf(body: string): string {
  try {
    return (JSON.parse(body) as { message?: string }).message ?? 'no reason given';
  } catch {
    return body.trim().split('\n', 1).join('').slice(0, 200) || 'no reason given';
  }
}
