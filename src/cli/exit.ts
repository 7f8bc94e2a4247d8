import { YurtctlError } from '../errors.js';
import type { ErrorResult } from '../results.js';
import { type Io, writeLines } from './io.js';

export const EXIT = { ok: 0, failed: 1, refused: 2 } as const;

/** From this -v on, an error comes with its stack. */
export const TRACE_VERBOSITY = 4;

export class Interruption extends YurtctlError {
  readonly exitCode: number;

  constructor(signal: 'SIGINT' | 'SIGTERM' | 'SIGHUP') {
    super('Interrupted', `Interrupted by ${signal}`, 'Run the same command again to finish.');
    this.exitCode = { SIGHUP: 129, SIGINT: 130, SIGTERM: 143 }[signal];
  }
}

/** The one place where errors are shown. */
export function printError({ stderr }: Io, { message, hint }: ErrorResult, cause?: unknown): void {
  const trace = cause instanceof Error ? (cause.stack ?? '').split('\n') : [];
  writeLines(stderr, [`error: ${message}`, `hint: ${hint}`, ...trace]);
}
