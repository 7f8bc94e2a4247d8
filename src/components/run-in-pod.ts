import { trapSignals } from '../async.js';
import { toYurtctlError } from '../errors.js';
import { type Arguments, plainArguments } from '../flags/arguments.js';
import type { Flags } from '../flags/flag.js';
import { writeLines } from '../terminal.js';

type Program = (args: Arguments, signal: AbortSignal, log: (line: string) => void) => Promise<void>;

/**
 * The entry point of a component's own program. Its bundle must fit in a ConfigMap, so it has no yargs or client-node.
 */
export async function runInPod(flags: Flags, program: Program): Promise<void> {
  const log = (line: string): void => writeLines(process.stderr, [line]);
  try {
    await program(plainArguments(process.argv.slice(2), flags), trapSignals(new AbortController()), log);
  } catch (error) {
    log(`error: ${toYurtctlError(error).message}`);
    process.exitCode = 1;
  }
}
