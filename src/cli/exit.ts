import type { ErrorResult } from '../results.js';
import { writeLines } from '../terminal.js';
import type { Io } from './io.js';

export const EXIT = { ok: 0, failed: 1, refused: 2, hasChanges: 3 } as const;

/** The lowest -v at which an error is printed with its stack trace. */
export const TRACE_VERBOSITY = 4;

/** The one place where errors are shown. */
export function printError({ stderr }: Io, { message, hint }: ErrorResult, cause?: unknown): void {
  const trace = cause instanceof Error ? (cause.stack ?? '').split('\n') : [];
  writeLines(stderr, [`error: ${message}`, `hint: ${hint}`, ...trace]);
}
