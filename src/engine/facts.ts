import { listNodes } from '../cluster/nodes/every-node.js';
import { type Hold, readHoldsIfAllowed } from '../cluster/nodes/holds.js';
import { type NodeInfo, NODES_PATH } from '../cluster/nodes/nodes.js';
import { setOf } from '../collections.js';
import { Refusal, usageError } from '../errors.js';
import { hasStatus } from '../kube/api-error.js';
import type { KubeReader, Listing } from '../kube/client.js';
import type { Query } from '../kube/transport.js';
import type { Node } from '../kube/types.js';
import type { Settings } from '../settings/core.js';
import { didYouMean, quoted, shortList } from '../text.js';
import { type Inventory, readInventory } from './inventory.js';
import { type Place, placesOf } from './nodes/sites.js';
import type { Selection } from './options.js';

/** The cluster state that every command which changes nodes reads first. */
export interface Facts {
  nodes: Listing<NodeInfo>;
  inventory?: Inventory;
  holds: readonly Hold[];
  areHoldsUnread?: boolean;
  /** Each node's role, pool and hold, by node name. */
  places: ReadonlyMap<string, Place>;
  /** The nodes that match --selector and --in-pool, if either was given. */
  selected?: ReadonlySet<string>;
}

export interface FactSources {
  /** The command line's settings, whose --pool-from-label says which pools unconverted nodes belong to. */
  settings?: Partial<Settings>;
  /** The Nodes, if the caller has just listed them. */
  listedNodes?: Listing<NodeInfo>;
}

export async function gatherFacts(
  reader: KubeReader,
  { selector, inPools, settings, listedNodes }: Selection & FactSources,
): Promise<Facts> {
  const [nodes, inventory, readable, matching] = await Promise.all([
    listedNodes ?? listNodes(reader),
    readInventory(reader),
    readHoldsIfAllowed(reader),
    selector === undefined ? undefined : namesMatching(reader, selector),
  ]);
  const holds = readable ?? [];
  const { poolFromLabel = '', nodePool = '', poolSelectors = [] } = { ...inventory?.settings, ...ruleIn(settings) };
  const places = placesOf(nodes.items, { poolFromLabel, nodePool, poolSelectors }, holds);
  const facts = { nodes, inventory, holds, places, areHoldsUnread: !readable };
  return { ...facts, selected: inPools ? namesInPools(facts, inPools, matching) : matching };
}

/** The given settings that map nodes to pools. --node-pool is left out: it moves nodes, and does not select them. */
function ruleIn({ poolFromLabel, poolSelectors }: Partial<Settings> = {}): Partial<Settings> {
  return { ...(poolFromLabel && { poolFromLabel }), ...(poolSelectors && { poolSelectors }) };
}

export function requireInventory({ inventory }: Facts): Inventory {
  if (inventory) return inventory;
  throw new Refusal('NotConverted', 'yurtctl has not converted this cluster', 'Run `yurtctl convert` first.');
}

/** Refuses an unknown pool name, so that a typo does not silently leave a site out. */
export function requireKnownPools(pools: readonly string[], known: readonly string[]): void {
  const unknown = pools.filter((pool) => !setOf(known).has(pool));
  if (unknown[0] === undefined) return;
  const where =
    known.length > 0
      ? '`yurtctl status` lists the pools.'
      : 'Nodes have none before a conversion: select them with -l, or give convert --pool-from-label.';
  const message = `--in-pool: the cluster has no pool ${shortList(unknown.map(quoted))}`;
  throw new Refusal('UnknownPool', message, didYouMean(unknown[0], known) + where);
}

function namesInPools(facts: Facts, pools: readonly string[], matching?: ReadonlySet<string>): Set<string> {
  requireKnownPools(pools, poolsKnownTo(facts));
  const members = [...facts.places].filter(([, { pool }]) => setOf(pools).has(pool)).map(([name]) => name);
  const both = members.filter((name) => matching?.has(name) ?? true);
  if (both.length > 0 || !matching) return new Set(both);
  throw usageError('No node of those pools matches --selector', 'Give only one of the two flags.');
}

export function poolsKnownTo({ places, inventory, holds }: Omit<Facts, 'nodes'>): string[] {
  const ofNodes = [...places.values()].map(({ pool }) => pool);
  const ofHolds = holds.flatMap(({ pools, nodes }) => [...pools, ...nodes.map(([, pool]) => pool)]);
  return [...new Set([...ofNodes, ...poolsListedIn(inventory), ...ofHolds])].filter(Boolean);
}

export function poolsListedIn(inventory: Inventory | undefined): string[] {
  return (inventory?.objects ?? []).filter(({ kind }) => kind === 'NodePool').map(({ name }) => name);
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
