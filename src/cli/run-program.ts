// On Windows, Node's own spawn cannot start a .cmd file, and the login commands of gcloud and az are such files.
import spawn from 'cross-spawn';
import type { Program, RunProgram } from '../kube/config/target.js';
import type { Io } from './io.js';

const MOST_OUTPUT = 16 * 1024 * 1024;

/** Runs credential plugins. One that starts after an interruption may finish, since releasing the lock may need it. */
export function programRunner(io: Io, interrupted: AbortSignal): RunProgram {
  return (program) => run(program, io, interrupted.aborted ? [program.signal] : [program.signal, interrupted]);
}

function run({ command, args, prepare }: Program, io: Io, signals: AbortSignal[]): Promise<string> {
  return new Promise((resolve, reject) => {
    const { env, usesStdin } = prepare(Boolean(io.stdin.isTTY));
    const signal = AbortSignal.any(signals);
    const child = spawn(command, args, { env, signal, stdio: [usesStdin ? 'inherit' : 'ignore', 'pipe', 'inherit'] });
    const giveUp = (error: Error): void => {
      // A child of the program may hold the pipe open.
      child.stdout?.destroy();
      child.kill();
      child.unref();
      reject(error);
    };
    let output = '';
    child.stdout?.setEncoding('utf8').on('data', (text: string) => {
      output += text;
      if (output.length > MOST_OUTPUT) giveUp(new Error('it printed more than 16 MiB'));
    });
    child.on('error', (error) => giveUp(signal.aborted ? new Error('it was interrupted') : error));
    child.on('close', (code, killedBy) => {
      if (code === 0) resolve(output);
      else reject(new Error(killedBy ? `it was ended by ${killedBy}` : `exit code ${code ?? ''}`));
    });
  });
}
