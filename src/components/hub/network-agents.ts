import type { KubeReader } from '../../kube/client.js';
import type { DaemonSet } from '../../kube/types.js';

/**
 * By DaemonSet name: the User-Agents that the hub must be told to cache, for that part of the pod network to start
 * offline. None for those that it caches untold; undefined for one whose requests have no User-Agent of their own.
 */
export const NETWORK_AGENTS: ReadonlyMap<string, readonly string[] | undefined> = new Map([
  ['kube-proxy', []],
  ['kube-flannel-ds', []],
  ['kube-flannel', []],
  ['cilium', ['cilium-agent', 'cilium']],
  ['calico-node', undefined],
  ['canal', undefined],
]);

export async function findCniAgents(reader: KubeReader): Promise<string[]> {
  const { items } = await reader.list('/apis/apps/v1/daemonsets', {}, ({ metadata }: DaemonSet) => metadata.name);
  return [...NETWORK_AGENTS].flatMap(([name, agents]) => (items.includes(name) ? (agents ?? []) : []));
}
