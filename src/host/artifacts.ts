import { createHash } from 'node:crypto';
import { createReadStream, existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { YurtctlError } from '../errors.js';
import { isUrl } from '../names.js';
import { type Machine, mustRun } from './machine.js';

const AIR_GAP = 'Check the route and proxy to that site, or copy the files here and pass --artifacts DIR.';

/** Returns the path of a local file, or of a download in `scratch`, after checking any SHA-256 sum beside it. */
export async function obtain(machine: Machine, source: string, scratch: string): Promise<string> {
  const path = isUrl(source) ? join(scratch, basename(source)) : source;
  // curl, because it honours the host's proxy settings and CA store.
  const curl = ['curl', '--fail', '--silent', '--show-error', '--location', '--proto-redir', '=https', '--retry', '3'];
  const timeouts = ['--connect-timeout', '20', '--speed-limit', '1', '--speed-time', '60'];
  for (const suffix of isUrl(source) ? ['.sha256', ''] : []) {
    await mustRun(machine, [...curl, ...timeouts, '--output', path + suffix, source + suffix], AIR_GAP);
  }
  if (!existsSync(`${path}.sha256`)) return path;

  const [published] = (await readFile(`${path}.sha256`, 'utf8')).trim().split(/\s/);
  const hash = createHash('sha256');
  await pipeline(createReadStream(path), hash);
  if (hash.digest('hex') === published?.toLowerCase()) return path;
  throw new YurtctlError(
    'ChecksumMismatch',
    `${source} does not match its SHA-256 sum`,
    'It was not installed. Fetch it again.',
  );
}
