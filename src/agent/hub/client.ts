import { once } from 'node:events';
import type { ClientRequest, IncomingMessage, OutgoingHttpHeaders, RequestOptions } from 'node:http';
import { Agent, request } from 'node:https';
import { buffer } from 'node:stream/consumers';
import { createSecureContext, type SecureContextOptions } from 'node:tls';
import { pause } from '../../async.js';
import { KubeReader } from '../../kube/client.js';
import { Transport } from '../../kube/transport.js';
import { answersOk, withPort } from '../network.js';
import { LOOPBACK, PORTS } from '../paths.js';

const USER_AGENT = 'yurtctl-agent';
const READY_POLL_MS = 25;
const UPLINK_PATIENCE_MS = 3000;
const SLOWEST_ANSWER_MS = 30_000;

export const LIVEZ = '/livez?exclude=etcd';

export interface HubRequest {
  path: string;
  method?: string;
  headers?: OutgoingHttpHeaders;
  body?: string | Buffer;
  timeoutMs?: number;
}

export interface HubAnswer {
  status: number;
  rawHeaders: string[];
  body: Buffer;
  /** Whether the response came from the API server. Offline the hub answers by itself, even with a 404. */
  isFromCloud: boolean;
}

export type AskHub = (request: HubRequest) => Promise<HubAnswer>;

export const isFromCloud = ({ headers }: IncomingMessage): boolean => 'audit-id' in headers;

export async function readAnswer(answer: IncomingMessage): Promise<HubAnswer> {
  const { statusCode: status = 502, rawHeaders } = answer;
  return { status, rawHeaders, body: await buffer(answer), isFromCloud: isFromCloud(answer) };
}

/**
 * Calls the hub, which gives a request without a token the node's identity. Uses TLS, since a hostNetwork pod may sniff
 * the loopback interface, and any user may take the port while the hub restarts.
 */
export class HubClient {
  private readonly agent: Agent;

  constructor(
    private readonly address: { host: string; port: number },
    trust: SecureContextOptions,
  ) {
    const secureContext = createSecureContext(trust);
    this.agent = new Agent({ keepAlive: true, maxFreeSockets: 8, servername: 'kubernetes', secureContext });
  }

  readonly open = (options: RequestOptions): ClientRequest =>
    request({ ...options, ...this.address, agent: this.agent });

  /** Sends one request, with no retry. */
  readonly ask: AskHub = async ({ path, method, headers: given, body, timeoutMs = SLOWEST_ANSWER_MS }) => {
    const headers = { 'user-agent': USER_AGENT, accept: 'application/json', ...given };
    const sent = this.open({ path, method, headers, signal: AbortSignal.timeout(timeoutMs) });
    const [answer] = (await once(sent.end(body), 'response')) as [IncomingMessage];
    return readAnswer(answer);
  };

  reader(userAgent = (): string => USER_AGENT): KubeReader {
    const route = {
      server: new URL(`https://${withPort(this.address.host, this.address.port)}`),
      credentials: () => Promise.resolve({ agent: this.agent, tls: {}, headers: { 'User-Agent': userAgent() } }),
      rejected: () => undefined,
      close: () => undefined,
    };
    return new KubeReader(new Transport(route, { signal: new AbortController().signal, emit: () => undefined }));
  }
}

export function isHubReady(): Promise<boolean> {
  return answersOk(`http://${LOOPBACK}:${PORTS.hubHealth}/v1/readyz`, 1000);
}

/** Polls often, since at boot no pod starts until the agent is ready. */
export async function waitForHub(): Promise<void> {
  while (!(await isHubReady())) await pause(READY_POLL_MS);
}

/** Probes through the hub, which knows the API server's addresses and proxy, and never answers this path itself. */
export function reachesApiServer(): Promise<boolean> {
  return answersOk(`http://${LOOPBACK}:${PORTS.hub}${LIVEZ}`, UPLINK_PATIENCE_MS, {
    'user-agent': USER_AGENT,
  });
}
