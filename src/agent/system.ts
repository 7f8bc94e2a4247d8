import { execFile } from 'node:child_process';
import {
  chmodSync,
  closeSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readFileSync,
  renameSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf } from '../errors.js';

export type Log = (line: string) => void;

/** The result of running a program. */
export interface Outcome {
  isOk: boolean;
  stdout: string;
  /** The first line of what the program said as it failed, or why it did not start. */
  errorText: string;
}

/** Runs a program of the host. Unit tests pass their own. */
export type Run = (command: readonly [string, ...string[]], input?: string) => Promise<Outcome>;

const LONGEST_RUN_MS = 30_000;

export const run: Run = ([program, ...args], input = '') =>
  new Promise<Outcome>((resolve) => {
    const child = execFile(program, args, { timeout: LONGEST_RUN_MS, maxBuffer: Infinity }, (error, stdout, stderr) => {
      const [errorText = ''] = (stderr || stdout || (error?.message ?? '')).split('\n', 1);
      resolve({ isOk: !error, stdout, errorText: error ? errorText : '' });
    });
    // A program may end without reading its input.
    child.stdin?.on('error', () => undefined).end(input);
    // Short of memory, execFile throws.
  }).catch((error: unknown) => ({ isOk: false, stdout: '', errorText: messageOf(error) }));

/** Returns undefined if the file is missing or unreadable. */
export function readText(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return undefined;
  }
}

/** Returns a stamp that changes whenever the file is written or replaced. It is empty for a missing file. */
export function stampOf(path: string): string {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs}` : '';
}

/** Returns the program's stdout, or throws its error message. */
export async function mustRun(run: Run, command: Parameters<Run>[0], input?: string): Promise<string> {
  const { isOk, stdout, errorText } = await run(command, input);
  if (!isOk) throw new Error(`${command[0]}: ${errorText}`);
  return stdout;
}

/** Writes a file atomically, and syncs it to disk. An unchanged file is left alone, to reduce flash wear. */
export function writeFileAtomic(path: string, text: string, mode = 0o644): void {
  if (readText(path) === text) return;
  const folder = dirname(path);
  const draft = join(folder, '.yurtctl-draft');
  mkdirSync(folder, { recursive: true });
  writeFileSync(draft, text, { mode: 0o600, flush: true });
  chmodSync(draft, mode);
  renameSync(draft, path);
  const handle = openSync(folder, 'r');
  fsyncSync(handle);
  closeSync(handle);
}
