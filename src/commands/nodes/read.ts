import { type LastDrill, lastDrillOf } from '../../cluster/nodes/drill-record.js';
import { listNodes } from '../../cluster/nodes/every-node.js';
import { type Horizon, horizonOf } from '../../cluster/nodes/horizon.js';
import { NODES_PATH, slimNode } from '../../cluster/nodes/nodes.js';
import { setOf } from '../../collections.js';
import { type Context, reading } from '../../engine/connect.js';
import { poolsKnownTo, requireKnownPools, selectNodes } from '../../engine/facts.js';
import { type NodeStatus, nodeStatusOf } from '../../engine/nodes/node-status.js';
import { unknownNode } from '../../engine/nodes/selection.js';
import { placesOf } from '../../engine/nodes/sites.js';
import { readClusterSnapshot } from '../../engine/nodes/snapshot.js';
import { VIEW_SELECTION_FLAGS } from '../../engine/options.js';
import { usageError, YurtctlError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import type { Values } from '../../flags/flag.js';
import { hasStatus } from '../../kube/api-error.js';
import type { KubeReader } from '../../kube/client.js';
import { parseQuantity } from '../../kube/quantity.js';
import type { Labels, Node } from '../../kube/types.js';
import { isObjectName } from '../../names.js';
import { quoted } from '../../text.js';
import { type NodeView, viewOf } from './view.js';

const METRICS_PATH = '/apis/metrics.k8s.io/v1beta1/nodes';

type NodeFilter = Values<typeof VIEW_SELECTION_FLAGS> & { names: readonly string[] };

export const NODE_OPERANDS = { usage: '[NAME...]', most: Number.MAX_SAFE_INTEGER };

/** The spellings of "nodes" that kubectl accepts. */
export const nodeSpellings = (verb: string): string[] => ['nodes', 'node', 'no'].map((noun) => `${verb} ${noun}`);

export function nodeFilter(args: Arguments): NodeFilter {
  const invalid = args.words.find((name) => !isObjectName(name));
  if (invalid === undefined) return { names: args.words, ...args.readAll(VIEW_SELECTION_FLAGS) };
  throw usageError(
    `${quoted(invalid)} is not the name of a node`,
    'Part names with spaces, or filter with -l or --in-pool.',
  );
}

export type NodeDetails = NodeView & NodeStatus & { offlineHorizon?: Horizon; lastDrill?: LastDrill };

/** A node's use of CPU and memory, with null for an unknown value. `-o json` prints this as it is. */
export interface NodeUsage {
  name: string;
  cpuMillicores: number | null;
  cpuAllocatableMillicores: number | null;
  cpuPercent: number | null;
  memoryBytes: number | null;
  memoryAllocatableBytes: number | null;
  memoryPercent: number | null;
}

export function getNodes(context: Context, filter: NodeFilter): Promise<NodeDetails[]> {
  return reading(context, ({ reader }) => readNodes(reader, filter));
}

/** Returns undefined if the cluster has no metrics API. */
export function topNodes(context: Context, filter: NodeFilter): Promise<NodeUsage[] | undefined> {
  return reading(context, async ({ reader }) => {
    const [nodes, metrics] = await Promise.all([readNodes(reader, filter), readMetrics(reader)]);
    return metrics && nodes.map((node) => usageOf(node, metrics.get(node.name)));
  });
}

async function readNodes(reader: KubeReader, filter: NodeFilter): Promise<NodeDetails[]> {
  const { names, edgeNodes, selector, inPools } = filter;
  const snapshot = await readClusterSnapshot(reader, { isBestEffort: true });
  const describe = (node: Node): NodeDetails => {
    const info = slimNode(node);
    const offline = {
      offlineHorizon: horizonOf(info, reader.serverNow()),
      lastDrill: lastDrillOf(info, reader.serverNow()),
    };
    return { ...viewOf(node), ...nodeStatusOf(info, snapshot), ...offline };
  };
  const fieldSelector = names.length === 1 ? `metadata.name=${names.join()}` : undefined;
  const { items } = await selectNodes(reader, { labelSelector: selector, fieldSelector }, describe);
  const poolsSeen = new Set(items.map(({ pool }) => pool));
  if (inPools?.some((wanted) => !poolsSeen.has(wanted))) {
    const { items: all } = await listNodes(reader);
    const places = placesOf(all, snapshot.inventory?.settings, snapshot.holds);
    requireKnownPools(inPools, poolsKnownTo({ ...snapshot, places }));
  }
  const isIn = (list: readonly string[] | undefined, item: string | null): boolean =>
    !list || setOf(list).has(item ?? '');
  const nodes = items.filter(
    (node) => (names.length === 0 || isIn(names, node.name)) && isIn(edgeNodes, node.name) && isIn(inPools, node.pool),
  );
  const shown = new Set(nodes.map(({ name }) => name));
  const absent = [...names, ...(edgeNodes ?? [])].filter((name) => !shown.has(name));
  if (absent.length === 0) return nodes;

  const { items: known } = await reader.list(NODES_PATH, {}, ({ metadata }: Node) => metadata.name);
  const unknown = absent.find((name) => !setOf(known).has(name));
  if (unknown !== undefined) throw unknownNode(unknown, known);
  const unmatched = names.find((name) => !shown.has(name));
  if (unmatched === undefined) return nodes;
  throw usageError(`Node ${unmatched} does not match the filter`, 'Give a name or a filter, not both.');
}

async function readMetrics(reader: KubeReader): Promise<Map<string, Labels> | undefined> {
  try {
    // The metrics API answers 503 for as long as its server is down, so the request is not retried.
    const { items } = await reader.get<{ items: (Node & { usage?: Labels })[] | null }>(METRICS_PATH, { once: true });
    return new Map(items?.map(({ metadata, usage = {} }) => [metadata.name, usage]));
  } catch (error) {
    if (hasStatus(error, 404)) return undefined;
    if (!hasStatus(error, 503)) throw error;
    const hint = 'See `kubectl describe apiservice v1beta1.metrics.k8s.io`, and the pods of metrics-server.';
    throw new YurtctlError('MetricsUnavailable', 'The metrics API is installed, but does not answer', hint);
  }
}

function usageOf({ name, status: { allocatable } }: NodeView, usage: Labels = {}): NodeUsage {
  // As kubectl computes it, so that the two agree to the last digit.
  const percentOf = (resource: 'cpu' | 'memory'): number | null => {
    const [used, available] = [usage[resource], allocatable[resource]].map((text) => parseQuantity(text, 3));
    return used === undefined || !available ? null : Math.trunc((used / available) * 100);
  };
  return {
    name,
    cpuMillicores: parseQuantity(usage.cpu, 3) ?? null,
    cpuAllocatableMillicores: parseQuantity(allocatable.cpu, 3) || null,
    cpuPercent: percentOf('cpu'),
    memoryBytes: parseQuantity(usage.memory) ?? null,
    memoryAllocatableBytes: parseQuantity(allocatable.memory) || null,
    memoryPercent: percentOf('memory'),
  };
}
