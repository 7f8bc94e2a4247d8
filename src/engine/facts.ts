import { type NodeInfo, NODES_PATH, slimNode } from '../cluster/nodes/nodes.js';
import { usageError } from '../errors.js';
import { hasStatus } from '../kube/api-error.js';
import type { KubeReader, Listing } from '../kube/client.js';
import type { Query } from '../kube/transport.js';
import type { Node } from '../kube/types.js';
import { quoted } from '../text.js';
import { type Inventory, readInventory } from './inventory.js';

/** What every command that changes nodes starts from. */
export interface Facts {
  nodes: Listing<NodeInfo>;
  inventory?: Inventory;
  /** The nodes that match --selector, if it was given. */
  selected?: ReadonlySet<string>;
}

export async function gatherFacts(reader: KubeReader, selector: string | undefined): Promise<Facts> {
  const [nodes, inventory, selected] = await Promise.all([
    reader.list(NODES_PATH, {}, slimNode),
    readInventory(reader),
    selector === undefined ? undefined : namesMatching(reader, selector),
  ]);
  return { nodes, inventory, selected };
}

async function namesMatching(reader: KubeReader, labelSelector: string): Promise<Set<string>> {
  const { items } = await selectNodes(reader, { labelSelector }, ({ metadata }) => metadata.name);
  if (items.length > 0) return new Set(items);
  throw usageError(`No node matches --selector ${quoted(labelSelector)}`, 'See `kubectl get nodes --show-labels`.');
}

/** The server evaluates the selector, so it means exactly what it does in kubectl. */
export async function selectNodes<S>(reader: KubeReader, query: Query, slim: (node: Node) => S): Promise<Listing<S>> {
  try {
    return await reader.list(NODES_PATH, query, slim);
  } catch (error) {
    if (!hasStatus(error, 400) || query.labelSelector === undefined) throw error;
    const hint = 'Write it as for kubectl: -l site=berlin.';
    throw usageError(`--selector ${quoted(query.labelSelector)}: ${error.detail}`, hint);
  }
}
