import type { Readable, Writable } from 'node:stream';

/** The process, as far as the program may know it. */
export interface Io {
  /** `yurtctl`, or `kubectl yurt` when run as a plugin. */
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

/** Text from users and clusters must not be able to move the cursor, recolour the screen or forge a line. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (char) =>
    char === '\n' || char === '\t' ? ' ' : `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function writeLines(stream: Writable, lines: readonly string[]): void {
  if (lines.length > 0) stream.write(`${lines.map(printable).join('\n')}\n`);
}

export function isInteractive({ env, stdin, stderr }: Io): boolean {
  return Boolean(stdin.isTTY && stderr.isTTY) && !env.CI;
}
