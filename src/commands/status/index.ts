import { formatDocument, type OutputFormat } from '../../cli/documents.js';
import { EXIT, Interruption } from '../../cli/exit.js';
import type { Io } from '../../cli/io.js';
import { Screen } from '../../cli/screen.js';
import { withContext } from '../../cli/simple-command.js';
import type { Arguments } from '../../flags/arguments.js';
import { type FleetStatus, status, watchStatus } from './fleet.js';
import { statusLines } from './screen.js';

const PLAIN_ROWS = 24;
const [HOME, CLEAR_REST_OF_LINE, CLEAR_BELOW] = ['\x1b[H', '\x1b[K', '\x1b[J'];

export async function runStatus(args: Arguments, format: OutputFormat, io: Io): Promise<number> {
  const { stdout, env } = io;
  const documentOf = (fleet: FleetStatus): object => ({ ok: true, command: 'status', ...fleet });
  // The terminal may be resized between two frames.
  const frameOf = (fleet: FleetStatus): string => {
    if (format !== 'text') return formatDocument(documentOf(fleet), format);
    const screen = new Screen(io);
    // One row is left for the prompt.
    const rows = ((stdout.isTTY && stdout.rows) || PLAIN_ROWS) - 1;
    return `${screen.render(statusLines(fleet, screen.columns, rows)).join('\n')}\n`;
  };
  if (!args.toggle('watch')) {
    stdout.write(frameOf(await withContext(args, io, status, { isQuiet: true })));
    return EXIT.ok;
  }

  const redraws = format === 'text' && stdout.isTTY && env.TERM !== 'dumb';
  let last: string | undefined;
  const show = (fleet: FleetStatus): void => {
    const frame = frameOf(fleet);
    if (redraws) stdout.write(HOME + frame.replaceAll('\n', `${CLEAR_REST_OF_LINE}\n`) + CLEAR_BELOW);
    else if (frame !== last) stdout.write((last === undefined ? '' : format === 'yaml' ? '---\n' : '\n') + frame);
    last = frame;
  };
  const watch = async (context: Parameters<typeof watchStatus>[0]): Promise<number> => {
    await watchStatus(context, show);
    return context.signal.reason instanceof Interruption ? context.signal.reason.exitCode : EXIT.ok;
  };
  return withContext(args, io, watch, { isQuiet: true });
}
