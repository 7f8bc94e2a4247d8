import { type NodeInfo, NODES_PATH, slimNode } from '../cluster/nodes/nodes.js';
import { appliedHashOf } from '../cluster/objects/objects.js';
import { NETWORK_AGENTS } from '../components/hub/network-agents.js';
import { usageError } from '../errors.js';
import { hasStatus } from '../kube/api-error.js';
import type { KubeReader, Listing } from '../kube/client.js';
import type { Query } from '../kube/transport.js';
import type { DaemonSet, Deployment, Node } from '../kube/types.js';
import { quoted } from '../text.js';
import { type Inventory, readInventory } from './inventory.js';

export interface ForeignManager {
  namespace: string;
  args: string[];
}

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

export async function findForeignManager(reader: KubeReader): Promise<ForeignManager | undefined> {
  const foreign = (deployment: Deployment): ForeignManager | undefined => {
    if (appliedHashOf(deployment) !== undefined) return undefined;
    const containers = deployment.spec?.template.spec?.containers ?? [];
    const args = containers.flatMap(({ command = [], args = [] }) => [...command, ...args]);
    return { namespace: deployment.metadata.namespace ?? '', args };
  };
  const query = { fieldSelector: 'metadata.name=yurt-manager' };
  return (await reader.list('/apis/apps/v1/deployments', query, foreign)).items[0];
}

export async function findCniAgents(reader: KubeReader): Promise<string[]> {
  const { items } = await reader.list('/apis/apps/v1/daemonsets', {}, ({ metadata }: DaemonSet) => metadata.name);
  return [...NETWORK_AGENTS].flatMap(([name, agents]) => (items.includes(name) ? (agents ?? []) : []));
}
