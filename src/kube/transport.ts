import http, { type IncomingMessage } from 'node:http';
import https from 'node:https';
import { text as readText } from 'node:stream/consumers';
import { pause } from '../async.js';
import { formatDuration } from '../duration.js';
import type { Emit } from '../events.js';
import { VERSION } from '../package.js';
import { ApiError, ConnectionError, hasStatus } from './api-error.js';
import { Connection } from './connection.js';
import type { Target } from './kubeconfig.js';

const RETRY_FOR_MS = 90_000;
const LONGEST_BACKOFF_MS = 5000;
const FIRST_CONTACT_MS = 10_000;
const DEFAULT_TIMEOUT_MS = 30_000;

export type Query = Record<string, string | undefined>;

export interface Request {
  method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  path: string;
  query?: Query;
  body?: unknown;
  contentType?: string;
  /** For callers with a schedule of their own. */
  once?: boolean;
}

export interface TransportOptions {
  timeoutMs?: number;
  /** Ends retries. A request in flight still finishes, so that its outcome is known. */
  signal: AbortSignal;
  emit: Emit;
}

/**
 * Plain JSON over one keep-alive agent. client-node's generated API is not used: it drops manifest fields
 * that its models lack, and opens a TLS connection for every request.
 */
export class Transport {
  readonly server: string;
  private readonly connection: Connection;
  private hasAnswered = false;
  private clockOffsetMs = 0;

  constructor(
    target: Target,
    private readonly options: TransportOptions,
  ) {
    this.server = target.server.origin + target.server.pathname.replace(/\/$/, '');
    this.connection = new Connection(target);
  }

  /** The API server's clock, which nodes share with us even when their own is wrong. */
  serverNow(): number {
    return Date.now() + this.clockOffsetMs;
  }

  /** Every request that yurtctl makes is safe to repeat: objects have fixed names, and patches set values. */
  async send<T>(request: Request): Promise<T> {
    const giveUpAt = Date.now() + RETRY_FOR_MS;
    for (let attempt = 0; ; attempt++) {
      const [credentials, wasReachable] = [this.connection.credentials(), this.hasAnswered];
      try {
        return await this.sendOnce<T>(request);
      } catch (error) {
        if (hasStatus(error, 401) && wasReachable && attempt < 2) {
          this.connection.rejected(credentials);
          continue;
        }
        // A server that has never answered is a wrong address far more often than an outage.
        const transient = hasStatus(error, 429, 500, 502, 503, 504) || error instanceof ConnectionError;
        const worthRetrying = wasReachable ? transient : transient && error instanceof ApiError && attempt < 3;
        if (!worthRetrying || request.once || Date.now() > giveUpAt || this.options.signal.aborted) throw error;
        const backoffMs = Math.min(100 * 2 ** attempt, LONGEST_BACKOFF_MS) * (0.5 + Math.random());
        await pause((error instanceof ApiError && error.retryAfterMs) || backoffMs, this.options.signal);
      }
    }
  }

  /** Gives the response of a successful request, to be read as a stream until the signal fires. */
  async open({ method, path, query = {}, body, contentType }: Request, signal: AbortSignal): Promise<IncomingMessage> {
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
          Accept: 'application/json',
          'User-Agent': `yurtctl/${VERSION}`,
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

  close(): void {
    this.connection.close();
  }

  private async sendOnce<T>(request: Request): Promise<T> {
    await this.connection.credentials();
    const timeoutMs = this.options.timeoutMs ?? (this.hasAnswered ? DEFAULT_TIMEOUT_MS : FIRST_CONTACT_MS);
    const deadline = new AbortController();
    const timer = timeoutMs > 0 ? setTimeout(() => deadline.abort(), timeoutMs) : undefined;
    try {
      return JSON.parse(await readText(await this.open(request, deadline.signal))) as T;
    } catch (error) {
      if (error instanceof ApiError) throw error;
      if (error instanceof SyntaxError) throw new ConnectionError(this.server, new Error('its answer is not JSON'));
      const cause = deadline.signal.aborted ? new Error(`no answer within ${formatDuration(timeoutMs)}`) : error;
      throw new ConnectionError(this.server, cause);
    } finally {
      clearTimeout(timer);
    }
  }
}

function detailOf(body: string): string {
  try {
    return (JSON.parse(body) as { message?: string }).message ?? 'no reason given';
  } catch {
    return body.trim().split('\n', 1).join('').slice(0, 200) || 'no reason given';
  }
}
