// The parser, with yurtctl's own commands.
import * as records from '../../src/cli/command.js';
import * as specs from '../../src/cli/command-spec.js';
import * as parser from '../../src/cli/parser/index.js';
import { COMMANDS } from '../../src/commands/all.js';
import type { Flag } from '../../src/flags/flag.js';

export { COMMANDS };

export const findCommand = (words: readonly string[]) => records.findCommand(COMMANDS, words);

export const parse = (argv: readonly string[], env = {}) =>
  parser.parse(COMMANDS, argv, { programName: 'yurtctl', env, stdout: {} } as never);

export async function parseRun(argv: readonly string[], env = {}) {
  const invocation = await parse(argv, env);
  if (invocation.kind !== 'run') throw new Error(`Expected a command, not ${invocation.kind}`);
  return invocation;
}

const byName = (flags: readonly Flag[]) => Object.fromEntries(flags.map((flag) => [flag.name, flag]));

/** Those in its help. */
export const flagsOf = (command?: records.Command) => byName(specs.flagsOf(command));
export const hiddenFlagsOf = (command?: records.Command) => byName(command?.hiddenFlags ?? []);

export const offersOf = (command = '', flag: string) =>
  flagsOf(findCommand(command.split(' ')).command)[flag]?.offers ?? [];
