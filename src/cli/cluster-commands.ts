import { setFlagsFromString } from 'node:v8';
import { convert } from '../commands/convert/apply.js';
import { markAutonomous } from '../commands/markautonomous.js';
import { revert } from '../commands/revert/apply.js';
import type { Conclusion } from '../engine/change-cluster.js';
import type { Context } from '../engine/connect.js';
import type { Arguments } from '../flags/arguments.js';
import type { RunResult } from '../results.js';
import type { OutputFormat } from './documents.js';
import { EXIT, Interruption, printError, TRACE_VERBOSITY } from './exit.js';
import { type Io, isInteractive, writeLines } from './io.js';
import { autonomyOptions, convertOptions, revertOptions } from './options.js';
import { Progress } from './progress.js';
import { programRunner } from './run-program.js';
import { Screen } from './screen.js';
import { planLines, resultLines } from './summary.js';

// On a machine with memory to spare, V8 lets the heap reach four times what is live, and a fleet's lists fill that.
setFlagsFromString('--heap-growing-percent=40');

const COMMANDS: Record<RunResult['command'], (context: Context, args: Arguments) => Promise<Conclusion>> = {
  convert: (context, args) => convert(context, convertOptions(args)),
  revert: (context, args) => revert(context, revertOptions(args)),
  markautonomous: (context, args) => markAutonomous(context, autonomyOptions(args)),
};

export function openContext(args: Arguments, io: Io): { context: Context; progress: Progress; verbosity: number } {
  const verbosity = args.integer('v', 0) ?? 0;
  const progress = new Progress(io, verbosity);
  const signal = io.trapSignals();
  const context: Context = {
    kubeconfig: args.raw('kubeconfig'),
    context: args.raw('context'),
    requestTimeoutMs: args.duration('request-timeout', 0),
    env: io.env,
    homeDir: io.homeDir,
    runProgram: (program) => progress.aside(() => programRunner(io, signal)(program)),
    identity: io.identity,
    emit: progress.emit,
    confirm: isInteractive(io) ? (question) => progress.confirm(question, signal) : undefined,
    signal,
  };
  signal.addEventListener('abort', () => {
    if (signal.reason instanceof Interruption && !args.toggle('watch'))
      progress.emit({ type: 'step', message: 'Stopping; interrupt again to quit at once' });
  });
  return { context, progress, verbosity };
}

export async function runClusterCommand(
  name: RunResult['command'],
  args: Arguments,
  format: OutputFormat,
  io: Io,
): Promise<number> {
  const { context, progress, verbosity } = openContext(args, io);
  const { signal } = context;
  const { result, refused, cause } = await COMMANDS[name](context, args).finally(() => progress.stop());
  result.warnings.unshift(...args.warnings);
  const summary = refused ? [] : textOf(result, verbosity > 0);
  if (!(await new Screen(io).deliver(format, result, summary))) writeLines(io.stderr, summary);
  if (!result.error) return EXIT.ok;
  printError(io, result.error, verbosity >= TRACE_VERBOSITY ? (cause?.cause ?? cause) : undefined);
  if (signal.reason instanceof Interruption) return signal.reason.exitCode;
  return refused ? EXIT.refused : EXIT.failed;
}

function textOf(result: RunResult, verbose: boolean): string[] {
  return result.dryRun ? [...planLines(result, true), 'Dry run: nothing was changed.'] : resultLines(result, verbose);
}
