import type { Agent } from 'node:http';
import { VERSION } from '../../package.js';
import type { RequestCredentials, Route } from '../route.js';
import { createAgent } from './agent.js';
import { type Credentials, CredentialSource } from './credentials.js';
import type { Target } from './target.js';

// A login command that fails, or whose clock is behind ours, must not run for every request.
const SHORTEST_USE_MS = 1000;

/** The route that a kubeconfig describes. */
export class Connection implements Route {
  readonly server: URL;
  private readonly source: CredentialSource;
  private readonly closed = new AbortController();
  private agent: Agent | undefined;
  private current: Promise<RequestCredentials> | undefined;
  private expiresAt = Infinity;

  constructor(private readonly target: Target) {
    this.server = target.server;
    this.source = new CredentialSource(target);
  }

  /** Parallel requests share one load, so a login command runs once. */
  credentials(): Promise<RequestCredentials> {
    if (Date.now() >= this.expiresAt) this.current = undefined;
    return (this.current ??= this.load());
  }

  /** Called when the server answered 401 to these credentials, so that the next request loads new ones. */
  rejected(credentials: Promise<RequestCredentials>): void {
    if (this.current === credentials) this.current = undefined;
  }

  close(): void {
    this.agent?.destroy();
    this.closed.abort();
  }

  private async load(): Promise<RequestCredentials> {
    this.expiresAt = Infinity;
    let loaded: Credentials | undefined;
    try {
      loaded = await this.source.load(this.closed.signal);
    } finally {
      this.expiresAt = Math.max(loaded?.expiresAt ?? 0, Date.now() + SHORTEST_USE_MS);
    }
    const { tls, headers, proxyAuthorities } = loaded;
    this.agent ??= createAgent(this.target, {
      ca: proxyAuthorities,
      rejectUnauthorized: tls.rejectUnauthorized ?? true,
    });
    return { tls, headers: { ...headers, 'User-Agent': `yurtctl/${VERSION}` }, agent: this.agent };
  }
}
