import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import { memoized, setOf } from '../../collections.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient, KubeReader } from '../../kube/client.js';
import { collectionPath, describeRef, objectPath } from '../../kube/paths.js';
import type { ConfigMap } from '../../kube/types.js';
import { NAMESPACE } from '../../releases/keys.js';
import { parseStored, printStored } from '../../stored.js';
import { count, quoted, shortList } from '../../text.js';
import { fieldsFor, textIn } from '../objects/stored-text.js';

// Holds have a ConfigMap of their own. They may come before the inventory and outlast it, they must outlast a Node that
// registers again, and no kubelet may write them.

const FORMAT = 1;
export const HOLDS = { apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE, name: 'yurtctl-holds' };
const KEY = 'holds.json';

const holdSchema = v.object({
  reason: v.string(),
  by: v.string(),
  at: v.pipe(v.string(), v.isoTimestamp()),
  /** The held nodes are to be plain Kubernetes, so revert may change them. */
  reverts: v.boolean(),
  /** Each held node with the pool that it had, since a revert takes the pool off the Node. */
  nodes: v.array(v.tuple([v.string(), v.string()])),
  /**
   * The hold also covers nodes that later join these pools (or, with `fleet`, the cluster), but not those in `except`.
   */
  pools: v.array(v.string()),
  fleet: v.boolean(),
  except: v.array(v.string()),
  /** A fleet file placed the hold, and ends it by leaving it out. */
  isOfFile: v.optional(v.literal(true)),
  /** A partial revert placed the hold by itself. A convert that selects its nodes ends it, as does a whole revert. */
  isUntilSelected: v.optional(v.literal(true)),
});
const holdsSchema = v.object({ format: v.literal(FORMAT), holds: v.array(holdSchema) });

/** Keeps yurtctl from changing some nodes, pools or the whole fleet. See `yurtctl hold`. */
export type Hold = v.InferOutput<typeof holdSchema>;
export type HoldScope = Pick<Hold, 'nodes' | 'pools' | 'fleet'>;
/** A hold that is yet to be placed. */
export type NewHold = Omit<Hold, 'by' | 'at' | 'except'>;

const poolsByNode = memoized(({ nodes }: Hold): ReadonlyMap<string, string> => new Map(nodes));

export const HOLDS_UNREAD = `these credentials may not read ${describeRef(HOLDS)}`;

/**
 * Returns undefined on a 403, since a role may name the ConfigMaps it can read. Convert and revert check access first.
 */
export function readHoldsIfAllowed(reader: KubeReader): Promise<Hold[] | undefined> {
  return unlessStatus(readHolds(reader), 403);
}

export async function readHolds(reader: KubeReader): Promise<Hold[]> {
  return holdsIn(await reader.find<ConfigMap>(objectPath(HOLDS)));
}

function holdsIn(stored: ConfigMap | undefined): Hold[] {
  return stored ? parseStored(describeRef(HOLDS), textIn(stored, KEY), FORMAT, holdsSchema).holds : [];
}

/** Makes only the changes from `before` to `after`, since `hold` and `unhold` write without the lock. */
export async function changeHolds(client: KubeClient, before: readonly Hold[], after: readonly Hold[]): Promise<void> {
  const without = (holds: readonly Hold[], others: readonly Hold[]): Hold[] =>
    holds.filter((hold) => !others.some((other) => isDeepStrictEqual(hold, other)));
  // Drops undefined fields, so that the holds compare equal to stored ones.
  const wanted = JSON.parse(JSON.stringify(after)) as Hold[];
  const [ended, placed] = [without(before, wanted), without(wanted, before)];
  for (let isWritten = ended.length + placed.length === 0; !isWritten;) {
    const stored = await client.find<ConfigMap>(objectPath(HOLDS));
    const kept = without(holdsIn(stored), ended);
    isWritten = await replace(client, stored, [...kept, ...without(placed, kept)]);
  }
}

/** Returns false if someone else has written meanwhile. */
async function replace(client: KubeClient, stored: ConfigMap | undefined, holds: Hold[]): Promise<boolean> {
  const [what, path, resourceVersion] = [describeRef(HOLDS), objectPath(HOLDS), stored?.metadata.resourceVersion];
  if (holds.length === 0) return !stored || client.delete(path, { resourceVersion });
  const fields = fieldsFor(what, KEY, printStored(what, { format: FORMAT, holds }, holdsSchema));
  const write = stored
    ? unlessStatus(client.patch(path, { metadata: { resourceVersion }, ...fields }), 404, 409)
    : unlessStatus(client.create(collectionPath(HOLDS), { metadata: { name: HOLDS.name }, ...fields }), 409);
  return (await write) !== undefined;
}

export function covers(hold: Hold, node: string, pool: string): boolean {
  if (poolsByNode(hold).has(node)) return true;
  return (hold.fleet || setOf(hold.pools).has(pool)) && !setOf(hold.except).has(node);
}

/** Returns the hold that counts for a node: the latest of those that forbid the most. */
export function holdOn(holds: readonly Hold[], node: string, pool: string): Hold | undefined {
  const covering = holds.filter((hold) => covers(hold, node, pool));
  return covering.findLast(({ reverts }) => !reverts) ?? covering.at(-1);
}

export function poolWhenHeld(holds: readonly Hold[], node: string): string | undefined {
  return holds.map((hold) => poolsByNode(hold).get(node)).findLast(Boolean);
}

/** Whether the existing holds already cover the whole scope. */
export function isPlaced(holds: readonly Hold[], { nodes, pools, fleet }: HoldScope): boolean {
  return (
    nodes.every(([node, pool]) => holds.some((hold) => covers(hold, node, pool))) &&
    pools.every((pool) => holds.some((hold) => hold.fleet || setOf(hold.pools).has(pool))) &&
    (!fleet || holds.some((hold) => hold.fleet))
  );
}

/** Returns what is left of a hold once these nodes and pools are released. A pool is released with its last node. */
export function lifted(hold: Hold, { nodes, pools, fleet }: HoldScope): Hold[] {
  if (fleet) return [];
  const freed = new Set(nodes.map(([node]) => node));
  const kept = hold.nodes.filter(([node]) => !freed.has(node));
  const [had, has] = [hold.nodes, kept].map((some) => new Set(some.map(([, pool]) => pool)));
  const rest = {
    ...hold,
    nodes: kept,
    pools: hold.pools.filter((pool) => !setOf(pools).has(pool) && has?.has(pool) === had?.has(pool)),
  };
  const except = nodes.filter(([node, pool]) => covers(rest, node, pool)).map(([node]) => node);
  const isEmpty = kept.length + rest.pools.length === 0 && !hold.fleet;
  return isEmpty ? [] : [{ ...rest, except: [...hold.except, ...except] }];
}

export function describeHold({ reason, by, at }: Pick<Hold, 'reason' | 'by' | 'at'>): string {
  return `${reason} (since ${at}, by ${by})`;
}

export function describeScope({ reason, nodes, pools, fleet }: NewHold): string {
  const whole = fleet ? 'the fleet, now ' : pools.length > 0 ? `${shortList(pools, 3)}, now ` : '';
  return `${quoted(reason)} on ${whole}${count(nodes.length, 'node')}`;
}
