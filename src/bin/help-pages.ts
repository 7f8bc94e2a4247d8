import { type Command, findCommand } from '../cli/command.js';
import { type Io, PROGRAM_NAMES } from '../cli/io.js';
import { HELP_WIDTHS, helpFor, helpWidth } from '../cli/parser.js';
import { readShipped } from '../package.js';

// yargs takes as long to lay out a page as Node.js takes to start, so the build does it.

/** The words before --help, and what they print. */
type Page = [words: string, text: string];

const pathOf = (programName: string, width: number): string =>
  `dist/help/${programName.replace(' ', '-')}-${width}.json`;

/** Gives each file's path and text. */
export async function* layOutHelp(commands: readonly Command[]): AsyncGenerator<[string, string]> {
  for (const programName of Object.values(PROGRAM_NAMES)) {
    for (const columns of HELP_WIDTHS) {
      const pages: Page[] = [];
      for (const words of ['', ...commands.map(({ name }) => name)]) {
        const { command } = findCommand(commands, words.split(' '));
        pages.push([words, await helpFor(commands, command, { programName, stdout: { columns } })]);
      }
      yield [pathOf(programName, columns), JSON.stringify(pages)];
    }
  }
}

export function laidOutHelp(argv: readonly string[], { programName, stdout }: Io): string | undefined {
  const width = helpWidth(stdout.columns);
  if (!['--help', '-h'].includes(argv.at(-1) ?? '') || !HELP_WIDTHS.includes(width)) return undefined;
  return new Map(JSON.parse(readShipped(pathOf(programName, width))) as Page[]).get(argv.slice(0, -1).join(' '));
}
