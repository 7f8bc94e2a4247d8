import type { Call } from './call.js';
import type { CommandSpec } from './command-spec.js';
import type { Io } from './io.js';

/** The values of each flag on the command line. A switch has "true" or "false". */
export type Given = Map<string, string[]>;

export interface Command extends CommandSpec {
  /** Other commands that no help lists. */
  variants?: readonly Command[];
  /** Changes the flags in place before they are read, and gives warnings. */
  rewrite?: (given: Given, env: Io['env']) => string[];
  /** Gives the exit code. */
  run: (call: Call) => Promise<number> | number;
}

/** A variant comes first, since it has more words. */
export function withVariants(commands: readonly Command[]): Command[] {
  return commands.flatMap((command) => [...(command.variants ?? []), command]);
}

/** The command that these words begin with, and the words after it. As for kubectl, a slash may part two words. */
export function findCommand(
  commands: readonly Command[],
  words: readonly string[],
): { command?: Command; operands: string[] } {
  const [first = '', second = ''] = words;
  const [noun = '', ...inSecond] = second.split(/\/(.*)/, 2);
  const spelt = (text: string): Command | undefined =>
    withVariants(commands).find(({ name, spellings = [name] }) => spellings.includes(text));
  const pair = spelt(`${first} ${noun}`);
  if (pair) return { command: pair, operands: [...inSecond, ...words.slice(2)] };
  return { command: spelt(first), operands: words.slice(1) };
}
