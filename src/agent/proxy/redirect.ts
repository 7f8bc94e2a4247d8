import { randomInt } from 'node:crypto';
import type { EndpointSlice } from '../../kube/types.js';
import type { AgentConfig } from '../config.js';
import { type SliceStore, unpack } from '../endpoints/store.js';
import { BEFORE_KUBE_PROXY, HUB_TABLE, LOOPBACK, PORTS, ROUTE_PROTOCOL } from '../paths.js';
import type { SocketAddress } from '../peers/probe.js';
import { chain, type Tables } from '../ruleset.js';
import type { Run } from '../system.js';

// The hub's address as pods got it while the hub was open. A pod keeps using it until it restarts.
const USUAL_OPEN_HUB = '169.254.2.1';

type Exposure = Pick<AgentConfig, 'apiService' | 'hubAddress' | 'hubPort'>;

/**
 * Redirects the hub's TLS clients to the agent. The output hook sees what the host's own network sends: kube-proxy and
 * the CNI's agent, but no other pod. Those get in only where the hub is open to them anyway.
 */
export function redirectRules({ apiService, hubAddress, hubPort, hubPorts }: Exposure & { hubPorts: string }): Tables {
  const rule = (from: string, to: string): string =>
    `ip daddr ${from.replace(':', ' tcp dport ')} dnat to ${to}:${PORTS.tls}`;
  const hub = `${hubAddress || USUAL_OPEN_HUB}:${hubPort}`;
  const ofHost = [apiService, hub].filter(Boolean).map((from) => rule(from, LOOPBACK));
  const chains = [
    chain('nat', 'output', BEFORE_KUBE_PROXY, ofHost),
    ...(isOpenToPods(hubAddress) ? [chain('nat', 'prerouting', BEFORE_KUBE_PROXY, [rule(hub, hubAddress)])] : []),
    ...rootOnly(`${hubPorts},${PORTS.kubelet}`),
  ];
  return { [`ip ${HUB_TABLE}`]: chains.join('\n') };
}

/**
 * Restricts the ports to local root. It is only a fallback for the hub's own lock: a hostNetwork pod may be root too.
 */
function rootOnly(ports: string): string[] {
  const refuse = (sender: string): string[] => [
    `tcp dport { ${ports} } fib daddr type local ${sender} reject with tcp reset`,
  ];
  return [
    chain('filter', 'output', 0, refuse('meta skuid != 0'), 'root-only'),
    chain('filter', 'input', 0, refuse('iif != "lo"')),
  ];
}

/**
 * Points default/kubernetes at the agent's port. An open hub puts its own there, and kube-proxy's DNAT would then
 * bypass the redirect.
 */
export function toAgent(slice: EndpointSlice, { hubAddress, hubPort }: Exposure): EndpointSlice {
  const { namespace, name } = slice.metadata;
  if (!hubAddress || namespace !== 'default' || name !== 'kubernetes') return slice;
  return {
    ...slice,
    ports: slice.ports?.map((one) => (one.port === Number(hubPort) ? { ...one, port: PORTS.tls } : one)),
  };
}

/** Picks a random API server endpoint, as kube-proxy would without the agent's redirect. */
export async function pickApiServer(slices: SliceStore): Promise<SocketAddress | undefined> {
  await slices.opened;
  const slice = slices.get('default/kubernetes');
  const { endpoints, ports } = slice ? unpack(slice) : { endpoints: [], ports: [] };
  const [address] = endpoints?.[randomInt(endpoints.length || 1)]?.addresses ?? [];
  const port = ports?.[0]?.port;
  return address && port ? { address, port } : undefined;
}

export const isOpenToPods = (hubAddress: string): boolean => hubAddress !== '' && hubAddress !== LOOPBACK;

/** Without the route, a host that boots with no gateway would refuse the connection before any rule saw it. */
export async function routeApiService({ apiService }: Exposure, run: Run): Promise<void> {
  const [address = ''] = apiService.split(':');
  await run(['ip', 'route', ...(address ? ['replace', address] : ['flush']), 'dev', 'lo', 'proto', ROUTE_PROTOCOL]);
}

/** `routes` is the text of /proc/net/route, which is far cheaper to read than `ip` is to start. */
export function hasApiRoute({ apiService }: Exposure, routes: string): boolean {
  const bytes = Buffer.from(apiService.replace(/:.*/, '').split('.').map(Number));
  return routes.includes(`\nlo\t${bytes.reverse().toString('hex').toUpperCase()}\t`);
}
