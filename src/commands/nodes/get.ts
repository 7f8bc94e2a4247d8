import type { OutputFormat } from '../../cli/documents.js';
import { EXIT } from '../../cli/exit.js';
import { type Io, writeLines } from '../../cli/io.js';
import { nodeFilter } from '../../cli/options.js';
import { Screen, tableLines } from '../../cli/screen.js';
import { withContext } from '../../cli/simple-command.js';
import type { Arguments } from '../../flags/arguments.js';
import { getNodes, type NodeDetails } from './read.js';

type Column = readonly [string, (node: NodeDetails) => string | null | undefined];

const COLUMNS: readonly Column[] = [
  ['NAME', ({ name }) => name],
  ['ROLE', ({ role }) => role],
  ['POOL', ({ pool }) => pool],
  ['AUTONOMY', ({ autonomy }) => autonomy],
  ['STATE', ({ state }) => state],
  ['VERSION', ({ spec }) => spec.versions.kubelet],
];

const WIDE_COLUMNS: readonly Column[] = [
  ['INTERNAL-IP', ({ status }) => status.addresses?.find(({ type }) => type === 'InternalIP')?.address],
  ['ARCH', ({ status }) => status.nodeInfo.architecture],
  ['OS-IMAGE', ({ status }) => status.nodeInfo.osImage],
  ['KERNEL', ({ status }) => status.nodeInfo.kernelVersion],
  ['RUNTIME', ({ status }) => status.nodeInfo.containerRuntimeVersion],
];

const PROBLEMS: Column = [
  'PROBLEMS',
  // The conditions say more than our own NotReady does.
  ({ problem, status: { errorReason } }) =>
    [errorReason && problem?.reason === 'NotReady' ? undefined : problem?.reason, errorReason]
      .filter(Boolean)
      .join(' & '),
];

export async function runGetNodes(args: Arguments, format: OutputFormat, isWide: boolean, io: Io): Promise<number> {
  const filter = nodeFilter(args);
  const nodes = await withContext(args, io, (context) => getNodes(context, filter), { isQuiet: true });
  const screen = new Screen(io);
  const one = filter.name === undefined ? undefined : nodes[0];
  const columns = [...COLUMNS, ...(isWide ? WIDE_COLUMNS : []), PROBLEMS];
  const rows = (): string[][] => [
    columns.map(([title]) => title),
    ...nodes.map((node) => columns.map(([, cell]) => cell(node) || '-')),
  ];

  if (nodes.length === 0) writeLines(io.stderr, ['No nodes found.']);
  screen.show(format, one ?? nodes, () => {
    if (one && !isWide) return detailLines(one, screen);
    return nodes.length === 0 ? [] : tableLines(rows(), isWide ? Infinity : screen.columns);
  });
  return EXIT.ok;
}

function detailLines(node: NodeDetails, screen: Screen): string[] {
  const { spec, status, problem } = node;
  const { capacity, allocatable, nodeInfo } = status;
  const fields: [string, (string | null | undefined)[]][] = [
    ['Name', [node.name]],
    ['Role', [node.role ?? '-']],
    ['Pool', [node.pool ?? '-']],
    ['Autonomy', [node.autonomy ?? '-']],
    ['State', [node.state]],
    ['Problem', [problem && `${problem.reason}: ${problem.message}`]],
    ['Conditions', [status.errorReason && `${status.errorReason}: ${status.errorMessage ?? ''}`]],
    ['Remedy', [problem?.hint]],
    ['Created', [node.creationTimestamp]],
    ['Kubelet', [spec.versions.kubelet]],
    ['Runtime', [nodeInfo.containerRuntimeVersion]],
    ['System', [[nodeInfo.osImage, nodeInfo.architecture, nodeInfo.kernelVersion].filter(Boolean).join(', ')]],
    ['Addresses', (status.addresses ?? []).map(({ type, address }) => `${address} (${type})`)],
    ['CPU', [`${allocatable.cpu} allocatable of ${capacity.cpu}`]],
    ['Memory', [`${allocatable.memory} allocatable of ${capacity.memory}`]],
    ['Labels', Object.entries(spec.labels ?? {}).map((label) => label.join('='))],
  ];
  return fields.flatMap(([name, values]) =>
    values.flatMap((value, index) => (value ? screen.wrap((index === 0 ? `${name}:` : '').padEnd(12), value) : [])),
  );
}
