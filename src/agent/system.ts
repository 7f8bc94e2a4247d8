import { execFile } from 'node:child_process';
import {
  mkdirSync,
  readFileSync,
  statSync,
  renameSync,
  writeFileSync,
  chmodSync,
  openSync,
  fsyncSync,
  closeSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf } from '../errors.js';

export type Log = (line: string) => void;

export interface Outcome {
  isOk: boolean;
  stdout: string;
  /** The first line of what the program said as it failed, or why it did not start. */
  complaint: string;
}

/** Runs a program of the host. Unit tests pass their own. */
export type Run = (command: readonly [string, ...string[]], input?: string) => Promise<Outcome>;

const LONGEST_RUN_MS = 30_000;

export const run: Run = ([program, ...args], input = '') =>
  new Promise<Outcome>((resolve) => {
    const child = execFile(program, args, { timeout: LONGEST_RUN_MS, maxBuffer: Infinity }, (error, stdout, stderr) => {
      const [complaint = ''] = (stderr || stdout || (error?.message ?? '')).split('\n', 1);
      resolve({ isOk: !error, stdout, complaint: error ? complaint : '' });
    });
    // A program may end without reading its input.
    child.stdin?.on('error', () => undefined).end(input);
    // Short of memory, execFile throws.
  }).catch((error: unknown) => ({ isOk: false, stdout: '', complaint: messageOf(error) }));

/** Nothing for a file that is missing or cannot be read. */
export function readText(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return undefined;
  }
}

/** Differs whenever the file has been written or replaced. Empty for one that is missing. */
export function stampOf(path: string): string {
  const stats = statSync(path, { throwIfNoEntry: false });
  return stats ? `${stats.ino} ${stats.size} ${stats.mtimeMs}` : '';
}

/** Gives what the program printed, or throws its complaint. */
export async function mustRun(run: Run, command: Parameters<Run>[0], input?: string): Promise<string> {
  const { isOk, stdout, complaint } = await run(command, input);
  if (!isOk) throw new Error(`${command[0]}: ${complaint}`);
  return stdout;
}

/** Whole or not at all, and on the disk before it returns. An unchanged file is left alone, to spare flash memory. */
export function keepFile(path: string, text: string, mode = 0o644): void {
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
