import { homedir, hostname } from 'node:os';
import { basename } from 'node:path';
import { EXIT, printError } from '../cli/exit.js';
import { type Io, PROGRAM_NAMES } from '../cli/io.js';
import { YurtctlError } from '../errors.js';
import { trapSignals } from '../async.js';
import { identityOf } from './identity.js';
import { lossOf, writingWhole } from './process-output.js';

export function runAsProcess(program: (argv: string[], io: Io) => Promise<number>): void {
  const controller = new AbortController();
  const { env } = process;
  const io: Io = {
    programName:
      basename(process.argv[1] ?? '', '.exe') === 'kubectl-yurt' ? PROGRAM_NAMES.asPlugin : PROGRAM_NAMES.alone,
    env,
    get stdin() {
      return process.stdin;
    },
    stdout: writingWhole(process.stdout),
    stderr: writingWhole(process.stderr),
    homeDir: homedir(),
    identity: identityOf(env, hostname(), process.pid),
    trapSignals: () => trapSignals(controller),
  };

  // A failed write stops the run cleanly. Unhandled, it could kill the process between two writes to the cluster.
  let loss: YurtctlError | undefined;
  for (const stream of [io.stdout, io.stderr]) {
    stream.on('error', (error) => {
      loss ??= lossOf(error);
      const hint = 'Run the same command again to finish.';
      controller.abort(loss ?? new YurtctlError('OutputClosed', 'Its output was closed, so the run stopped', hint));
    });
  }
  // A write may fail after the command has ended.
  process.once('beforeExit', () => {
    if (!loss) return;
    printError(io, loss);
    if (process.exitCode === EXIT.ok) process.exitCode = EXIT.failed;
  });

  // No top-level await, as this is also bundled as CommonJS. If the promise never resolves, the exit code says so.
  process.exitCode = EXIT.failed;
  void program(process.argv.slice(2), io).then((code) => (process.exitCode = code));
}
