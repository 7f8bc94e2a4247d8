import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { groupBy } from '../../collections.js';
import type { ClusterSnapshot } from '../../engine/nodes/node-status.js';
import { sitePoolOf } from '../../engine/outages/sites.js';

/** What is unreachable: one node while another of its site reports, or every node of a site that has several. */
export type Outage = 'node' | 'site';

/**
 * Tells, for each silent node, if it alone or its whole site is out. A site's only node is left out: both look alike.
 */
export function outagesIn(fleet: readonly NodeInfo[], { inventory, holds }: ClusterSnapshot): Map<string, Outage> {
  if (!inventory || !fleet.some(({ isSilent }) => isSilent)) return new Map();
  const siteOf = (node: NodeInfo): string => sitePoolOf(node, inventory.settings, holds) ?? '';
  return new Map(
    groupBy(fleet, siteOf).flatMap(([site, members]) => {
      const silent = site === '' || members.length < 2 ? [] : members.filter(({ isSilent }) => isSilent);
      return silent.map(({ name }) => [name, silent.length === members.length ? 'site' : 'node'] as const);
    }),
  );
}
