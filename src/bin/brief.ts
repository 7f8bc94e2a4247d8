import type { Command } from '../cli/command.js';
import { EXIT } from '../cli/exit.js';
import { main } from '../cli/main.js';
import { VERSION_LINES } from '../commands/version.js';
import { writeLines } from '../terminal.js';
import { laidOutHelp } from './help-pages.js';
import { runAsProcess } from './process.js';

// Answers --help, the version and completion, without the commands' code.

/** build.js puts the commands here, as JSON. */
declare const OUTLINE: string;

runAsProcess(async (argv, io) => {
  const lines = /^(--)?version$/.test(argv.join(' ')) ? VERSION_LINES : laidOutHelp(argv, io)?.split('\n');
  if (!lines) return main(JSON.parse(OUTLINE) as Command[], argv, io);
  writeLines(io.stdout, lines);
  return EXIT.ok;
});
