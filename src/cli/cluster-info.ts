import { clusterInfo } from '../commands/cluster-info.js';
import type { Arguments } from '../flags/arguments.js';
import { formatDocument, type OutputFormat } from './documents.js';
import { EXIT } from './exit.js';
import { type Io, writeLines } from './io.js';
import { withContext } from './simple-command.js';

/** Scripts parse these four lines, which are the Go yurtctl's. */
export async function runClusterInfo(args: Arguments, format: OutputFormat, io: Io): Promise<number> {
  const lists = await withContext(args, io, clusterInfo);
  const lines = (['cluster', 'cloud', 'edge', 'other'] as const).map(
    (title) => `${title === 'other' ? '' : 'openyurt '}${title} nodes list [${lists[title].join(' ')}]`,
  );
  if (format === 'text') writeLines(io.stdout, lines);
  else io.stdout.write(formatDocument({ ok: true, command: 'cluster-info', ...lists }, format));
  return EXIT.ok;
}
