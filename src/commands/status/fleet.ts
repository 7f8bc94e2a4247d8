import { repeat } from '../../async.js';
import { nodesBehindHubs } from '../../cluster/nodes/conversion.js';
import { type LastDrill, lastDrillOf } from '../../cluster/nodes/drill-record.js';
import { DAY_MS } from '../../cluster/nodes/horizon.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { groupBy } from '../../collections.js';
import { type Cluster, type Context, reading } from '../../engine/connect.js';
import { poolsListedIn } from '../../engine/facts.js';
import { type FleetState, type NodeStatus, nodeStatusOf } from '../../engine/nodes/node-status.js';
import { readSelectedNodes } from '../../engine/nodes/selection.js';
import { readClusterSnapshot } from '../../engine/nodes/snapshot.js';
import { readWorkloads, type Workload } from '../../engine/objects/workloads.js';
import type { Selection } from '../../engine/options.js';
import { outagesBySite, type SiteOutages } from '../../engine/outages/sites.js';
import { releaseNamed } from '../../releases/index.js';
import { POOL_LABEL } from '../../releases/keys.js';
import { hasFeature } from '../../servant/features.js';
import { ServantInformers } from '../../servant/informers.js';
import { type Feature, FEATURES, type SiteSettings } from '../../settings/site.js';
import { type Behind, behindIn } from './behind.js';
import { type Decisions, decisionsIn } from './decisions.js';
import { type Outage, outagesIn } from './outages.js';

const REFRESH_MS = 2000;

/** A pool's node counts. `outdated` is part of `pending`, and `held` and `pilot` count nodes of any state. */
export type PoolStatus = { name: string | null } & Record<FleetState | 'outdated' | 'held' | 'pilot', number>;

/** `-o json` prints this as it is. */
export interface FleetStatus extends Decisions {
  context: string;
  server: string;
  kubernetes: string;
  /** Null unless yurtctl has converted the cluster. */
  release: string | null;
  components: Workload[];
  nodeCounts: { total: number; cloud: number; edge: number };
  /** For each site feature: whether it is on, and how many edge nodes have it. Null where the release has none. */
  features: Record<Feature, { enabled: boolean; nodes: number }> | null;
  pools: PoolStatus[];
  emptyPools: string[];
  /** The hub images in use, the commonest first. */
  hubs: { image: string; nodes: number }[];
  /** What a plain convert would bring up to date, offline and held nodes included. Null if all is up to date. */
  behind: Behind | null;
  misplaced: NodeStatus[];
  cordoned: NodeStatus[];
  /** The nodes that have a last failure recorded, whatever their state. */
  failures: NodeStatus[];
  run: { holder: string; jobs: number } | null;
  /** The failed nodes, then the offline ones. */
  attention: (NodeStatus & { outage?: Outage })[];
  /** The totals of each site that has had an outage in the last day. */
  outageTotals: ({ site: string } & SiteOutages['totals'])[];
  /** The last drill of each node that has had one. Those that passed come last. */
  drills: (LastDrill & { name: string; pool: string | null })[];
}

export function status(context: Context, selection: Selection): Promise<FleetStatus> {
  return reading(context, async (cluster) => {
    const { nodes, selected } = await readSelectedNodes(cluster.reader, selection);
    return summarise(cluster, nodes.items, selected);
  });
}

/** Shows the status until interrupted. Nodes and Jobs come from informers, so a refresh lists neither again. */
export function watchStatus(
  context: Context,
  selection: Selection,
  show: (status: FleetStatus) => void,
): Promise<void> {
  return reading(context, async (cluster) => {
    const { nodes, selected } = await readSelectedNodes(cluster.reader, selection);
    const informers = new ServantInformers(cluster.reader);
    try {
      await informers.start(nodes);
      await repeat(REFRESH_MS, context.signal, async () => {
        show(await summarise(cluster, informers.nodes.values(), selected, informers));
      });
    } finally {
      informers.stop();
    }
  });
}

