import { Interruption, Refusal, toYurtctlError } from '../errors.js';
import type { Command } from './command.js';
import { EXIT, printError, TRACE_VERBOSITY } from './exit.js';
import type { Io } from './io.js';
import { peekFlags } from './parser/command-line.js';
import { parse } from './parser/index.js';

/** The whole program, as a function from arguments and streams to an exit code. */
export async function main(commands: readonly Command[], argv: readonly string[], io: Io): Promise<number> {
  try {
    const invocation = await parse(commands, argv, io);
    switch (invocation.kind) {
      case 'print':
        io.stdout.write(`${invocation.text}\n`);
        return EXIT.ok;
      case 'no-command':
        io.stderr.write(`${invocation.help}\n`);
        return EXIT.refused;
      case 'run': {
        // Loaded late, which keeps --help quick.
        const { CommandRun: CommandRun } = await import('./call.js');
        return await invocation.command.run(new CommandRun(invocation.command, invocation.args, io));
      }
    }
  } catch (thrown) {
    const error = toYurtctlError(thrown);
    const { command, context, output, dryRun, verbosity } = peekFlags(commands, argv);
    if (output === 'json' || output === 'yaml') {
      const { code, message, hint } = error;
      const { formatDocument } = await import('./documents.js');
      const nothing = { changes: [], nodes: [], objects: [], warnings: [] };
      io.stdout.write(
        formatDocument({ ok: false, command, dryRun, ...nothing, error: { code, message, hint } }, output),
      );
    }
    // A CI job or a scraper that reads the JUnit or Prometheus output must see the failure too.
    const asked = commands.find(({ name, moreFormats }) => name === command && moreFormats?.includes(output ?? ''));
    if (asked && output === 'junit')
      io.stdout.write((await import('./formats/junit.js')).junitOfError(asked.name, error));
    if (asked && output === 'prometheus')
      io.stdout.write((await import('./formats/prometheus.js')).exposition(asked.name, context));
    printError(io, error, error.code === 'Internal' || verbosity >= TRACE_VERBOSITY ? error.cause : undefined);
    if (error instanceof Interruption) return error.exitCode;
    return error instanceof Refusal ? EXIT.refused : EXIT.failed;
  }
}
