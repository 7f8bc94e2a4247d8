import type { CommandRun } from './call.js';
import type { CommandSpec } from './command-spec.js';
import type { Io } from './io.js';

/** The values of each flag on the command line. A switch has "true" or "false". */
export type FlagValues = Map<string, string[]>;

export interface Command extends CommandSpec {
  /** Other forms of this command that no help lists, such as `convert edgenode`. */
  variants?: readonly Command[];
  /** Changes the flags in place before they are read, and returns warnings. */
  rewrite?: (given: FlagValues, env: Io['env']) => string[];
  /** Returns the exit code. */
  run: (call: CommandRun) => Promise<number> | number;
}

/** Returns the commands with their variants. A variant comes before its command, since it has more words to match. */
export function withVariants(commands: readonly Command[]): Command[] {
  return commands.flatMap((command) => [...(command.variants ?? []), command]);
}

/** Finds the command that the words begin with, and its operands. As in kubectl, `get node/NAME` works too. */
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