export async function summarise(
  { reader, context, server, version }: Cluster,
  fleet: readonly NodeInfo[],
  selected: ReadonlySet<string> | undefined,
  informers?: ServantInformers,
): Promise<FleetStatus> {
  const nodes = selected ? fleet.filter(({ name }) => selected.has(name)) : fleet;
  const snapshot = await readClusterSnapshot(reader, { informers });
  const { inventory, lock, jobs } = snapshot;
  const nodeStatuses = nodes.map((node) => nodeStatusOf(node, snapshot)).sort((a, b) => (a.name < b.name ? -1 : 1));
  const pooled = nodeStatuses.filter(({ role, conversion }) => role === 'edge' || (conversion !== null && inventory));
  const pools = groupBy(pooled, ({ pool }) => pool ?? '').map(([name, members]) => tallyPool(name, members));
  const inUse = new Set(nodeStatuses.map(({ pool }) => pool));
  const hubs = groupBy(
    nodeStatuses.flatMap(({ hubImage }) => hubImage ?? []),
    String,
  ).map(([image, same]) => ({ image, nodes: same.length }));
  const withRole = (wanted: string): number => nodeStatuses.filter(({ role }) => role === wanted).length;
  const running = [...jobs.values()].filter(({ state }) => state === 'running').length;
  const outages = outagesIn(fleet, snapshot);
  return {
    ...{ context, server, kubernetes: version.text },
    release: inventory?.settings.release ?? null,
    components: inventory ? await readWorkloads(reader, inventory) : [],
    nodeCounts: { total: nodes.length, cloud: withRole('cloud'), edge: withRole('edge') },
    features:
      inventory && releaseNamed(inventory.settings.release).servesSites ? featuresOf(inventory.settings, nodes) : null,
    pools: pools.sort((a, b) => ((a.name ?? '') < (b.name ?? '') ? -1 : 1)),
    emptyPools: selected ? [] : poolsListedIn(inventory).filter((pool) => !inUse.has(pool)),
    hubs: hubs.sort((a, b) => b.nodes - a.nodes),
    ...decisionsIn(snapshot, nodeStatuses, selected !== undefined),
    behind: inventory ? behindIn(inventory, nodes, nodeStatuses) : null,
    misplaced: nodeStatuses.filter(({ misplaced }) => misplaced),
    failures: nodeStatuses.filter(({ lastFailure }) => lastFailure),
    run: lock?.isLive ? { holder: lock.holder, jobs: running } : null,
    attention: ['failed', 'offline']
      .flatMap((wanted) => nodeStatuses.filter(({ state }) => state === wanted))
      .map((nodeStatus) => ({ ...nodeStatus, outage: outages.get(nodeStatus.name) })),
    outageTotals: outagesBySite(fleet, snapshot, { since: reader.serverNow() - DAY_MS, now: reader.serverNow() })
      .filter((site) => site.outages.length > 0 && site.nodes.some((name) => selected?.has(name) ?? true))
      .map((site) => ({ site: site.site, ...site.totals })),
    cordoned: nodeStatuses.filter(({ cordoned }) => cordoned),
    drills: drillsOf(nodes, reader.serverNow()),
  };
}

function tallyPool(name: string, members: readonly NodeStatus[]): PoolStatus {
  const count = (test: (member: NodeStatus) => unknown): number => members.filter(test).length;
  const inState = (wanted: FleetState): number => count(({ state }) => state === wanted);
  return {
    name: name || null,
    converted: inState('converted'),
    pending: inState('pending'),
    failed: inState('failed'),
    offline: inState('offline'),
    plain: inState('plain'),
    outdated: count(({ state, hubImage }) => state === 'pending' && hubImage !== null),
    held: count(({ hold }) => hold),
    pilot: count(({ pilot }) => pilot),
  };
}

function drillsOf(nodes: readonly NodeInfo[], now: number): FleetStatus['drills'] {
  const drills = nodes.flatMap((node) => {
    const drill = lastDrillOf(node, now);
    return drill ? [{ name: node.name, pool: node.labels[POOL_LABEL] ?? null, ...drill }] : [];
  });
  const place = ({ verdict, name }: FleetStatus['drills'][number]): string => `${verdict === 'passed' ? 1 : 0} ${name}`;
  return drills.sort((a, b) => (place(a) < place(b) ? -1 : 1));
}

function featuresOf(settings: SiteSettings, nodes: readonly NodeInfo[]): FleetStatus['features'] {
  const converted = nodesBehindHubs(nodes);
  const entries = FEATURES.map((key) => {
    return [key, { enabled: settings[key], nodes: converted.filter(({ record }) => hasFeature(record, key)).length }];
  });
  return Object.fromEntries(entries) as FleetStatus['features'];
}
