import type { ConfigMap, Manifest } from '../kube/types.js';

export const agentsOf = (config: Manifest | undefined): string =>
  (config as ConfigMap | undefined)?.data?.cache_agents ?? '';

export function agentsIn(cacheAgents = ''): string[] {
  return cacheAgents.split(/[\s,]+/).filter(Boolean);
}

/** Which of these User-Agents a value of the hub's cache_agents leaves out. */
export function uncachedAmong(agents: readonly string[], cacheAgents = ''): string[] {
  const cached = agentsIn(cacheAgents);
  return cached.includes('*') ? [] : agents.filter((agent) => !cached.includes(agent));
}
