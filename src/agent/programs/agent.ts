// yurtctl-site.service. With --version it only shows that this Node.js can load it.
import { dirname } from 'node:path';
import { fileURLToPath } from 'node:url';
import { messageOf } from '../../errors.js';
import { readConfig } from '../config.js';
import { runAgent } from '../start.js';

const log = (line: string): void => void process.stderr.write(`${line}\n`);

if (process.argv.includes('--version')) {
  process.stdout.write(`${process.version}\n`);
} else {
  await runAgent(readConfig(process.env), dirname(fileURLToPath(import.meta.url)), log).catch((error: unknown) => {
    log(`error: ${messageOf(error)}`);
    process.exit(1);
  });
}
