import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { Refusal } from '../../errors.js';
import { didYouMean, quoted, sample } from '../../text.js';
import type { Facts } from '../facts.js';

export function requireKnownNodes(flag: string, names: readonly string[] | undefined, { nodes }: Facts): void {
  const known = new Set(nodes.items.map(({ name }) => name));
  const unknown = (names ?? []).filter((name) => !known.has(name));
  const [first] = unknown;
  if (first === undefined) return;
  throw new Refusal(
    'UnknownNode',
    `${flag}: the cluster has no node ${sample(unknown.map(quoted))}`,
    `${didYouMean(first, [...known])}\`kubectl get nodes\` lists them.`,
  );
}

/** A node must satisfy both the list and the selector, where they are given. */
export function selectionOf(names: readonly string[] | undefined, { selected }: Facts): (node: NodeInfo) => boolean {
  const named = names && new Set(names);
  if (names && selected && !names.some((name) => selected.has(name))) {
    throw new Refusal('Usage', 'None of the named nodes matches --selector', 'Give only one of the two flags.');
  }
  return ({ name }) => (named?.has(name) ?? true) && (selected?.has(name) ?? true);
}

export function unknownNode(name: string, known: readonly string[]): Refusal {
  return new Refusal(
    'UnknownNode',
    `The cluster has no node ${quoted(name)}`,
    `${didYouMean(name, known)}\`yurtctl get nodes\` lists them.`,
  );
}
