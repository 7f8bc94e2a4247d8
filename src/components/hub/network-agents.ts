import { Refusal } from '../../errors.js';
import type { KubeReader } from '../../kube/client.js';
import type { DaemonSet } from '../../kube/types.js';

/** By DaemonSet name: the User-Agents that the hub must be told to cache, for that part of the pod network to start offline. */
export const NETWORK_AGENTS: ReadonlyMap<string, readonly string[]> = new Map([
  ['kube-proxy', []],
  ['kube-flannel-ds', []],
  ['kube-flannel', []],
  // An init container reads the configuration: `cilium-dbg` from Cilium 1.15, and `cilium` before that.
  ['cilium', ['cilium-agent', 'cilium', 'cilium-dbg']],
  ['calico-node', ['calico-node']],
  ['canal', ['calico-node']],
]);

/**
 * Returns the User-Agents that are unsafe to cache: offline, the hub would tell Calico that it has claimed an address.
 */
export const unsafeBesideCalico = (agents: readonly string[]): string[] =>
  agents.filter((agent) => agent === '*' || agent === 'calico-ipam');

async function daemonSetNames(reader: KubeReader): Promise<string[]> {
  return (await reader.list('/apis/apps/v1/daemonsets', {}, ({ metadata }: DaemonSet) => metadata.name)).items;
}

export async function findCniAgents(reader: KubeReader): Promise<string[]> {
  const names = await daemonSetNames(reader);
  return [...new Set([...NETWORK_AGENTS].flatMap(([name, agents]) => (names.includes(name) ? agents : [])))];
}

export async function requireSafeAgents(reader: KubeReader, agents: readonly string[]): Promise<void> {
  const unsafe = unsafeBesideCalico(agents);
  if (unsafe.length === 0 || !(await daemonSetNames(reader)).includes('calico-node')) return;
  throw new Refusal(
    'UnsafeCacheAgents',
    `With ${unsafe.join(' and ')} in --cache-agents, Calico could give two pods one address during an outage`,
    'Give --cache-agents calico-node, and name any other User-Agent that you need.',
  );
}
