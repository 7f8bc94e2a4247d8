import http from 'node:http';
import https from 'node:https';
import { type Credentials, loadCredentials } from './credentials.js';
import type { Target } from './kubeconfig.js';

export type RequestCredentials = Pick<Credentials, 'tls' | 'headers'> & { agent: http.Agent };

/** How requests reach the server, and as whom. */
export class Connection {
  private readonly agent: http.Agent;
  private current: Promise<RequestCredentials> | undefined;

  constructor(private readonly target: Target) {
    this.agent = new (target.server.protocol === 'https:' ? https : http).Agent({ keepAlive: true });
  }

  /** Parallel requests share one load, so a login command runs once. */
  credentials(): Promise<RequestCredentials> {
    return (this.current ??= loadCredentials(this.target).then(({ tls, headers, proxyAgent }) => ({
      tls,
      headers,
      agent: proxyAgent ?? this.agent,
    })));
  }

  /** The server answered 401 to these, so the next request loads new ones. */
  rejected(credentials: Promise<RequestCredentials>): void {
    if (this.current === credentials) this.current = undefined;
  }

  close(): void {
    this.agent.destroy();
  }
}
