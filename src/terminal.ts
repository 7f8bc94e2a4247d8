import type { Writable } from 'node:stream';

/** Text from users and clusters must not be able to move the cursor, recolour the screen or forge a line. */
export function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu, (char) =>
    char === '\n' || char === '\t' ? ' ' : `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

export function writeLines(stream: Writable, lines: readonly string[]): void {
  if (lines.length > 0) stream.write(`${lines.map(printable).join('\n')}\n`);
}

/** Like `printable`, but keeps a log's line breaks and tabs. */
export function printableLog(text: string): string {
  return text.replace(/[^\n\t]+/g, printable);
}
