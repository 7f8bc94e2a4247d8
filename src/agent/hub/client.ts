import { Agent } from 'node:http';
import { pause } from '../../async.js';
import { KubeReader } from '../../kube/client.js';
import { Transport } from '../../kube/transport.js';
import { answersOk } from '../network.js';
import { LOOPBACK, PORTS } from '../paths.js';

const USER_AGENT = 'yurtctl-agent';
const HUB = `http://${LOOPBACK}:${PORTS.hub}`;
const READY_POLL_MS = 100;
const UPLINK_PATIENCE_MS = 3000;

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
