import { once } from 'node:events';
import { Agent, type IncomingMessage, type OutgoingHttpHeaders, request } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { pause } from '../../async.js';
import { KubeReader } from '../../kube/client.js';
import { Transport } from '../../kube/transport.js';
import { answersOk } from '../network.js';
import { LOOPBACK, PORTS } from '../paths.js';

const USER_AGENT = 'yurtctl-agent';
const HUB = `http://${LOOPBACK}:${PORTS.hub}`;
const READY_POLL_MS = 100;
const UPLINK_PATIENCE_MS = 3000;
const SLOWEST_ANSWER_MS = 30_000;

export interface HubRequest {
  path: string;
  method?: string;
  headers?: OutgoingHttpHeaders;
  body?: string | Buffer;
}

export interface HubAnswer {
  status: number;
  rawHeaders: string[];
  body: Buffer;
  /** Whether the API server gave it. Cut off, the hub answers by itself, and even says 404. */
  isFromCloud: boolean;
}

export type AskHub = (request: HubRequest) => Promise<HubAnswer>;

export async function readAnswer(answer: IncomingMessage): Promise<HubAnswer> {
  const { statusCode: status = 502, rawHeaders, headers } = answer;
  return { status, rawHeaders, body: await buffer(answer), isFromCloud: 'audit-id' in headers };
}

/** One try, as the node. */
export const askHub: AskHub = async ({ path, method, headers, body }) => {
  const options = { method, headers: { 'user-agent': USER_AGENT, accept: 'application/json', ...headers } };
  const sent = request(HUB + path, { ...options, signal: AbortSignal.timeout(SLOWEST_ANSWER_MS) });
  const [answer] = (await once(sent.end(body), 'response')) as [IncomingMessage];
  return readAnswer(answer);
};

/** The hub gives a request that has no token the node's identity. */
export function hubReader(userAgent = USER_AGENT): KubeReader {
  const agent = new Agent({ keepAlive: true });
  const route = {
    server: new URL(HUB),
    credentials: () => Promise.resolve({ agent, tls: {}, headers: { 'User-Agent': userAgent } }),
    rejected: () => undefined,
    close: () => agent.destroy(),
  };
  return new KubeReader(new Transport(route, { signal: new AbortController().signal, emit: () => undefined }));
}

export function isHubReady(): Promise<boolean> {
  return answersOk(`http://${LOOPBACK}:${PORTS.hubHealth}/v1/readyz`, 1000);
}

/** It asks often, since no pod starts at a boot until the agent is ready. */
export async function waitForHub(): Promise<void> {
  while (!(await isHubReady())) await pause(READY_POLL_MS);
}

/** The hub never answers this path by itself, and it knows the API server's addresses and the proxy. */
export function reachesApiServer(): Promise<boolean> {
  return answersOk(`${HUB}/livez?exclude=etcd`, UPLINK_PATIENCE_MS, { 'user-agent': USER_AGENT });
}
