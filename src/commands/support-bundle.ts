import { PassThrough } from 'node:stream';
import { mapConcurrently } from '../async.js';
import type { Archive } from '../cli/bundle/archive.js';
import { readKnownSecrets } from '../cli/bundle/known-secrets.js';
import { Redactor } from '../cli/bundle/redactor.js';
import type { CommandRun } from '../cli/call.js';
import type { Command } from '../cli/command.js';
import { withContext } from '../cli/context.js';
import { Screen } from '../cli/screen.js';
import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { groupBy, setOf } from '../collections.js';
import { convertOptions } from '../conversion/options.js';
import { type Cluster, connected, type Context } from '../engine/connect.js';
import { COLLECTOR_FLAGS, logRequestBuilder } from '../engine/nodes/dispatch.js';
import { readSelectedNodes, type SelectedNodes } from '../engine/nodes/selection.js';
import { NODES_GO_IN_FLAGS, SELECTION_FLAGS } from '../engine/options.js';
import { beforeAnyChange } from '../errors.js';
import { Arguments } from '../flags/arguments.js';
import { value, type Values, withDefault } from '../flags/flag.js';
import { wholeNumber } from '../flags/forms.js';
import { BUNDLE_FILE, bundleOptionsOf, EXTENT_FLAGS, USUAL_LINES } from '../servant/log-collector/flags.js';
import { LogCollector } from '../servant/log-collector/index.js';
import { count, isoSeconds } from '../text.js';
import { explainWait } from '../waiting.js';
import { addLogByApi, addNode, logsOf } from './bundle/logs.js';
import { addObjects } from './bundle/objects.js';
import { contentLines, type Contents, summaryText } from './bundle/summary.js';
import { check } from './check/phases.js';
import { reportLines } from './check/verdict.js';
import { type FleetStatus, summarise } from './status/fleet.js';
import { statusLines } from './status/screen.js';

const MOST_UNASKED_NODES = 20;
const SUMMARY = { columns: 160, rows: 50 };

const NODE_FLAGS = {
  edgeNodes: {
    ...SELECTION_FLAGS.edgeNodes,
    describe: 'Collect from these nodes, in the cloud or at the edge',
    shownDefault: `all; of more than ${MOST_UNASKED_NODES}, those that have failed`,
  },
  selector: { ...SELECTION_FLAGS.selector, describe: 'Collect from nodes that match this label selector' },
  inPools: { ...SELECTION_FLAGS.inPools, describe: 'Collect from the nodes of these pools' },
};
const BUNDLE_FLAGS = {
  file: BUNDLE_FILE,
  sinceMs: EXTENT_FLAGS.sinceMs,
  tail: { ...EXTENT_FLAGS.tail, shownDefault: `${USUAL_LINES} of each log, or all with --since` },
};
const RUN_FLAGS = {
  concurrency: withDefault('5', value('concurrency', 'Nodes asked at once', wholeNumber(1))),
  ...COLLECTOR_FLAGS,
};

type BundleOptions = Values<typeof NODE_FLAGS & typeof BUNDLE_FLAGS & typeof RUN_FLAGS>;

export const supportBundleCommand: Command = {
  name: 'support-bundle',
  summary: "Collect the cluster's state and the nodes' logs in one file, without secrets",
  note: 'A privileged Job runs on each chosen node. What cannot be had is noted, and is no failure.',
  groups: { Nodes: NODE_FLAGS, Bundle: BUNDLE_FLAGS, Run: RUN_FLAGS },
  examples: [['--in-pool store-7 --since 2h --output-file store-7.tar.gz', "One site's last two hours"]],
  strayHint: NODES_GO_IN_FLAGS,
  async run(call) {
    const given = call.args.readAll({ ...NODE_FLAGS, ...BUNDLE_FLAGS, ...RUN_FLAGS });
    const options = { ...given, ...bundleOptionsOf(given) };
    const { file } = options;
    const { Archive } = await import('../cli/bundle/archive.js');
    const contents = await withContext(call, (context) =>
      Archive.writing(file, (archive) => gather(archive, context, options, call)),
    );
    return call.report({ file, ...contents }, [
      ...contentLines(contents),
      `Wrote ${file}. Look through it before you share it.`,
    ]);
  },
};

