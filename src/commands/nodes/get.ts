import type { Command } from '../../cli/command.js';
import { withContext } from '../../cli/context.js';
import { clip, type Screen, tableLines } from '../../cli/screen.js';
import { describeDrill } from '../../cluster/nodes/drill-record.js';
import { describeHold } from '../../cluster/nodes/holds.js';
import { describeHorizon } from '../../cluster/nodes/horizon.js';
import { describeState } from '../../engine/nodes/node-status.js';
import { VIEW_SELECTION_FLAGS } from '../../engine/options.js';
import { getNodes, NODE_OPERANDS, type NodeDetails, nodeFilter, nodeSpellings } from './read.js';

type Column = readonly [string, (node: NodeDetails) => string | null | undefined];

type Field = [string, (string | null | undefined)[]];

const LONGEST_TAG = 16;

const COLUMNS: readonly Column[] = [
  ['NAME', ({ name }) => name],
  ['ROLE', ({ role }) => role],
  ['POOL', ({ pool }) => pool],
  ['AUTONOMY', ({ autonomy }) => autonomy],
  [
    'STATE',
    (node) =>
      [
        describeState(node),
        node.pilot && 'pilot',
        node.hold && 'held',
        node.cordoned && 'cordoned',
        node.lastDrill?.verdict === 'running' && 'drill',
      ]
        .filter(Boolean)
        .join(),
  ],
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
  // The Node's conditions say more than our own reason NotReady, so they replace it.
  ({ problem, lastFailure, misplaced, offlineSince, status: { errorReason } }) => {
    const own = errorReason && problem?.reason === 'NotReady' ? undefined : problem?.reason;
    const reasons = [own ?? lastFailure?.reason, misplaced && 'Misplaced', errorReason].filter(Boolean).join(' & ');
    return offlineSince ? `${reasons} since ${offlineSince}` : reasons;
  },
];

export const getNodesCommand: Command = {
  name: 'get nodes',
  operands: NODE_OPERANDS,
  summary: 'List the nodes with their role, pool and state, or show one',
  note: '-o wide adds addresses, systems, the offline horizon and the last drill.',
  groups: { Options: VIEW_SELECTION_FLAGS },
  examples: [
    ['--in-pool berlin -o wide', 'One pool, in more columns'],
    ['shop-17', 'One node in detail'],
  ],
  spellings: nodeSpellings('get'),
  moreFormats: ['wide'],
  async run(call) {
    const [filter, isWide, { screen }] = [nodeFilter(call.args), call.output === 'wide', call];
    const nodes = await withContext(call, (context) => getNodes(context, filter), { isQuiet: true });
    const one = filter.names.length === 1 ? nodes[0] : undefined;
    if (nodes.length === 0) call.log('No nodes found.');
    if (nodes.length === 0 || call.format !== 'text') return call.show(one ?? nodes, []);
    if (one && !isWide) return call.show(one, detailLines(one, screen));
    const columns = [...COLUMNS, hubColumn(nodes, isWide), ...(isWide ? WIDE_COLUMNS : []), PROBLEMS];
    const rows = [
      columns.map(([title]) => title),
      ...nodes.map((node) => columns.map(([, cell]) => cell(node) || '-')),
    ];
    return call.show(nodes, tableLines(rows, isWide ? Infinity : screen.columns));
  },
};

/** The HUB column shows only the image's tag, if the tags tell the images apart. */
function hubColumn(nodes: readonly NodeDetails[], isWide: boolean): Column {
  const tagOf = (image: string): string => clip(image.replace(/^.*[:/]/, ''), LONGEST_TAG);
  const images = [...new Set(nodes.flatMap(({ hubImage }) => hubImage ?? []))];
  const isWhole = isWide || new Set(images.map(tagOf)).size < images.length;
  return ['HUB', ({ hubImage }) => hubImage && (isWhole ? hubImage : tagOf(hubImage))];
}

/** Describes the node's last failure. Its remedy is left out if the current problem has the same one. */
function failureFields({ lastFailure, problem, hold }: NodeDetails): Field[] {
  if (!lastFailure) return [];
  const { command, at, by, reason, message, hint, retry } = lastFailure;
  return [
    ['Failure', [`${command} at ${at}, by ${by}`, `${reason}: ${message}`, problem?.reason === reason ? '' : hint]],
    ['Try again', [retry, hold && 'That names the node, and so overrules its hold.']],
  ];
}

function describeHub({ hubImage, conversion, pilot, lacks }: NodeDetails): string | undefined {
  const notes = [
    conversion === 'outdated' && `outdated in its ${lacks.join(' and ')}`,
    conversion === 'reverting' && 'to be reverted',
    pilot && 'in the pilot',
  ];
  return hubImage === null && !pilot ? undefined : [hubImage ?? 'none yet', ...notes].filter(Boolean).join(', ');
}

function detailLines(node: NodeDetails, screen: Screen): string[] {
  const { spec, status, problem, offlineHorizon, lastDrill, hold, misplaced, offlineSince } = node;
  const { capacity, allocatable, nodeInfo } = status;
  const fields: Field[] = [
    ['Name', [node.name]],
    ['Role', [node.role ?? '-']],
    ['Pool', [node.pool ?? '-']],
    ['Autonomy', [node.autonomy ?? '-']],
    ['State', [offlineSince ? `offline since ${offlineSince}` : describeState(node)]],
    ['Hub', [describeHub(node)]],
    ['Programs', [node.hostPrograms && `those of yurtctl ${node.hostPrograms}`]],
    ['Held', [hold && describeHold(hold)]],
    ['Misplaced', misplaced ? [`its label names pool ${misplaced.pool}. This moves it:`, misplaced.command] : []],
    ['Problem', [problem && `${problem.reason}: ${problem.message}`]],
    ['Conditions', [status.errorReason && `${status.errorReason}: ${status.errorMessage ?? ''}`]],
    ['Remedy', [problem?.hint]],
    ...failureFields(node),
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
