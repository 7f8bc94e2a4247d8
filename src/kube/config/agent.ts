import { Agent, type AgentConnectOpts } from 'agent-base';
import { HttpProxyAgent } from 'http-proxy-agent';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { setMaxListeners } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { Duplex } from 'node:stream';
import { SocksProxyAgent } from 'socks-proxy-agent';
import { messageOf } from '../../errors.js';
import type { Target } from './target.js';

const PROXY_ANSWER_MS = 8000;
// FIFO keeps every connection in use, so that the server closes none as idle. The pool must not close any either.
const POOL = { keepAlive: true, scheduling: 'fifo', maxFreeSockets: Infinity } as const;

/** One keep-alive agent for the whole run. `trust` is for a proxy that is itself reached over TLS. */
export function createAgent(
  { server, proxy }: Target,
  trust: Pick<https.AgentOptions, 'ca' | 'rejectUnauthorized'>,
): http.Agent {
  const isSecure = server.protocol === 'https:';
  if (!proxy) return new (isSecure ? https : http).Agent(POOL);
  if (!isSecure && !isSocks(proxy)) return new HttpProxyAgent(proxy, { ...POOL, ...trust });
  return new TunnelAgent(proxy, trust);
}

function isSocks(proxy: URL): boolean {
  return proxy.protocol.startsWith('socks');
}

/** The libraries' agents wait for a silent proxy for ever, and pass its refusal off as the server's answer. */
class TunnelAgent extends Agent {
  private readonly closed = new AbortController();
  private readonly dialer: Pick<SocksProxyAgent, 'connect'>;

  constructor(
    private readonly proxy: URL,
    trust: https.AgentOptions,
  ) {
    super(POOL);
    const { signal } = this.closed;
    setMaxListeners(0, signal);
    this.dialer = isSocks(proxy)
      ? // Go lets a socks5 proxy resolve names, which this library calls socks5h.
        new SocksProxyAgent(proxy.href.replace(/^socks5:/, 'socks5h:'))
      : new HttpsProxyAgent(proxy, { ...trust, keepAlive: true, signal });
  }

  override async connect(request: http.ClientRequest, options: AgentConnectOpts): Promise<Duplex> {
    let timer: NodeJS.Timeout | undefined;
    const dialling = this.dialer.connect(request, options);
    const failure = new Promise<never>((_, reject) => {
      timer = setTimeout(() => reject(new Error('no answer')), PROXY_ANSWER_MS).unref();
      request.once('proxyConnect', ({ statusCode }: { statusCode: number }) => {
        if (statusCode !== 200) reject(new Error(`refused with status ${statusCode}`));
      });
    });
    try {
      return await Promise.race([failure, dialling]);
    } catch (error) {
      dialling.then(
        (late) => late.destroy(),
        () => undefined,
      );
      // No cause is attached: a SOCKS error carries the proxy's password.
      // eslint-disable-next-line preserve-caught-error
      throw new Error(`proxy ${this.proxy.host}: ${messageOf(error)}`);
    } finally {
      clearTimeout(timer);
    }
  }

  override destroy(): void {
    super.destroy();
    this.closed.abort();
  }
}
