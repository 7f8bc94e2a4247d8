import type { Command } from '../cli/command.js';
import { EXIT } from '../cli/exit.js';
import { main } from '../cli/main.js';
import { VERSION_LINES } from '../commands/version.js';
import { writeLines } from '../terminal.js';
import { runAsProcess } from './process.js';

// A small bundle for --help, the version and completion: the full one takes five times as long as Node.js's start.

/** The commands' specs as JSON, which build.js inlines here. */
declare const OUTLINE: string;

runAsProcess(async (argv, io) => {
  if (!/^(--)?version$/.test(argv.join(' '))) return main(JSON.parse(OUTLINE) as Command[], argv, io);
  writeLines(io.stdout, VERSION_LINES);
  return EXIT.ok;
});
