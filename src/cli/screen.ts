import wrapAnsi from 'wrap-ansi';
import { printable } from '../terminal.js';
import { formatDocument, type OutputFormat } from './documents.js';
import type { Io } from './io.js';

const COLOURS = { green: 32, yellow: 33, red: 31, grey: 90, bold: 1 } as const;
export type Colour = keyof typeof COLOURS;

/** Text in one colour. Colour is added last, so that no text from a cluster can carry any. */
export type Span = string | readonly [Colour, string];
export type Line = string | readonly Span[];

/** Renders lines for stdout, with the width and colour that it supports. */
export class Screen {
  /** The terminal's width, or Infinity if stdout is not a terminal. */
  readonly columns: number;
  readonly hasColour: boolean;

  constructor({ stdout, env }: Io) {
    this.columns = (stdout.isTTY && stdout.columns) || Infinity;
    this.hasColour = Boolean(stdout.isTTY) && !env.NO_COLOR && env.TERM !== 'dumb';
  }

  render(lines: readonly Line[]): string[] {
    const paint = (span: Span): string => {
      if (typeof span === 'string') return printable(span);
      return this.hasColour ? `\x1b[${COLOURS[span[0]]}m${printable(span[1])}\x1b[0m` : printable(span[1]);
    };
    return lines.map((line) => (typeof line === 'string' ? paint(line) : line.map(paint).join('')));
  }

  /** Wraps text between words. Later lines are indented by the width of the prefix. */
  wrap(prefix: string, text: string): string[] {
    const room = Math.max(this.columns - prefix.length, 20);
    const lines = room === Infinity ? [text] : wrapAnsi(printable(text), room).split('\n');
    return lines.map((line, index) => (index === 0 ? prefix : ' '.repeat(prefix.length)) + line);
  }

  textOf(format: OutputFormat, document: unknown, lines: readonly Line[]): string {
    if (format !== 'text') return formatDocument(document, format);
    return this.render(lines)
      .map((line) => `${line}\n`)
      .join('');
  }
}

export function clip(text: string, width: number): string {
  const shown = printable(text);
  return shown.length > width ? `${shown.slice(0, Math.max(width - 1, 0))}…` : shown;
}

/** Lays out a table as kubectl does. Only the last column is clipped on a narrow screen, so names can be copied. */
export function tableLines(rows: readonly (readonly string[])[], columns = Infinity): string[] {
  const cells = rows.map((row) => row.map(printable));
  const widths = (cells[0] ?? []).map((_, column) =>
    cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0),
  );
  const gap = widths.reduce((sum, width) => sum + width + 3, -3) > columns ? '  ' : '   ';
  const room = columns - widths.slice(0, -1).reduce((sum, width) => sum + width + gap.length, 0);
  const fit = (cell: string, column: number): string =>
    column < widths.length - 1 ? cell.padEnd(widths[column] ?? 0) : clip(cell, Math.max(room, 8));
  return cells.map((row) => row.map(fit).join(gap).trimEnd());
}
