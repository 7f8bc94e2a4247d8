import type { Readable, Writable } from 'node:stream';

export const PROGRAM_NAMES = { alone: 'yurtctl', asPlugin: 'kubectl yurt' };

/** The program's only access to its process: streams, environment and signals. */
export interface Io {
  programName: string;
  env: Readonly<Record<string, string | undefined>>;
  stdin: Readable & { isTTY?: boolean };
  stdout: Writable & { isTTY?: boolean; columns?: number; rows?: number };
  stderr: Writable & { isTTY?: boolean };
  homeDir: string;
  identity: string;
  /** Catches Ctrl-C and SIGTERM from now on. The signal's reason is an Interruption. */
  trapSignals: () => AbortSignal;
}

export function isInteractive({ env, stdin, stderr }: Io): boolean {
  return Boolean(stdin.isTTY && stderr.isTTY) && !env.CI;
}
