import { onHubs } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { Refusal, usageError } from '../../errors.js';
import { notEmpty, value, type Values } from '../../flags/flag.js';
import { NEWEST_RELEASE, releaseNamed } from '../../releases/index.js';
import { POOL_LABEL } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import { POOL_NAME } from '../../settings/nodes.js';
import { didYouMean, sample } from '../../text.js';
import type { Facts } from '../facts.js';
import { SELECTION_FLAGS } from '../options.js';
import { requireKnownNodes, selectionOf } from './selection.js';

// For the commands that act on nodes which are converted already.

export type HubNode = NodeInfo & { record: EdgeRecord };

export const HUB_SELECTION_FLAGS = {
  ...SELECTION_FLAGS,
  edgeNodes: { ...SELECTION_FLAGS.edgeNodes, shownDefault: undefined },
  pool: notEmpty(value('node-pool', 'Act only on the nodes of this pool', POOL_NAME), 'Name a pool.'),
};
export type HubSelection = Values<typeof HUB_SELECTION_FLAGS>;

export function isNarrowed({ edgeNodes, selector, pool }: HubSelection): boolean {
  return [edgeNodes, selector, pool].some((flag) => flag !== undefined);
}

/** The nodes that satisfy every flag that is given. */
export function selectedNodes(facts: Facts, { edgeNodes, pool }: HubSelection): NodeInfo[] {
  requireKnownNodes('--edge-nodes', edgeNodes, facts);
  const selected = facts.nodes.items.filter(selectionOf(edgeNodes, facts));
  const members = selected.filter(({ labels }) => pool === undefined || labels[POOL_LABEL] === pool);
  if (pool === undefined || members.length > 0) return members;
  const pools = selected.flatMap(({ labels }) => labels[POOL_LABEL] ?? []);
  throw usageError(
    `No selected node is in pool ${pool}`,
    `${didYouMean(pool, pools)}\`yurtctl status\` lists the pools.`,
  );
}

export function requireOnHubs(nodes: readonly NodeInfo[]): HubNode[] {
  const converted = onHubs(nodes);
  const names = new Set(converted.map(({ name }) => name));
  const others = nodes.map(({ name }) => name).filter((name) => !names.has(name));
  if (others.length === 0 && nodes.length > 0) return converted;
  throw new Refusal(
    'NotEdgeNode',
    others.length > 0 ? `Not converted edge nodes: ${sample(others)}` : 'No selected node is a converted edge node',
    'Leave them out, or convert them first. `yurtctl get nodes` shows the state of each.',
  );
}

export function settingsFor(command: string, { inventory }: Facts): Settings {
  if (!inventory)
    throw new Refusal('NotConverted', 'yurtctl has not converted this cluster', 'Run `yurtctl convert` first.');
  if (releaseNamed(inventory.settings.release).servesSites) return inventory.settings;
  throw usageError(
    `${command} needs OpenYurt ${NEWEST_RELEASE.version}, and this cluster has ${inventory.settings.release}`,
    'See docs/releases.md.',
  );
}
