import { OFF_HUB } from '../releases/keys.js';
import type { Problem } from '../results.js';
import { shellLine } from '../text.js';

export type CommandFor = (nodes: readonly string[]) => string;

/** One node's problem. `repair` gives one command for all the nodes that share it, and is no part of the JSON. */
export interface Repairable extends Problem {
  repair?: (nodes: readonly string[]) => { remedy: string; command: string };
}

export function onThese(command: 'convert' | 'revert'): CommandFor {
  return (nodes) => shellLine('yurtctl', command, '--edge-nodes', nodes.join());
}

/** Makes convert send a servant to nodes that it takes for converted. */
export const reconvert: CommandFor = (nodes) =>
  `${shellLine('kubectl', 'annotate', '--overwrite', 'node', ...nodes, `${OFF_HUB}=repair`)} && ${onThese('convert')(nodes)}`;

export function repairable(
  node: string,
  { reason, message }: Omit<Problem, 'hint'>,
  remedy: string,
  commandFor: CommandFor,
): Repairable {
  const repair: Repairable['repair'] = (nodes) => ({ remedy, command: commandFor(nodes) });
  return { reason, message, hint: `${remedy} \`${commandFor([node])}\``, repair };
}
