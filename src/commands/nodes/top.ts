import type { Command } from '../../cli/command.js';
import { withContext } from '../../cli/context.js';
import { tableLines } from '../../cli/screen.js';
import { VIEW_SELECTION_FLAGS } from '../../engine/options.js';
import { value, withDefault } from '../../flags/flag.js';
import { oneOf } from '../../flags/forms.js';
import { NODE_OPERANDS, nodeFilter, nodeSpellings, type NodeUsage, topNodes } from './read.js';

const BAR_WIDTH = 10;
const UNKNOWN = '<unknown>';

const SORT_BY = withDefault(
  'name',
  value('sort-by', 'cpu or memory, the fullest node first', oneOf(['name', 'cpu', 'memory'])),
);

export const topNodesCommand: Command = {
  name: 'top nodes',
  operands: NODE_OPERANDS,
  summary: "Show the nodes' use of CPU and memory",
  groups: { Options: { ...VIEW_SELECTION_FLAGS, sortBy: SORT_BY } },
  examples: [['--sort-by memory', 'The fullest node first']],
  spellings: nodeSpellings('top'),
  async run(call) {
    const [filter, sortBy] = [nodeFilter(call.args), call.args.read(SORT_BY)];
    const found = await withContext(call, (context) => topNodes(context, filter), { isQuiet: true });
    if (!found) call.log('This cluster has no metrics API. Install metrics-server to see what nodes use.');
    else if (found.length === 0) call.log('No nodes found.');
    const share = (usage: NodeUsage): number => (sortBy === 'name' ? 0 : (usage[`${sortBy}Percent`] ?? -1));
    const nodes = (found ?? []).toSorted((a, b) => share(b) - share(a));
    return call.show(nodes, nodes.length === 0 || call.format !== 'text' ? [] : usageLines(nodes, call.screen.columns));
  },
};

/** Renders the table. The bars shrink or disappear if long names would make it too wide. */
function usageLines(nodes: readonly NodeUsage[], columns: number): string[] {
  const titles = ['NAME', 'CPU(cores)', 'CPU(%)', 'MEMORY(bytes)', 'MEMORY(%)'];
  const table = (barWidth: number): string[] => tableLines([titles, ...nodes.map((usage) => rowOf(usage, barWidth))]);
  const fits = (lines: string[]): boolean => lines.every(({ length }) => length <= columns);
  return [BAR_WIDTH, BAR_WIDTH / 2].map(table).find(fits) ?? table(0);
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
