import { spawn } from 'node:child_process';
import { constants } from 'node:os';

export interface RunOptions {
  /** Laid over this process's environment; undefined removes a variable. */
  env?: Record<string, string | undefined>;
  input?: string | Buffer;
  cwd?: string;
  /** Ends it with SIGKILL. */
  signal?: AbortSignal;
  onStderr?: (text: string) => void;
}

export interface RunResult {
  /** As a shell reports it: 128 + N after signal N. */
  code: number;
  stdout: string;
  stderr: string;
}

/** Runs a program to its end, with no shell. Rejects only if it cannot be started. */
export function run(command: string, args: readonly string[] = [], options: RunOptions = {}): Promise<RunResult> {
  return new Promise((resolve, reject) => {
    const child = spawn(command, args, { cwd: options.cwd, env: { ...process.env, ...options.env } });
    let stdout = '';
    let stderr = '';
    child.stdout.setEncoding('utf8').on('data', (text) => (stdout += text));
    child.stderr.setEncoding('utf8').on('data', (text) => (stderr += text));
    if (options.onStderr) child.stderr.on('data', options.onStderr);
    child.on('error', reject);
    options.signal?.addEventListener('abort', () => child.kill('SIGKILL'));
    child.on('close', (code, signal) => resolve({ code: code ?? 128 + constants.signals[signal!], stdout, stderr }));
    // A program may exit without reading its input; the exit code tells the story.
    child.stdin.on('error', () => {});
    child.stdin.end(options.input);
  });
}

/** Gives a program's stdout, or throws with all its output if it fails. */
export async function mustRun(command: string, args: readonly string[] = [], options?: RunOptions): Promise<string> {
  const { code, stdout, stderr } = await run(command, args, options);
  if (code !== 0) throw new Error(`${[command, ...args].join(' ')} exited with ${code}\n${stderr}${stdout}`.trimEnd());
  return stdout;
}
