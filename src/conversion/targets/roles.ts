import { isForeignEdge } from '../../cluster/nodes/conversion.js';
import { type NodeInfo, recordOf } from '../../cluster/nodes/nodes.js';
import { commandForNodes } from '../../cluster/nodes/repairs.js';
import { isTrusted } from '../../cluster/nodes/trust.js';
import type { Facts } from '../../engine/facts.js';
import type { Inventory } from '../../engine/inventory.js';
import { requireKnownNodes, selectionOf } from '../../engine/nodes/selection.js';
import { usageError } from '../../errors.js';
import { EDGE_LABEL } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import { shortList } from '../../text.js';
import type { ConvertOptions } from '../options.js';

export interface Roles {
  cloud: NodeInfo[];
  /** Only the edge nodes that this run selects. */
  edge: NodeInfo[];
}

type RoleOptions = Pick<ConvertOptions, 'cloudNodes' | 'edgeNodes' | 'autonomousNodes'>;

export function assignRoles(options: RoleOptions, facts: Facts, found?: Inventory): Roles {
  requireKnownNodes('--cloud-nodes', options.cloudNodes, facts);
  requireKnownNodes('--edge-nodes', options.edgeNodes, facts);
  requireKnownNodes('--autonomous-nodes', options.autonomousNodes, facts);
  const nodes = facts.nodes.items;
  const namedCloud = new Set(options.cloudNodes);
  const namedEdge = new Set(options.edgeNodes);

  const isCloud = (node: NodeInfo): boolean => {
    if (namedCloud.has(node.name)) return true;
    if (recordOf(node)?.role === 'edge' || isForeignEdge(node)) return false;
    if (node.controlPlane) return nodes.length > 1;
    const wasCloud = recordOf(node)?.role === 'cloud' || node.labels[EDGE_LABEL] === 'false' || isBack(node, found);
    return wasCloud && !namedEdge.has(node.name);
  };
  const isSelected = selectionOf(options.edgeNodes, facts);
  const roles = { cloud: nodes.filter(isCloud), edge: nodes.filter((node) => !isCloud(node) && isSelected(node)) };

  const refuseAny = (names: readonly string[], problem: string, hint: string): void => {
    if (names.length > 0) throw usageError(`${problem}: ${shortList(names)}`, hint);
  };
  const cloudNames = (test: (node: NodeInfo) => boolean): string[] => roles.cloud.filter(test).map(({ name }) => name);
  refuseAny(
    cloudNames(({ name }) => namedCloud.has(name) && namedEdge.has(name)),
    'Named in both --cloud-nodes and --edge-nodes',
    'Name each node in only one.',
  );
  refuseAny(
    cloudNames(({ name }) => namedEdge.has(name)),
    'Control-plane nodes stay in the cloud, but --edge-nodes names',
    'Take them out of --edge-nodes.',
  );
  const converted = cloudNames((node) => recordOf(node)?.role === 'edge' || isForeignEdge(node));
  refuseAny(
    converted,
    '--cloud-nodes names nodes that are converted',
    `Revert them first, with \`${commandForNodes('revert')(converted)}\`.`,
  );
  const edgeNames = new Set(roles.edge.map(({ name }) => name));
  refuseAny(
    (options.autonomousNodes ?? []).filter((name) => !edgeNames.has(name)),
    '--autonomous-nodes names nodes that this run does not make edge nodes',
    'Only edge nodes can be autonomous.',
  );
  return roles;
}

/** Whether this is a recorded cloud node whose Node has registered again, and so has lost its labels and its record. */
function isBack(node: NodeInfo, found: Inventory | undefined): boolean {
  return !recordOf(node) && (found?.cloudNodes?.includes(node.name) ?? false);
}

/** The cloud workers to record in the inventory. With --confine-nodes, a node's own claim to be one is not enough. */
export function cloudNodesAfter(
  cloud: readonly NodeInfo[],
  { cloudNodes, edgeNodes = [] }: RoleOptions,
  found: Inventory | undefined,
): string[] | undefined {
  const takesAll = !found?.settings.confineNodes;
  const workers = cloud.filter(
    (node) => !node.controlPlane && (takesAll || isTrusted(node) || cloudNodes.includes(node.name)),
  );
  const names = new Set([
    ...(found?.cloudNodes ?? []).filter((name) => !edgeNodes.includes(name)),
    ...workers.map(({ name }) => name),
  ]);
  return names.size > 0 ? [...names].sort() : undefined;
}

/**
 * The cloud nodes that are to get the trusted label, without which no cloud component runs there. A node can label
 * itself a cloud node, so once --confine-nodes is on, only --cloud-nodes adds to them.
 */
export function nodesToTrust(
  cloud: readonly NodeInfo[],
  { cloudNodes }: RoleOptions,
  now: Settings,
  found: Inventory | undefined,
): ReadonlySet<string> {
  const takesAll = !found?.settings.confineNodes;
  const chosen = cloud.filter(
    (node) => !isTrusted(node) && (takesAll || cloudNodes.includes(node.name) || isBack(node, found)),
  );
  return new Set(now.confineNodes ? chosen.map(({ name }) => name) : []);
}
