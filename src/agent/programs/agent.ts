// The entry point of yurtctl-site.service. With --version it only shows that this Node.js can load it.
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { messageOf } from '../../errors.js';
import { trapSignals } from '../../async.js';
import { readConfig } from '../config.js';
import { runAgent } from '../start.js';

const log = (line: string): void => void process.stderr.write(`${line}\n`);
const home = dirname(fileURLToPath(import.meta.url));

try {
  if (process.argv.includes('--version')) log(process.version);
  else await runAgent(readConfig(process.env), home, log, trapSignals(new AbortController()));
} catch (error) {
  log(`error: ${messageOf(error)}`);
  process.exitCode = 1;
}
// The agent's servers and watches would keep the process running.
process.exit();
