import yargs, { type Argv, type Options } from 'yargs';
import { usageError } from '../errors.js';
import { Arguments } from '../flags/arguments.js';
import type { Flags } from '../flags/flag.js';
import { canonicalize } from './command-line.js';
import { type Command, findCommand, GLOBAL_FLAGS, outputFlag } from './command.js';
import { answerCompletion } from './completion.js';
import type { Io } from './io.js';

const JOINER = '\u2423';
const GENERAL_EXAMPLES = [
  ['convert --dry-run', 'Show what a conversion would change'],
  ['convert --help', "Show a command's flags"],
] as const;

/** Widest first. They are few, so that the build can lay out every page for each. */
export const HELP_WIDTHS = [120, 100, 80];

export function helpWidth(columns: number | undefined): number {
  return HELP_WIDTHS.find((width) => !columns || width <= columns) ?? columns ?? 0;
}

/** Whom help is laid out for. */
interface Reader {
  programName: string;
  stdout: Pick<Io['stdout'], 'columns'>;
}

export type Invocation =
  | { kind: 'print'; text: string }
  | { kind: 'no-command'; help: string }
  | { kind: 'run'; command: Command; args: Arguments };

export async function parse(commands: readonly Command[], argv: readonly string[], io: Io): Promise<Invocation> {
  const offer = answerCompletion(commands, argv);
  if (offer !== undefined) return { kind: 'print', text: offer };

  const { command, operands, argv: canonical, warnings } = canonicalize(commands, argv, io);
  if (canonical.includes('--help=true')) return { kind: 'print', text: await helpFor(commands, command, io) };
  const parsed = await buildParser(command, canonical, io).parseAsync();
  const typed = Object.entries(parsed).map(([name, given]) => [name, [given].flat().map(String)] as const);
  const chosen = parsed.version === true ? findCommand(commands, ['version']).command : command;
  if (!chosen) return { kind: 'no-command', help: await helpFor(commands, undefined, io) };
  return { kind: 'run', command: chosen, args: new Arguments(new Map(typed), operands, warnings) };
}

// yargs would wrap an example around its description, and it could then not be copied.
export async function helpFor(commands: readonly Command[], command: Command | undefined, io: Reader): Promise<string> {
  const examples = (command?.examples ?? GENERAL_EXAMPLES).map(
    ([rest, purpose]) => `  # ${purpose}\n  ${[io.programName, command?.name, rest].filter(Boolean).join(' ')}`,
  );
  const parser = buildParser(command, [], io);
  // yargs would take the second word of a command for an argument, so it is given a space that does not part words.
  for (const { name, summary } of command ? [] : commands) parser.command(name.replace(' ', JOINER), summary);
  return [(await parser.getHelp()).replaceAll(JOINER, ' '), '', 'Examples:', ...examples].join('\n');
}

function buildParser(command: Command | undefined, argv: readonly string[], { programName, stdout }: Reader): Argv {
  const parser = yargs([...argv])
    .scriptName(programName)
    .locale('en')
    .usage(usageOf(command))
    .parserConfiguration({
      'camel-case-expansion': false,
      'dot-notation': false,
      'parse-numbers': false,
      'parse-positional-numbers': false,
      'nargs-eats-options': true,
    })
    .help(false)
    .version(false)
    .exitProcess(false)
    .fail((message) => {
      throw usageError(message, `See \`${programName} --help\`.`);
    })
    .wrap(helpWidth(stdout.columns));

  for (const [title, flags] of Object.entries(command?.groups ?? {})) parser.options(optionsOf(flags, `${title}:`));
  return parser
    .options(optionsOf({ ...GLOBAL_FLAGS, output: outputFlag(command) }, 'Global flags:'))
    .option('help', { alias: 'h', type: 'boolean', describe: 'Show this help', group: 'Global flags:' })
    .option('version', { type: 'boolean', hidden: true });
}

function usageOf(command: Command | undefined): string {
  if (!command)
    return 'Turns a running Kubernetes cluster into an OpenYurt edge cluster, and back.\n\nUsage: $0 COMMAND [FLAGS]';
  const { name, operands, summary, note } = command;
  return `${summary}.${note ? `\n${note}` : ''}\n\nUsage: $0 ${name}${operands ? ` ${operands.usage}` : ''} [FLAGS]`;
}

function optionsOf(flags: Flags, group: string): Record<string, Options> {
  return Object.fromEntries(
    Object.values(flags).map(({ name, kind, describe, alias, shownDefault }): [string, Options] => [
      name,
      {
        describe,
        alias,
        group,
        defaultDescription: shownDefault,
        ...(kind === 'switch' ? { type: 'boolean' } : { type: 'string', nargs: 1 }),
      },
    ]),
  );
}
