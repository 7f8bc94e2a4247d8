import type { ConfigMap, Manifest } from '../kube/types.js';

export const agentsOf = (config: Manifest | undefined): string =>
  (config as ConfigMap | undefined)?.data?.cache_agents ?? '';

export function agentsIn(cacheAgents = ''): string[] {
  return cacheAgents.split(/[\s,]+/).filter(Boolean);
}

/** Returns the User-Agents in `agents` that this value of the hub's cache_agents does not cover. */
export function uncachedAmong(agents: readonly string[], cacheAgents = ''): string[] {
  const cached = agentsIn(cacheAgents);
  return cached.includes('*') ? [] : agents.filter((agent) => !cached.includes(agent));
}
