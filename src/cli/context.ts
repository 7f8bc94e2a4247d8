import type { Conclusion } from '../engine/change-cluster.js';
import type { Context } from '../engine/connect.js';
import { OUTSIDE_WINDOW } from '../engine/nodes/skip-reasons.js';
import { DETAILED_EXIT_CODE } from '../engine/options.js';
import { Interruption } from '../errors.js';
import type { NodeResult, RunResult } from '../results.js';
import { writeLines } from '../terminal.js';
import type { CommandRun } from './call.js';
import { GLOBAL_FLAGS } from './command-spec.js';
import { EXIT, printError, TRACE_VERBOSITY } from './exit.js';
import { junitOfRun } from './formats/junit.js';
import { isInteractive } from './io.js';
import { Progress } from './progress.js';
import { programRunner } from './run-program.js';
import { planLines, resultLines } from './summary.js';

interface ContextOptions {
  /** Shows no progress messages. */
  isQuiet?: boolean;
  /** The command runs until a signal ends it, so an interruption prints no "Stopping" message. */
  isEndless?: boolean;
}

function openContext(
  { args, io }: CommandRun,
  { isQuiet, isEndless }: ContextOptions = {},
): { context: Context; progress: Progress } {
  const { kubeconfig, context, requestTimeoutMs, verbosity } = GLOBAL_FLAGS;
  const progress = new Progress(io, args.read(verbosity));
  const signal = io.trapSignals();
  signal.addEventListener('abort', () => {
    if (signal.reason instanceof Interruption && !isEndless)
      progress.emit({ type: 'step', message: 'Stopping; interrupt again to quit at once' });
  });
  return {
    progress,
    context: {
      ...args.readAll({ kubeconfig, context, requestTimeoutMs }),
      env: io.env,
      homeDir: io.homeDir,
      runProgram: (program) => progress.aside(() => programRunner(io, signal)(program)),
      identity: io.identity,
      emit: (event) => (isQuiet && ['connected', 'step'].includes(event.type) ? undefined : progress.emit(event)),
      confirm: isInteractive(io) ? (question) => progress.confirm(question, signal) : undefined,
      signal,
    },
  };
}

/** Runs work that needs no plan and no lock. After an interruption, it throws that instead of the work's own error. */
export async function withContext<T>(
  call: CommandRun,
  work: (context: Context) => Promise<T>,
  options?: ContextOptions,
): Promise<T> {
  const { context, progress } = openContext(call, options);
  try {
    return await work(context);
  } catch (error) {
    context.signal.throwIfAborted();
    throw error;
  } finally {
    progress.stop();
  }
}

/** Runs a change to the cluster, and shows its result. Returns the exit code. */
export async function showChange(
  call: CommandRun,
  change: (context: Context) => Promise<Conclusion>,
  linesOf = resultLines,
): Promise<number> {
  const { args, io } = call;
  const { context, progress } = openContext(call);
  const verbosity = args.read(GLOBAL_FLAGS.verbosity);
  const { result, refused, cause, hasWork } = await change(context).finally(() => progress.stop());
  result.warnings.unshift(...args.warnings);

  const summary = refused ? [] : result.dryRun ? dryRunLines(result, verbosity > 0) : linesOf(result, verbosity > 0);
  const isJunit = call.output === 'junit';
  const isTaken = await (isJunit ? call.write(junitOfRun(result, call.startedAt)) : call.deliver(result, summary));
  // JUnit goes to a file, and the job's log should still say what happened.
  if (!isTaken || isJunit) writeLines(io.stderr, summary);
  if (!result.error)
    return (hasWork || result.nodes.some(awaitsChange)) && args.read(DETAILED_EXIT_CODE) ? EXIT.hasChanges : EXIT.ok;
  printError(io, result.error, verbosity >= TRACE_VERBOSITY ? (cause?.cause ?? cause) : undefined);
  if (context.signal.reason instanceof Interruption) return context.signal.reason.exitCode;
  return refused ? EXIT.refused : EXIT.failed;
}

/** Whether a node's change was put off: its window is closed, or it was skipped or deferred with changes pending. */
function awaitsChange({ state, reason, changes }: NodeResult): boolean {
  return reason === OUTSIDE_WINDOW || ((state === 'skipped' || state === 'deferred') && changes !== undefined);
}

function dryRunLines(result: RunResult, inFull: boolean): string[] {
  return [...planLines(result, inFull, true), 'Dry run: nothing was changed.'];
}
