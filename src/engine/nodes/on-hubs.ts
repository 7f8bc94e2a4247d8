import { nodesBehindHubs } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { Refusal, usageError } from '../../errors.js';
import { NEWEST_RELEASE, releaseNamed } from '../../releases/index.js';
import type { NodeResult } from '../../results.js';
import { shortList } from '../../text.js';
import { type Facts, requireInventory } from '../facts.js';
import type { Inventory } from '../inventory.js';
import { SELECTION_FLAGS } from '../options.js';
import { skipped } from './node-rollout.js';
import { whyHeld } from './selection.js';

// For the commands that act on nodes which are converted already.

/** A converted edge node, with its record. */
export type HubNode = NodeInfo & { record: EdgeRecord };

export const HUB_SELECTION_FLAGS = {
  ...SELECTION_FLAGS,
  edgeNodes: { ...SELECTION_FLAGS.edgeNodes, shownDefault: undefined },
};

/** Splits nodes into those that a run may change, and skipped results for those that are held. */
export function apartFromHeld<N extends NodeInfo>(
  facts: Facts,
  nodes: readonly N[],
  named: readonly string[] | undefined,
): { free: N[]; held: NodeResult[] } {
  const held = nodes.flatMap(({ name }) => {
    const why = whyHeld(facts, name, named);
    return why ? [skipped(name, why)] : [];
  });
  return { free: nodes.filter(({ name }) => !whyHeld(facts, name, named)), held };
}

export function requireOnHubs(nodes: readonly NodeInfo[]): HubNode[] {
  const converted = nodesBehindHubs(nodes);
  const names = new Set(converted.map(({ name }) => name));
  const others = nodes.map(({ name }) => name).filter((name) => !names.has(name));
  if (others.length === 0 && nodes.length > 0) return converted;
  throw new Refusal(
    'NotEdgeNode',
    others.length > 0 ? `Not converted edge nodes: ${shortList(others)}` : 'No selected node is a converted edge node',
    'Leave them out, or convert them first. `yurtctl get nodes` shows the state of each.',
  );
}

export function requireSiteInventory(command: string, facts: Facts): Inventory {
  const inventory = requireInventory(facts);
  if (releaseNamed(inventory.settings.release).servesSites) return inventory;
  throw usageError(
    `${command} needs OpenYurt ${NEWEST_RELEASE.version}, and this cluster has ${inventory.settings.release}`,
    'See docs/upgrading.md.',
  );
}
