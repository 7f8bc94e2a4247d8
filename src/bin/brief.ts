import type { Command } from '../cli/command.js';
import { EXIT } from '../cli/exit.js';
import { main } from '../cli/main.js';
import { VERSION_LINES } from '../commands/version.js';
import { writeLines } from '../terminal.js';
import { runAsProcess } from './process.js';

// Answers --help, the version and completion. With the commands' code, those take five times as long as Node.js's start.

/** build.js puts the commands here, as JSON. */
declare const OUTLINE: string;

runAsProcess(async (argv, io) => {
  if (!/^(--)?version$/.test(argv.join(' '))) return main(JSON.parse(OUTLINE) as Command[], argv, io);
  writeLines(io.stdout, VERSION_LINES);
  return EXIT.ok;
});
