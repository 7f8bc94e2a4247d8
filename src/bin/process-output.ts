import { writeFileSync } from 'node:fs';
import { Socket } from 'node:net';
import { Writable } from 'node:stream';
import { YurtctlError } from '../errors.js';

const READER_GONE = ['EPIPE', 'ECONNRESET'];

/** Wraps a file's stream, because Node's own treats a short write, as on a disk that has just filled, as complete. */
export function writingWhole<T extends Writable & { fd: number }>(stream: T): T | Writable {
  if (stream instanceof Socket) return stream;
  return new Writable({
    write(chunk: Buffer, _encoding, done): void {
      try {
        writeFileSync(stream.fd, chunk);
      } catch (error) {
        return done(error as Error);
      }
      done();
    },
  });
}

/** Returns the error to report for a failed write, or undefined if the reader only closed the pipe, as `head` does. */
export function lossOf(error: NodeJS.ErrnoException): YurtctlError | undefined {
  if (READER_GONE.includes(error.code ?? '')) return undefined;
  return new YurtctlError(
    'OutputLost',
    `Output was lost: ${error.message}`,
    'Make room for it, or send it elsewhere, and run the command again. What it has changed stays changed.',
  );
}
