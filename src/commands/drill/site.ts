import { isIP } from 'node:net';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { HubNode } from '../../engine/nodes/on-hubs.js';
import { groupBy } from '../../collections.js';
import { Refusal } from '../../errors.js';
import { EDGE_LABEL, POOL_LABEL } from '../../releases/keys.js';

const LARGEST_SITE = 250;
// An environment variable is limited to 128 KiB. Only the cloud nodes that share the site's LAN need listing anyway.
const MOST_OUTSIDERS = 1000;

/** The nodes that a drill cuts off together. */
export interface Site {
  /** The nodes that this run drills. */
  nodes: HubNode[];
  /** The nodes that stay reachable during the cut, including the drilled ones. */
  members: readonly NodeInfo[];
}

/** Groups nodes into sites: a pool, or a node without one. Of a pool too large for one place, only the chosen count. */
export function sitesOf(chosen: readonly HubNode[], all: readonly NodeInfo[]): Site[] {
  const siteOf = ({ name, labels }: NodeInfo): string => labels[POOL_LABEL] || `node/${name}`;
  const members = new Map(groupBy(all, siteOf));
  return groupBy(chosen, siteOf).map(([name, nodes]) => {
    if (nodes.length > LARGEST_SITE) {
      const message = `Pool ${name} has ${nodes.length} selected nodes, and a drill cuts at most ${LARGEST_SITE} together`;
      throw new Refusal('SiteTooLarge', message, 'Select the nodes of one place, with -l or --edge-nodes.');
    }
    const pool = members.get(name) ?? nodes;
    return { nodes, members: pool.length > LARGEST_SITE ? nodes : pool };
  });
}

/** Whether the text is an address or CIDR that is fit for a firewall rule: no IPv6 zone, and no /0. */
export function isRange(text: string): boolean {
  const [, address = '', prefix] = /^([0-9a-f.:]+)(?:\/([1-9]\d{0,2}))?$/i.exec(text) ?? [];
  return isIP(address) > 0 && Number(prefix ?? 0) <= (isIP(address) === 4 ? 32 : 128);
}

export function rangesOf({ members }: Site): string[] {
  return members.flatMap(({ addresses, podRanges }) => [...addresses, ...podRanges]).filter(isRange);
}

export function outsiders(all: readonly NodeInfo[]): string[] {
  return all
    .filter(({ controlPlane, labels }) => controlPlane || labels[EDGE_LABEL] === 'false')
    .toSorted((a, b) => Number(b.controlPlane) - Number(a.controlPlane))
    .flatMap(({ addresses }) => addresses.filter(isRange))
    .slice(0, MOST_OUTSIDERS);
}
