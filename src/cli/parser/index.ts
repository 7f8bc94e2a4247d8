import { Arguments } from '../../flags/arguments.js';
import { type Command, findCommand } from '../command.js';
import type { Io } from '../io.js';
import { parseCommandLine } from './command-line.js';
import { answerCompletion } from './completion.js';
import { helpFor } from './help.js';

/** What a command line asks for: text to print, the top-level help because it names no command, or a command to run. */
export type Invocation =
  | { kind: 'print'; text: string }
  | { kind: 'no-command'; help: string }
  | { kind: 'run'; command: Command; args: Arguments };

/** Decides what a command line asks for. It throws a usage error for a bad one. */
export async function parse(commands: readonly Command[], argv: readonly string[], io: Io): Promise<Invocation> {
  const offer = answerCompletion(commands, argv);
  if (offer !== undefined) return { kind: 'print', text: offer };

  const { command, operands, given, warnings } = parseCommandLine(commands, argv, io);
  const isOn = (flag: string): boolean => given.get(flag)?.at(-1) === 'true';
  if (isOn('help')) return { kind: 'print', text: await helpFor(commands, command, io) };
  const chosen = isOn('version') ? findCommand(commands, ['version']).command : command;
  if (!chosen) return { kind: 'no-command', help: await helpFor(commands, undefined, io) };
  return { kind: 'run', command: chosen, args: new Arguments(given, operands, warnings) };
}
