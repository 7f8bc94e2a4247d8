import type { Command } from '../../cli/command.js';
import { withContext } from '../../cli/context.js';
import { type Screen, tableLines } from '../../cli/screen.js';
import { describeDrill } from '../../cluster/nodes/drill-record.js';
import { describeHorizon } from '../../cluster/nodes/horizon.js';
import { FILTER_FLAGS, getNodes, type NodeDetails, nodeFilter, nodeSpellings } from './read.js';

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
  ['HORIZON', ({ offlineHorizon }) => offlineHorizon && describeHorizon(offlineHorizon)],
  ['LAST-DRILL', ({ lastDrill }) => lastDrill && describeDrill(lastDrill)],
];

const PROBLEMS: Column = [
  'PROBLEMS',
  // The conditions say more than our own NotReady does.
  ({ problem, status: { errorReason } }) =>
    [errorReason && problem?.reason === 'NotReady' ? undefined : problem?.reason, errorReason]
      .filter(Boolean)
      .join(' & '),
];

export const getNodesCommand: Command = {
  name: 'get nodes',
  operands: { usage: '[NAME]', most: 1 },
  summary: 'List the nodes with their role, pool and state, or show one',
  note: '-o wide adds addresses, systems, the offline horizon and the last drill.',
  groups: { Options: FILTER_FLAGS },
  examples: [
    ['--node-pool berlin -o wide', 'One pool, in more columns'],
    ['shop-17', 'One node in detail'],
  ],
  spellings: nodeSpellings('get'),
  moreFormats: ['wide'],
  async run(call) {
    const [filter, isWide, { screen }] = [nodeFilter(call.args), call.output === 'wide', call];
    const nodes = await withContext(call, (context) => getNodes(context, filter), { isQuiet: true });
    const one = filter.name === undefined ? undefined : nodes[0];
    if (nodes.length === 0) call.log('No nodes found.');
    if (nodes.length === 0 || call.format !== 'text') return call.show(one ?? nodes, []);
    if (one && !isWide) return call.show(one, detailLines(one, screen));
    const columns = [...COLUMNS, ...(isWide ? WIDE_COLUMNS : []), PROBLEMS];
    const rows = [
      columns.map(([title]) => title),
      ...nodes.map((node) => columns.map(([, cell]) => cell(node) || '-')),
    ];
    return call.show(nodes, tableLines(rows, isWide ? Infinity : screen.columns));
  },
};

function detailLines(node: NodeDetails, screen: Screen): string[] {
  const { spec, status, problem, offlineHorizon, lastDrill } = node;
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
    ['Horizon', [offlineHorizon && `${describeHorizon(offlineHorizon)}, until ${offlineHorizon.until}`]],
    ['Last drill', [lastDrill && describeDrill(lastDrill)]],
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
