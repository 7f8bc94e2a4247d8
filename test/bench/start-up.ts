import { mustRun } from '../support/run.js';
import { BIN } from '../support/yurtctl.js';
import { timed } from './measure.js';
import { atMost, note } from './scoreboard.js';

const ROUNDS = 31;
const COMMANDS = [['--help'], ['convert', '--help'], ['version']];

// Reading those certificates would slow Node.js itself, and so flatter the ratio.
const env = { NODE_EXTRA_CA_CERTS: undefined };

/** The commands take turns, so that a busy moment hits them alike. */
export async function benchStartUp(): Promise<void> {
  const lines = [['-e', '0'], ...COMMANDS.map((command) => [BIN, ...command])];
  const times = lines.map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, line] of lines.entries())
      times[index].push((await timed(() => mustRun(process.execPath, line, { env }))).seconds);
  }
  const [bare, ...medians] = times.map((seconds) => seconds.sort((a, b) => a - b)[ROUNDS >> 1]);
  note('node -e 0, milliseconds', bare * 1000);
  for (const [index, median] of medians.entries())
    atMost(`${COMMANDS[index].join(' ')} / node -e 0`, median / bare, 2.5);
}
