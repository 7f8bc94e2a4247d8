import * as v from 'valibot';
import { memoized, setOf } from '../../collections.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient, KubeReader } from '../../kube/client.js';
import { describeRef, objectPath } from '../../kube/paths.js';
import type { ConfigMap } from '../../kube/types.js';
import { NAMESPACE } from '../../releases/keys.js';
import { parseStored, printStored } from '../../stored.js';
import { count, quoted, sample } from '../../text.js';

// Holds have a ConfigMap of their own. They may come before the inventory and outlast it, they must outlast a Node that
// registers again, and no kubelet may write them.

const FORMAT = 1;
export const HOLDS = { apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE, name: 'yurtctl-holds' };
const KEY = 'holds.json';

const holdSchema = v.object({
  reason: v.string(),
  by: v.string(),
  at: v.pipe(v.string(), v.isoTimestamp()),
  /** Its nodes are to be plain Kubernetes, so revert may change them. */
  reverts: v.boolean(),
  /** Each with the pool that it had, which a revert takes off the Node. */
  nodes: v.array(v.tuple([v.string(), v.string()])),
  /** It also covers whatever nodes come to these pools, or to the whole fleet, but for the exceptions. */
  pools: v.array(v.string()),
  fleet: v.boolean(),
  except: v.array(v.string()),
  /** A fleet file placed it, and ends it by leaving it out. */
  isOfFile: v.optional(v.literal(true)),
});
const holdsSchema = v.object({ format: v.literal(FORMAT), holds: v.array(holdSchema) });

export type Hold = v.InferOutput<typeof holdSchema>;
export type HoldScope = Pick<Hold, 'nodes' | 'pools' | 'fleet'>;
/** A hold that is yet to be placed. */
export type NewHold = Omit<Hold, 'by' | 'at' | 'except'>;

const poolsByNode = memoized(({ nodes }: Hold): ReadonlyMap<string, string> => new Map(nodes));

export const HOLDS_UNREAD = `these credentials may not read ${describeRef(HOLDS)}`;

/** A narrow role may name the ConfigMaps that it reads. Convert and revert first prove that they read all. */
export function readHoldsIfAllowed(reader: KubeReader): Promise<Hold[] | undefined> {
  return unlessStatus(readHolds(reader), 403);
}

export async function readHolds(reader: KubeReader): Promise<Hold[]> {
  const stored = await reader.find<ConfigMap>(objectPath(HOLDS));
  return stored ? parseStored(describeRef(HOLDS), stored.data?.[KEY], FORMAT, holdsSchema).holds : [];
}

export async function writeHolds(client: KubeClient, holds: readonly Hold[]): Promise<void> {
  if (holds.length === 0) {
    await client.delete(objectPath(HOLDS), {});
    return;
  }
  const { apiVersion, kind, ...metadata } = HOLDS;
  const data = { [KEY]: printStored(describeRef(HOLDS), { format: FORMAT, holds: [...holds] }, holdsSchema) };
  await client.apply(objectPath(HOLDS), { apiVersion, kind, metadata, data });
}

export function covers(hold: Hold, node: string, pool: string): boolean {
  if (poolsByNode(hold).has(node)) return true;
  return (hold.fleet || setOf(hold.pools).has(pool)) && !setOf(hold.except).has(node);
}

/** Holds add up. The one that counts is the latest of those that forbid the most. */
export function holdOn(holds: readonly Hold[], node: string, pool: string): Hold | undefined {
  const covering = holds.filter((hold) => covers(hold, node, pool));
  return covering.findLast(({ reverts }) => !reverts) ?? covering.at(-1);
}

export function poolWhenHeld(holds: readonly Hold[], node: string): string | undefined {
  return holds.map((hold) => poolsByNode(hold).get(node)).findLast(Boolean);
}

/** Whether these leave nothing for that one to add. */
export function isPlaced(holds: readonly Hold[], { nodes, pools, fleet }: HoldScope): boolean {
  return (
    nodes.every(([node, pool]) => holds.some((hold) => covers(hold, node, pool))) &&
    pools.every((pool) => holds.some((hold) => hold.fleet || setOf(hold.pools).has(pool))) &&
    (!fleet || holds.some((hold) => hold.fleet))
  );
}

/** What is left of a hold once these nodes and pools are let go. A pool goes with its last node. */
export function lifted(hold: Hold, { nodes, pools, fleet }: HoldScope): Hold[] {
  if (fleet) return [];
  const freed = new Set(nodes.map(([node]) => node));
  const kept = hold.nodes.filter(([node]) => !freed.has(node));
  const [had, has] = [hold.nodes, kept].map((some) => new Set(some.map(([, pool]) => pool)));
  const rest = {
    ...hold,
    nodes: kept,
    pools: hold.pools.filter((pool) => !pools.includes(pool) && has?.has(pool) === had?.has(pool)),
  };
  const except = nodes.filter(([node, pool]) => covers(rest, node, pool)).map(([node]) => node);
  const isEmpty = kept.length + rest.pools.length === 0 && !hold.fleet;
  return isEmpty ? [] : [{ ...rest, except: [...hold.except, ...except] }];
}

export function describeHold({ reason, by, at }: Pick<Hold, 'reason' | 'by' | 'at'>): string {
  return `${reason} (since ${at}, by ${by})`;
}

export function describeScope({ reason, nodes, pools, fleet }: NewHold): string {
  const whole = fleet ? 'the fleet, now ' : pools.length > 0 ? `${sample(pools, 3)}, now ` : '';
  return `${quoted(reason)} on ${whole}${count(nodes.length, 'node')}`;
}
