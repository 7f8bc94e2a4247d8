import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { groupBy } from '../../collections.js';
import { placeOf } from '../../engine/nodes/sites.js';
import type { Surroundings } from '../../engine/nodes/standing.js';

/** What is out of reach: the node alone, while another of its site reports, or every node of a site that has several. */
export type Outage = 'node' | 'site';

/**
 * By silent node, where its pool tells. The pool that takes every node by default may stand in any number of places,
 * and the only node of a site looks the same dead as cut off.
 */
export function outagesIn(fleet: readonly NodeInfo[], { inventory, holds }: Surroundings): Map<string, Outage> {
  if (!inventory || !fleet.some(({ isSilent }) => isSilent)) return new Map();
  const { settings } = inventory;
  const siteOf = (node: NodeInfo): string => {
    const { role, pool } = placeOf(node, settings, holds);
    return role === 'cloud' || (pool === settings.nodePool && !settings.poolFromLabel) ? '' : pool;
  };
  return new Map(
    groupBy(fleet, siteOf).flatMap(([site, members]) => {
      const silent = site === '' || members.length < 2 ? [] : members.filter(({ isSilent }) => isSilent);
      return silent.map(({ name }) => [name, silent.length === members.length ? 'site' : 'node'] as const);
    }),
  );
}
