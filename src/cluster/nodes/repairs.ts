import { OFF_HUB } from '../../releases/keys.js';
import type { Problem } from '../../results.js';
import { shellLine } from '../../text.js';

// Linux takes no argument over 128 KiB, and nobody reads one a tenth as long.
export const MOST_NAMES_IN_A_COMMAND = 100;

/** Builds the shell command that fixes a problem on these nodes. */
export type CommandFor = (nodes: readonly string[]) => string;

/** One node's problem. `repair` serves all the nodes that share it, and is a function so that JSON omits it. */
export interface Repairable extends Problem {
  repair?: () => { remedy: string; commandFor: CommandFor };
}

export function commandForNodes(command: 'convert' | 'revert', ...flags: string[]): CommandFor {
  return (nodes) => shellLine('yurtctl', command, ...flags, '--edge-nodes', nodes.join());
}

/** The command that makes convert run a servant again on nodes that it considers converted. */
export const reconvert: CommandFor = (nodes) =>
  `${shellLine('kubectl', 'annotate', '--overwrite', 'node', ...nodes, `${OFF_HUB}=repair`)} && ${commandForNodes('convert')(nodes)}`;

export function repairable(
  node: string,
  { reason, message }: Omit<Problem, 'hint'>,
  remedy: string,
  commandFor: CommandFor,
): Repairable {
  return { reason, message, hint: `${remedy} \`${commandFor([node])}\``, repair: () => ({ remedy, commandFor }) };
}
