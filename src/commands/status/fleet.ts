import { repeat } from '../../async.js';
import { onHubs } from '../../cluster/nodes/conversion.js';
import { type LastDrill, lastDrillOf } from '../../cluster/nodes/drill-record.js';
import { type NodeInfo, NODES_PATH, slimNode } from '../../cluster/nodes/nodes.js';
import { groupBy } from '../../collections.js';
import { type Cluster, type Context, reading } from '../../engine/connect.js';
import { type FleetState, type Standing, standingOf } from '../../engine/nodes/standing.js';
import { readSurroundings } from '../../engine/nodes/surroundings.js';
import { readWorkloads, type Workload } from '../../engine/objects/workloads.js';
import { releaseNamed } from '../../releases/index.js';
import { Board } from '../../servant/board.js';
import { hasFeature } from '../../servant/features.js';
import { type Feature, FEATURES, type SiteSettings } from '../../settings/site.js';

const REFRESH_MS = 2000;

export type PoolStatus = { name: string | null } & Record<Exclude<FleetState, 'plain'>, number>;

/** `-o json` prints this as it is. */
export interface FleetStatus {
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
  run: { holder: string; jobs: number } | null;
  /** The failed first, then the offline. */
  attention: Standing[];
  /** Of each node that has had one. Those that passed come last. */
  drills: (LastDrill & { name: string })[];
}

export function status(context: Context): Promise<FleetStatus> {
  return reading(context, async (cluster) =>
    summarise(cluster, (await cluster.reader.list(NODES_PATH, {}, slimNode)).items),
  );
}

/** Shows the status until the signal fires. Nodes and Jobs come from watches, so a refresh costs the same for any fleet. */
export function watchStatus(context: Context, show: (status: FleetStatus) => void): Promise<void> {
  return reading(context, async (cluster) => {
    const board = new Board(cluster.reader);
    try {
      await board.start(await cluster.reader.list(NODES_PATH, {}, slimNode));
      await repeat(REFRESH_MS, context.signal, async () => {
        show(await summarise(cluster, board.nodes.values(), board));
      });
    } finally {
      board.stop();
    }
  });
}

async function summarise(
  { reader, context, server, version }: Cluster,
  nodes: readonly NodeInfo[],
  board?: Board,
): Promise<FleetStatus> {
  const around = await readSurroundings(reader, { board });
  const { inventory, lock, jobs } = around;
  const standings = nodes.map((node) => standingOf(node, around)).sort((a, b) => (a.name < b.name ? -1 : 1));
  const pooled = standings
    .filter(({ role }) => role === 'edge' || (role === null && inventory))
    .filter(({ state }) => state !== 'plain');
  const pools = groupBy(pooled, ({ pool }) => pool ?? '').map(([name, members]): PoolStatus => {
    const count = (wanted: FleetState): number => members.filter(({ state }) => state === wanted).length;
    return {
      name: name || null,
      converted: count('converted'),
      pending: count('pending'),
      failed: count('failed'),
      offline: count('offline'),
    };
  });
  const withRole = (wanted: string): number => standings.filter(({ role }) => role === wanted).length;
  const running = [...jobs.values()].filter(({ state }) => state === 'running').length;
  return {
    ...{ context, server, kubernetes: version.text },
    release: inventory?.settings.release ?? null,
    components: inventory ? await readWorkloads(reader, inventory) : [],
    nodeCounts: { total: nodes.length, cloud: withRole('cloud'), edge: withRole('edge') },
    features:
      inventory && releaseNamed(inventory.settings.release).servesSites ? featuresOf(inventory.settings, nodes) : null,
    pools: pools.sort((a, b) => ((a.name ?? '') < (b.name ?? '') ? -1 : 1)),
    run: lock?.isLive ? { holder: lock.holder, jobs: running } : null,
    attention: ['failed', 'offline'].flatMap((wanted) => standings.filter(({ state }) => state === wanted)),
    drills: drillsOf(nodes, reader.serverNow()),
  };
}

function drillsOf(nodes: readonly NodeInfo[], now: number): FleetStatus['drills'] {
  const drills = nodes.flatMap((node) => {
    const drill = lastDrillOf(node, now);
    return drill ? [{ name: node.name, ...drill }] : [];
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