function gather(archive: Archive, context: Context, options: BundleOptions, call: CommandRun): Promise<Contents> {
  const { emit, signal } = context;
  return connected(context, async (client, cluster) => {
    emit({ type: 'step', message: 'Reading the cluster' });
    const listed = await beforeAnyChange(() => readSelectedNodes(client, options));
    const all = listed.nodes.items;
    const known = await archive.attempt("the hiding of kube-system's Secrets by value", () => readKnownSecrets(client));
    archive.redactor = new Redactor(known);
    emit({ type: 'step', message: 'Running status and check' });
    const { fleet, checks, summary } = await addReports(archive, { context, cluster, ...listed }, options, call);
    const { chosen, choice } = chooseNodes(all, listed.selected, fleet);
    const names = new Set(chosen.map(({ name }) => name));
    emit({ type: 'step', message: 'Collecting objects and events' });
    const logs = (await addObjects(archive, client, names)).flatMap(logsOf);
    const logsByNode = new Map(groupBy(logs, ({ pod }) => pod.spec?.nodeName ?? ''));

    emit({ type: 'step', message: `Fetching logs from ${chosen.length} of ${all.length} nodes` });
    const [collector, orderFor] = [
      new LogCollector(client, { ...context, ...options }),
      await logRequestBuilder(cluster, options),
    ];
    let asked = 0;
    const fetchFrom = async (node: NodeInfo): Promise<NodeInfo | undefined> => {
      signal.throwIfAborted();
      const there = logsByNode.get(node.name) ?? [];
      const added = await archive.attempt(`node ${node.name}`, () =>
        addNode(archive, collector, orderFor(node), there),
      );
      emit({ type: 'step', message: `${node.name}: ${added ? 'collected' : 'missing'} (${++asked}/${chosen.length})` });
      return added;
    };
    const answered = (await mapConcurrently(chosen, options.concurrency, fetchFrom)).flatMap(
      (node) => node?.name ?? [],
    );
    const others = logs.filter(({ pod }) => !setOf(answered).has(pod.spec?.nodeName ?? ''));
    if (others.length > 0)
      emit({ type: 'step', message: `Fetching ${count(others.length, 'log')} through the API server` });
    const tell = explainWait(emit, 'those logs');
    let left = others.length;
    await mapConcurrently(others, client.concurrency, async (log) => {
      await archive.attempt(log.file, () => addLogByApi(archive, client, log, options));
      if (--left > 0) tell(`${left} to go`);
    });
    signal.throwIfAborted();

    const madeAt = isoSeconds(client.serverNow());
    const contents = { context: cluster.context, madeAt, nodes: answered, choice, gaps: archive.gaps };
    archive.addText('summary.txt', summaryText(contents, summary, checks));
    return contents;
  });
}

/** Adds what `status` and `check` would print for the same selection. */
async function addReports(
  archive: Archive,
  { context, cluster, nodes, selected }: SelectedNodes & { context: Context; cluster: Cluster },
  { edgeNodes, selector, inPools }: BundleOptions,
  { io }: CommandRun,
): Promise<{ fleet?: FleetStatus; checks: Parameters<typeof summaryText>[2]; summary: string[] }> {
  const quiet: Context = { ...context, emit: (event) => (event.type === 'waiting' ? context.emit(event) : undefined) };
  const selection = { edgeNodes, selector, inPools, listedNodes: nodes };
  const screen = new Screen({ ...io, stdout: new PassThrough() });
  const checking = { ...convertOptions(new Arguments(new Map())), ...selection, dryRun: true, ignoresWindows: true };
  const [fleet, report] = await Promise.all([
    archive.attempt('status', () => summarise(cluster, nodes.items, selected)),
    archive.attempt('check', () => check(quiet, { ...checking, pre: false, onNodes: false })),
  ]);
  if (fleet) {
    archive.addData('status.json', fleet);
    archive.addText('status.txt', screen.textOf('text', fleet, statusLines(fleet, Infinity, Infinity, true)));
  }
  if (report) {
    archive.addData('check.json', { ...report, pools: undefined });
    archive.addText('check.txt', screen.textOf('text', report, reportLines(report, screen)));
  }
  // Redact before rendering, since a secret that is clipped at the screen's edge would no longer be recognised.
  const hidden = fleet && (archive.redactor.data(fleet) as FleetStatus);
  const summary = hidden ? screen.render(statusLines(hidden, SUMMARY.columns, SUMMARY.rows)) : [];
  return { fleet, checks: report?.checks ?? [], summary };
}

/** Chooses the nodes to collect from. Without a selection, a large fleet gets Jobs only on a few failed nodes. */
function chooseNodes(
  all: readonly NodeInfo[],
  selected: ReadonlySet<string> | undefined,
  fleet: FleetStatus | undefined,
): { chosen: NodeInfo[]; choice?: string } {
  if (selected) return { chosen: all.filter(({ name }) => selected.has(name)) };
  const linux = all.filter(({ os }) => os === 'linux');
  if (linux.length <= MOST_UNASKED_NODES) return { chosen: linux };
  const troubled = [...(fleet?.attention ?? []), ...(fleet?.failures ?? [])].map(({ name }) => name);
  const names = new Set([
    ...troubled,
    ...(fleet?.drills ?? []).flatMap(({ name, verdict }) => (verdict === 'failed' ? name : [])),
  ]);
  return {
    chosen: linux.filter(({ name, isSilent }) => names.has(name) && !isSilent).slice(0, MOST_UNASKED_NODES),
    choice: `Of ${linux.length} nodes, only those that have failed were asked, up to ${MOST_UNASKED_NODES}. Choose others with --edge-nodes, --in-pool or -l.`,
  };
}
