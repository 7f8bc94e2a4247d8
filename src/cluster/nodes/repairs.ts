import { OFF_HUB } from '../../releases/keys.js';
import type { Problem } from '../../results.js';
import { shellLine } from '../../text.js';

// Linux takes no argument over 128 KiB, and nobody reads one a tenth as long.
export const MOST_NAMES_IN_A_COMMAND = 100;

export type CommandFor = (nodes: readonly string[]) => string;

/** One node's problem. `repair` is for all the nodes that share it; as a function, it is no part of the JSON. */
export interface Repairable extends Problem {
  repair?: () => { remedy: string; commandFor: CommandFor };
}

export function onThese(command: 'convert' | 'revert', ...flags: string[]): CommandFor {
  return (nodes) => shellLine('yurtctl', command, ...flags, '--edge-nodes', nodes.join());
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
  return { reason, message, hint: `${remedy} \`${commandFor([node])}\``, repair: () => ({ remedy, commandFor }) };
}
