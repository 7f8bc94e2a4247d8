import type { Agent } from 'node:http';
import type { Credentials } from './config/credentials.js';

export type RequestCredentials = Pick<Credentials, 'tls' | 'headers'> & { agent: Agent };

/** How requests reach the server, and as whom. */
export interface Route {
  server: URL;
  credentials: () => Promise<RequestCredentials>;
  /** Called when the server answered 401 to these credentials. */
  rejected: (credentials: Promise<RequestCredentials>) => void;
  close: () => void;
}
