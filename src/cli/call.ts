import { usageError } from '../errors.js';
import type { Arguments } from '../flags/arguments.js';
import type { ErrorResult } from '../results.js';
import { writeLines } from '../terminal.js';
import { didYouMean } from '../text.js';
import { type CommandSpec, outputFlag } from './command-spec.js';
import type { OutputFormat } from './documents.js';
import { EXIT } from './exit.js';
import type { Io } from './io.js';
import { type Line, Screen } from './screen.js';

/** One run of a command: what was typed, and how to answer. */
export class CommandRun {
  /** The value of -o, which may be a format that only this command has, such as junit. */
  readonly output: string;
  readonly format: OutputFormat;
  readonly screen: Screen;
  readonly startedAt = Date.now();

  constructor(
    readonly command: CommandSpec,
    readonly args: Arguments,
    readonly io: Io,
  ) {
    this.output = args.read(outputFlag(command));
    this.format = this.output === 'json' || this.output === 'yaml' ? this.output : 'text';
    this.screen = new Screen(io);
    for (const warning of args.warnings) this.log(`warning: ${warning}`);
  }

  readonly log = (line: string): void => writeLines(this.io.stderr, [line]);

  /** Returns the action that the first operand names. No error quotes the operand, since it may be a token. */
  action<T extends string>(actions: readonly T[]): T {
    const [typed = ''] = this.args.words;
    const action = actions.find((one) => one === typed);
    if (action) return action;
    const hint = `${typed && didYouMean(typed, actions)}See \`${this.io.programName} ${this.command.name} --help\`.`;
    throw usageError(`${this.command.name} needs one of: ${actions.join(', ')}`, hint);
  }

  /** Warns about given flags that have no effect. Refusing them would change the exit code of existing scripts. */
  noEffect(flags: readonly string[], where: string): void {
    for (const name of flags) if (this.args.given(name)) this.log(`warning: --${name} has no effect ${where}.`);
  }

  /** Warns that -o has no effect, for a command that has only one output format. */
  ignoreFormat(): void {
    if (this.output !== 'text') this.noEffect(['output'], `on what ${this.command.name} prints`);
  }

  /** Prints the document or the lines, as -o asks. Returns the exit code. */
  show(document: unknown, lines: readonly Line[]): number {
    this.io.stdout.write(this.screen.textOf(this.format, document, lines));
    return EXIT.ok;
  }

  /** Like `show`, but adds the fields that every result has: `ok`, `command` and `error`. */
  report(document: object, lines: readonly Line[], failure?: ErrorResult): number {
    const error = failure && { code: failure.code, message: failure.message, hint: failure.hint };
    this.show({ ok: !error, command: this.command.name, ...document, error }, lines);
    return error ? EXIT.failed : EXIT.ok;
  }

  /** Like `show`, but returns whether the write to stdout succeeded. */
  deliver(document: unknown, lines: readonly Line[]): Promise<boolean> {
    return this.write(this.screen.textOf(this.format, document, lines));
  }

  /** Writes the text to stdout unchanged, and returns whether that succeeded. */
  write(text: string | Buffer): Promise<boolean> {
    return new Promise((resolve) => this.io.stdout.write(text, (error) => resolve(!error)));
  }
}
