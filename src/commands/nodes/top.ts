import type { OutputFormat } from '../../cli/documents.js';
import { EXIT } from '../../cli/exit.js';
import { type Io, writeLines } from '../../cli/io.js';
import { nodeFilter } from '../../cli/options.js';
import { Screen, tableLines } from '../../cli/screen.js';
import { withContext } from '../../cli/simple-command.js';
import type { Arguments } from '../../flags/arguments.js';
import { type NodeUsage, topNodes } from './read.js';

const BAR_WIDTH = 10;
const UNKNOWN = '<unknown>';

export async function runTopNodes(args: Arguments, format: OutputFormat, io: Io): Promise<number> {
  const [filter, sortBy = 'name'] = [nodeFilter(args), args.choice('sort-by', ['name', 'cpu', 'memory'])];
  const found = await withContext(args, io, (context) => topNodes(context, filter), { isQuiet: true });
  if (!found) writeLines(io.stderr, ['This cluster has no metrics API. Install metrics-server to see what nodes use.']);
  else if (found.length === 0) writeLines(io.stderr, ['No nodes found.']);

  const share = (usage: NodeUsage): number => (sortBy === 'name' ? 0 : (usage[`${sortBy}Percent`] ?? -1));
  const nodes = (found ?? []).toSorted((a, b) => share(b) - share(a));
  const screen = new Screen(io);
  screen.show(format, nodes, () => {
    if (nodes.length === 0) return [];
    const table = (barWidth: number): string[] =>
      tableLines([
        ['NAME', 'CPU(cores)', 'CPU(%)', 'MEMORY(bytes)', 'MEMORY(%)'],
        ...nodes.map((usage) => rowOf(usage, barWidth)),
      ]);
    // Beside long names, the bars give way.
    return (
      [BAR_WIDTH, BAR_WIDTH / 2].map(table).find((lines) => lines.every(({ length }) => length <= screen.columns)) ??
      table(0)
    );
  });
  return EXIT.ok;
}

function rowOf({ name, cpuMillicores, cpuPercent, memoryBytes, memoryPercent }: NodeUsage, barWidth: number): string[] {
  const gauge = (percent: number | null): string => {
    if (percent === null) return UNKNOWN;
    const filled = Math.min(Math.max(Math.round((percent * barWidth) / 100), 0), barWidth);
    return `${`${percent}%`.padStart(4)} ${'█'.repeat(filled).padEnd(barWidth, '░')}`.trimEnd();
  };
  return [
    name,
    cpuMillicores === null ? UNKNOWN : `${cpuMillicores}m`,
    gauge(cpuPercent),
    memoryBytes === null ? UNKNOWN : `${Math.floor(memoryBytes / 2 ** 20)}Mi`,
    gauge(memoryPercent),
  ];
}
