import { PassThrough, Readable } from 'node:stream';
import { main } from '../../src/cli/main.js';
import { COMMANDS } from './commands.js';
import type { RunResult } from './run.js';

/** Runs the program without starting a process, for commands that need no cluster. */
export async function runInProcess(argv: string[], env: Record<string, string> = {}): Promise<RunResult> {
  const output = { stdout: '', stderr: '' };
  const collector = (name: keyof typeof output) => new PassThrough().on('data', (chunk) => (output[name] += chunk));
  const code = await main(COMMANDS, argv, {
    programName: 'yurtctl',
    env,
    stdin: Readable.from([]),
    stdout: collector('stdout'),
    stderr: collector('stderr'),
    homeDir: '/nonexistent',
    identity: 'test',
    trapSignals: () => new AbortController().signal,
  });
  await new Promise(setImmediate);
  return { code, ...output };
}
