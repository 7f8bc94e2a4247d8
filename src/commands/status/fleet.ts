import { repeat } from '../../async.js';
import { onHubs } from '../../cluster/nodes/conversion.js';
import { type LastDrill, lastDrillOf } from '../../cluster/nodes/drill-record.js';
import { DAY_MS } from '../../cluster/nodes/horizon.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { groupBy } from '../../collections.js';
import { type Cluster, type Context, reading } from '../../engine/connect.js';
import { poolsListedIn } from '../../engine/facts.js';
import { readSelectedNodes } from '../../engine/nodes/selection.js';
import { type FleetState, type Standing, standingOf } from '../../engine/nodes/standing.js';
import { readSurroundings } from '../../engine/nodes/surroundings.js';
import { readWorkloads, type Workload } from '../../engine/objects/workloads.js';
import type { Selection } from '../../engine/options.js';
import { outagesBySite, type SiteOutages } from '../../engine/outages/sites.js';
import { releaseNamed } from '../../releases/index.js';
import { POOL_LABEL } from '../../releases/keys.js';
import { Board } from '../../servant/board.js';
import { hasFeature } from '../../servant/features.js';
import { type Feature, FEATURES, type SiteSettings } from '../../settings/site.js';
import { type Behind, behindIn } from './behind.js';
import { type Decisions, decisionsIn } from './decisions.js';
import { type Outage, outagesIn } from './outages.js';

const REFRESH_MS = 2000;

/** A node has one state. The outdated are among the pending, and the held and the pilot's are of any state. */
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
  /** The commonest first. */
  hubs: { image: string; nodes: number }[];
  /** What a plain convert would bring up to date, offline and held nodes included. Null where that is nothing. */
  behind: Behind | null;
  misplaced: Standing[];
  cordoned: Standing[];
  /** Those that have a last failure, whatever their state. */
  failures: Standing[];
  run: { holder: string; jobs: number } | null;
  /** The failed first, then the offline. */
  attention: (Standing & { outage?: Outage })[];
  /** Of each site that has had an outage in the last day. */
  outageTotals: ({ site: string } & SiteOutages['totals'])[];
  /** Of each node that has had one. Those that passed come last. */
  drills: (LastDrill & { name: string; pool: string | null })[];
}

export function status(context: Context, selection: Selection): Promise<FleetStatus> {
  return reading(context, async (cluster) => {
    const { nodes, selected } = await readSelectedNodes(cluster.reader, selection);
    return summarise(cluster, nodes.items, selected);
  });
}

/** Shows the status until the signal fires. Nodes and Jobs come from watches, so a refresh costs the same for any fleet. */
export function watchStatus(
  context: Context,
  selection: Selection,
  show: (status: FleetStatus) => void,
): Promise<void> {
  return reading(context, async (cluster) => {
    const { nodes, selected } = await readSelectedNodes(cluster.reader, selection);
    const board = new Board(cluster.reader);
    try {
      await board.start(nodes);
      await repeat(REFRESH_MS, context.signal, async () => {
        show(await summarise(cluster, board.nodes.values(), selected, board));
      });
    } finally {
      board.stop();
    }
  });
}

export async function summarise(
  { reader, context, server, version }: Cluster,
  fleet: readonly NodeInfo[],
  selected: ReadonlySet<string> | undefined,
  board?: Board,
): Promise<FleetStatus> {
  const nodes = selected ? fleet.filter(({ name }) => selected.has(name)) : fleet;
  const around = await readSurroundings(reader, { board });
  const { inventory, lock, jobs } = around;
  const standings = nodes.map((node) => standingOf(node, around)).sort((a, b) => (a.name < b.name ? -1 : 1));
  const pooled = standings.filter(({ role, conversion }) => role === 'edge' || (conversion !== null && inventory));
  const pools = groupBy(pooled, ({ pool }) => pool ?? '').map(([name, members]) => tallyPool(name, members));
  const inUse = new Set(standings.map(({ pool }) => pool));
  const hubs = groupBy(
    standings.flatMap(({ hubImage }) => hubImage ?? []),
    String,
  ).map(([image, same]) => ({ image, nodes: same.length }));
  const withRole = (wanted: string): number => standings.filter(({ role }) => role === wanted).length;
  const running = [...jobs.values()].filter(({ state }) => state === 'running').length;
  const outages = outagesIn(fleet, around);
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
    ...decisionsIn(around, standings, selected !== undefined),
    behind: inventory ? behindIn(inventory, nodes, standings) : null,
    misplaced: standings.filter(({ misplaced }) => misplaced),
    failures: standings.filter(({ lastFailure }) => lastFailure),
    run: lock?.isLive ? { holder: lock.holder, jobs: running } : null,
    attention: ['failed', 'offline']
      .flatMap((wanted) => standings.filter(({ state }) => state === wanted))
      .map((standing) => ({ ...standing, outage: outages.get(standing.name) })),
    outageTotals: outagesBySite(fleet, around, { since: reader.serverNow() - DAY_MS, now: reader.serverNow() })
      .filter((site) => site.outages.length > 0 && site.nodes.some((name) => selected?.has(name) ?? true))
      .map((site) => ({ site: site.site, ...site.totals })),
    cordoned: standings.filter(({ cordoned }) => cordoned),
    drills: drillsOf(nodes, reader.serverNow()),
  };
}

function tallyPool(name: string, members: readonly Standing[]): PoolStatus {
  const count = (test: (member: Standing) => unknown): number => members.filter(test).length;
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
  const converted = onHubs(nodes);
  const entries = FEATURES.map((key) => {
    return [key, { enabled: settings[key], nodes: converted.filter(({ record }) => hasFeature(record, key)).length }];
  });
  return Object.fromEntries(entries) as FleetStatus['features'];
}
