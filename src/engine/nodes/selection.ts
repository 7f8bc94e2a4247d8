import { listNodes } from '../../cluster/nodes/every-node.js';
import { describeHold, type Hold, HOLDS_UNREAD } from '../../cluster/nodes/holds.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { setOf } from '../../collections.js';
import { Refusal } from '../../errors.js';
import type { KubeReader, Listing } from '../../kube/client.js';
import type { Problem } from '../../results.js';
import { didYouMean, quoted, shortList } from '../../text.js';
import { type Facts, gatherFacts } from '../facts.js';
import { isNarrowed, type Selection } from '../options.js';
import { HELD } from './skip-reasons.js';

export function requireKnownNodes(flag: string, names: readonly string[] | undefined, { nodes }: Facts): void {
  const known = new Set(nodes.items.map(({ name }) => name));
  const unknown = (names ?? []).filter((name) => !known.has(name));
  const [first] = unknown;
  if (first === undefined) return;
  throw new Refusal(
    'UnknownNode',
    `${flag}: the cluster has no node ${shortList(unknown.map(quoted))}`,
    `${didYouMean(first, [...known])}\`kubectl get nodes\` lists them.`,
  );
}

/** A node must satisfy both the list and the selectors, where they are given. */
export function selectionOf(names: readonly string[] | undefined, { selected }: Facts): (node: NodeInfo) => boolean {
  const named = names && new Set(names);
  if (names && selected && !names.some((name) => selected.has(name))) {
    const message = 'None of the named nodes matches --selector or --in-pool';
    throw new Refusal('Usage', message, 'Give only one of these flags.');
  }
  return ({ name }) => (named?.has(name) ?? true) && (selected?.has(name) ?? true);
}

export function selectedIn(facts: Facts, { edgeNodes }: Selection): NodeInfo[] {
  requireKnownNodes('--edge-nodes', edgeNodes, facts);
  return facts.nodes.items.filter(selectionOf(edgeNodes, facts));
}

export interface SelectedNodes {
  /** All the Nodes, selected or not. */
  nodes: Listing<NodeInfo>;
  /** The selected nodes' names. Undefined if no selection flag was given. */
  selected?: ReadonlySet<string>;
}

/** Reads the selection for a read-only command. Without a selection flag it reads only the Nodes. */
export async function readSelectedNodes(reader: KubeReader, selection: Selection): Promise<SelectedNodes> {
  if (!isNarrowed(selection)) return { nodes: await listNodes(reader) };
  const facts = await gatherFacts(reader, selection);
  return { nodes: facts.nodes, selected: new Set(selectedIn(facts, selection).map(({ name }) => name)) };
}

/** Returns the skip reason for a held node, unless the run names that node explicitly. */
export function whyHeld({ places }: Facts, node: string, named: readonly string[] | undefined): Problem | undefined {
  const hold = places.get(node)?.hold;
  return hold && !(named && setOf(named).has(node)) ? heldBy(hold) : undefined;
}

export function heldBy(hold: Hold): Problem {
  return {
    reason: HELD,
    message: `it is held: ${describeHold(hold)}`,
    hint: 'To change a held node anyway, name it with --edge-nodes. `yurtctl unhold --edge-nodes NODE` ends its hold.',
  };
}

export function warnOfHolds({ places, areHoldsUnread }: Facts, changed: readonly string[]): string[] {
  if (areHoldsUnread && changed.length > 0) return [`Some of these nodes may be held, but ${HOLDS_UNREAD}.`];
  const held = changed.filter((name) => places.get(name)?.hold);
  return held.length > 0 ? [`These are held, and are changed because they are named: ${shortList(held)}.`] : [];
}

export function unknownNode(name: string, known: readonly string[]): Refusal {
  return new Refusal(
    'UnknownNode',
    `The cluster has no node ${quoted(name)}`,
    `${didYouMean(name, known)}\`yurtctl get nodes\` lists them.`,
  );
}
