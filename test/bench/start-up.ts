import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { buildExecutable } from '../support/executable.js';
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
  const dir = await mkdtemp(join(tmpdir(), 'yurtctl-release-'));
  const node = process.execPath;
  const lines = [
    [node, '-e', '0'],
    [await buildExecutable(dir), '--help'],
    ...COMMANDS.map((command) => [node, BIN, ...command]),
  ];
  const times = lines.map((): number[] => []);
  for (let round = 0; round < ROUNDS; round++) {
    for (const [index, [program, ...args]] of lines.entries())
      times[index].push((await timed(() => mustRun(program, args, { env }))).seconds);
  }
  await rm(dir, { recursive: true });
  const [bare, ofExecutable, ...medians] = times.map((seconds) => seconds.sort((a, b) => a - b)[ROUNDS >> 1]);
  note('node -e 0, milliseconds', bare * 1000);
  atMost('--help of the executable / node -e 0', ofExecutable / bare, 2);
  for (const [index, median] of medians.entries())
    atMost(`${COMMANDS[index].join(' ')} / node -e 0`, median / bare, 2.5);
}
