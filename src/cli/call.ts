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
export class Call {
  /** As it was asked for, which may be one of the command's own. */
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

  /** The first operand, of a command that has several actions. No error quotes it, since it may be a token. */
  action<T extends string>(actions: readonly T[]): T {
    const [typed = ''] = this.args.words;
    const action = actions.find((one) => one === typed);
    if (action) return action;
    const hint = `${typed && didYouMean(typed, actions)}See \`${this.io.programName} ${this.command.name} --help\`.`;
    throw usageError(`${this.command.name} needs one of: ${actions.join(', ')}`, hint);
  }

  /** Released command lines keep their exit codes, so a flag that cannot act gets a warning, not a refusal. */
  noEffect(flags: readonly string[], where: string): void {
    for (const name of flags) if (this.args.given(name)) this.log(`warning: --${name} has no effect ${where}.`);
  }

  /** For a command whose output has one form. */
  ignoreFormat(): void {
    if (this.output !== 'text') this.noEffect(['output'], `on what ${this.command.name} prints`);
  }

  /** Prints the document or the lines, as -o asks. Gives the exit code. */
  show(document: unknown, lines: readonly Line[]): number {
    this.io.stdout.write(this.screen.textOf(this.format, document, lines));
    return EXIT.ok;
  }

  /** The same, in the envelope that results have. */
  report(document: object, lines: readonly Line[], failure?: ErrorResult): number {
    const error = failure && { code: failure.code, message: failure.message, hint: failure.hint };
    this.show({ ok: !error, command: this.command.name, ...document, error }, lines);
    return error ? EXIT.failed : EXIT.ok;
  }

  /** Shows it, and tells whether the output was taken. */
  deliver(document: unknown, lines: readonly Line[]): Promise<boolean> {
    return this.write(this.screen.textOf(this.format, document, lines));
  }

  /** Prints it as it is, and tells whether it was taken. */
  write(text: string | Buffer): Promise<boolean> {
    return new Promise((resolve) => this.io.stdout.write(text, (error) => resolve(!error)));
  }
}
