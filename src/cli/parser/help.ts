import yargs, { type Options } from 'yargs';
import { groupBy } from '../../collections.js';
import type { Flag } from '../../flags/flag.js';
import { GLOBAL_FLAGS, outputFlag } from '../command-spec.js';
import type { Command } from '../command.js';
import type { Io } from '../io.js';

const WIDEST = 120;
const GENERAL_EXAMPLES = [
  ['convert --dry-run', 'Show what a conversion would change'],
  ['convert --help', "Show a command's flags"],
] as const;

/** Returns a command's help or, with no command, the top-level help, which lists the commands by task. */
export async function helpFor(
  commands: readonly Command[],
  command: Command | undefined,
  { programName, stdout }: { programName: string; stdout: Pick<Io['stdout'], 'columns'> },
): Promise<string> {
  const page = yargs([])
    .scriptName(programName)
    .locale('en')
    .usage(command ? usageOf(command) : overviewOf(commands))
    .help(false)
    .version(false)
    .wrap(Math.min(stdout.columns || WIDEST, WIDEST));
  for (const [title, flags] of flagGroupsOf(command))
    for (const flag of flags) page.option(flag.name, optionOf(flag, `${title}:`));
  page.option('help', { alias: 'h', type: 'boolean', describe: 'Show this help', group: 'Global flags:' });
  // yargs would wrap an example around its description, and it could then not be copied.
  const examples = (command?.examples ?? GENERAL_EXAMPLES).map(
    ([rest, purpose]) => `  # ${purpose}\n  ${[programName, command?.name, rest].filter(Boolean).join(' ')}`,
  );
  return [await page.getHelp(), '', 'Examples:', ...examples].join('\n');
}

function overviewOf(commands: readonly Command[]): string {
  const width = Math.max(...commands.map(({ name }) => name.length)) + 2;
  const sections = groupBy(commands, ({ heading = 'Commands' }) => heading).map(([heading, same]) =>
    [`${heading}:`, ...same.map(({ name, summary }) => `  ${name.padEnd(width)}${summary}`)].join('\n'),
  );
  const about = 'Turns a running Kubernetes cluster into an OpenYurt edge cluster, and back.';
  return [about, 'Usage: $0 COMMAND [FLAGS]', ...sections].join('\n\n');
}

function usageOf({ name, operands, summary, note }: Command): string {
  return `${summary}.${note ? `\n${note}` : ''}\n\nUsage: $0 ${name}${operands ? ` ${operands.usage}` : ''} [FLAGS]`;
}

/** Groups a command's flags by heading. The main flags come first, and are not repeated under their own headings. */
function flagGroupsOf(command: Command | undefined): [string, Flag[]][] {
  const groups = Object.entries(command?.groups ?? {}).map(([title, flags]) => [title, Object.values(flags)] as const);
  const all = groups.flatMap(([, flags]) => flags);
  const main = (command?.mainFlags ?? []).flatMap((name) => all.find((flag) => flag.name === name) ?? []);
  return [
    ['Main flags', main],
    ...groups.map(([title, flags]): [string, Flag[]] => [title, flags.filter((flag) => !main.includes(flag))]),
    ['Global flags', Object.values({ ...GLOBAL_FLAGS, output: outputFlag(command) })],
  ];
}

function optionOf({ kind, describe, alias, shownDefault }: Flag, group: string): Options {
  return { describe, alias, group, defaultDescription: shownDefault, type: kind === 'switch' ? 'boolean' : 'string' };
}
