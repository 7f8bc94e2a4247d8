import type { CommandRun } from '../../cli/call.js';
import { GLOBAL_FLAGS } from '../../cli/command-spec.js';
import type { Command } from '../../cli/command.js';
import { withContext } from '../../cli/context.js';
import { formatDocument } from '../../cli/documents.js';
import { EXIT } from '../../cli/exit.js';
import { Screen } from '../../cli/screen.js';
import type { Context } from '../../engine/connect.js';
import { VIEW_SELECTION_FLAGS } from '../../engine/options.js';
import { Interruption, usageError } from '../../errors.js';
import { toggle } from '../../flags/flag.js';
import { type FleetStatus, status, watchStatus } from './fleet.js';
import { statusMetrics } from './metrics.js';
import { statusLines } from './screen.js';

const PLAIN_ROWS = 24;
const [HOME, CLEAR_REST_OF_LINE, CLEAR_BELOW] = ['\x1b[H', '\x1b[K', '\x1b[J'];

const WATCH = toggle('watch', 'Keep the status up to date until Ctrl-C', { alias: 'w' });

export const statusCommand: Command = {
  name: 'status',
  summary: 'Show the whole fleet on one screen',
  note: 'Piped, it lists every pool. With -v 1 it lists everything.',
  groups: { Options: { ...VIEW_SELECTION_FLAGS, watch: WATCH } },
  examples: [
    ['--watch', 'Follow a rollout'],
    ['--in-pool store-7', 'One site'],
    ['-o prometheus', 'Metrics, for the textfile collector or a push gateway'],
  ],
  moreFormats: ['prometheus'],
  run: showStatus,
};

async function showStatus(call: CommandRun): Promise<number> {
  const { args, format, io } = call;
  const { stdout, env } = io;
  const [selection, isWatched] = [args.readAll(VIEW_SELECTION_FLAGS), args.read(WATCH)];
  if (isWatched && call.output === 'prometheus')
    throw usageError('--watch and -o prometheus exclude each other', 'Run it on a timer, without --watch.');
  const redraws = isWatched && format === 'text' && stdout.isTTY && env.TERM !== 'dumb';
  const inFull = args.read(GLOBAL_FLAGS.verbosity) > 0 && !redraws;
  const documentOf = (fleet: FleetStatus): object => ({ ok: true, command: 'status', ...fleet });
  // The terminal may be resized between two frames.
  const frameOf = (fleet: FleetStatus): string => {
    if (call.output === 'prometheus') return statusMetrics(fleet);
    if (format !== 'text') return formatDocument(documentOf(fleet), format);
    const screen = new Screen(io);
    // One row is left for the prompt.
    const rows = inFull ? Infinity : ((stdout.isTTY && stdout.rows) || PLAIN_ROWS) - 1;
    return `${screen.render(statusLines(fleet, screen.columns, rows, inFull || !stdout.isTTY)).join('\n')}\n`;
  };
  if (!isWatched) {
    stdout.write(frameOf(await withContext(call, (context) => status(context, selection), { isQuiet: true })));
    return EXIT.ok;
  }

  let last: string | undefined;
  const show = (fleet: FleetStatus): void => {
    const frame = frameOf(fleet);
    if (redraws) stdout.write(HOME + frame.replaceAll('\n', `${CLEAR_REST_OF_LINE}\n`) + CLEAR_BELOW);
    else if (frame !== last) stdout.write((last === undefined ? '' : format === 'yaml' ? '---\n' : '\n') + frame);
    last = frame;
  };
  const watch = async (context: Context): Promise<number> => {
    await watchStatus(context, selection, show);
    return context.signal.reason instanceof Interruption ? context.signal.reason.exitCode : EXIT.ok;
  };
  return withContext(call, watch, { isQuiet: true, isEndless: true });
}
