import { AUTONOMY_CHECKS } from '../../checks/autonomy/index.js';
import { rolloutsCheck } from '../../checks/cluster/rollouts.js';
import { hubAccess } from '../../checks/components/hub-access.js';
import { COMPONENT_CHECKS } from '../../checks/components/index.js';
import { upToDateCheck } from '../../checks/components/up-to-date.js';
import { readEdgePods } from '../../checks/edge-pods.js';
import { checkHosts, type HostInspection, HOSTS } from '../../checks/hosts/index.js';
import type { FleetCheckInput } from '../../checks/input.js';
import { adjustForHolds } from '../../checks/nodes/holds.js';
import { NODE_CHECKS } from '../../checks/nodes/index.js';
import { PLANNED_NODE_CHECKS } from '../../checks/nodes/planned.js';
import { protectionCheck } from '../../checks/nodes/protection.js';
import { horizonCheck, horizonsOf, type NodeHorizon } from '../../checks/offline/horizon.js';
import { OFFLINE_CHECKS } from '../../checks/offline/index.js';
import { type SiteVerdict, siteVerdicts } from '../../checks/offline/sites.js';
import { webhooksCheck } from '../../checks/preflight/admission.js';
import { checkSecurity } from '../../checks/security/index.js';
import { estimateTraffic, type SiteTraffic } from '../../checks/traffic.js';
import { describeChange } from '../../cli/summary.js';
import { nodesBehindHubs } from '../../cluster/nodes/conversion.js';
import type { CheckGroup } from '../../components/component.js';
import { COMPONENTS } from '../../components/index.js';
import { VERSION_CHANGE } from '../../conversion/defaults.js';
import type { ConvertOptions } from '../../conversion/options.js';
import { versionCheck } from '../../engine/access.js';
import { planOf } from '../../engine/change-cluster.js';
import { type Cluster, connected, type Context } from '../../engine/connect.js';
import { type FactSources, gatherFacts } from '../../engine/facts.js';
import { readInventory } from '../../engine/inventory.js';
import { type NodeStatus, nodeStatusOf } from '../../engine/nodes/node-status.js';
import { requireKnownNodes, selectionOf, whyHeld } from '../../engine/nodes/selection.js';
import { readClusterSnapshot } from '../../engine/nodes/snapshot.js';
import { isNarrowed } from '../../engine/options.js';
import { beforeAnyChange, Refusal, usageError } from '../../errors.js';
import {
  type Check,
  type CheckResult,
  commandForComponents,
  failedToCheck,
  findingForNodes,
  notChecked,
  type Preflight,
  resultOf,
  runChecks,
} from '../../findings/check.js';
import { unlessStatus } from '../../kube/api-error.js';
import { releaseNamed } from '../../releases/index.js';
import { PodCache } from '../../servant/pod-cache.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { conversion } from '../convert/index.js';

export interface CheckOptions extends ConvertOptions, Pick<FactSources, 'listedNodes'> {
  pre: boolean;
  onNodes: boolean;
  minOfflineMs?: number;
}

interface Examination {
  results: CheckResult[];
  /** The pool of each selected edge node, in a converted cluster. */
  pools?: ReadonlyMap<string, string>;
  /** The status of every node, selected or not. */
  fleet?: NodeStatus[];
  held?: ReadonlySet<string>;
  horizons?: NodeHorizon[];
  traffic?: SiteTraffic;
  /** The input for --on-nodes. Undefined if too little of the cluster could be read. */
  hosts?: Pick<HostInspection, 'nodes' | 'targets' | 'settings'>;
}

export interface CheckReport extends Pick<Examination, 'pools' | 'horizons' | 'traffic'> {
  context: string;
  phase: 'before' | 'after';
  checks: CheckResult[];
  sites?: SiteVerdict[];
}

/** Runs the checks. A cluster that yurtctl has not converted gets those of --pre. */
export function check(context: Context, options: CheckOptions): Promise<CheckReport> {
  return connected(context, async (client, cluster) => {
    context.emit({ type: 'step', message: 'Reading the cluster' });
    const isConverted = await beforeAnyChange(
      async () => !options.pre && (await unlessStatus(readInventory(cluster.reader), 403)),
    );
    const {
      results,
      hosts,
      pools,
      fleet = [],
      held,
      horizons,
      traffic,
    } = await beforeAnyChange(() => (isConverted ? after : before)(cluster, options));
    // Security is checked anyway, since another tool may have converted the cluster.
    if (!isConverted && !options.pre)
      results.push(...(await checkSecurity({ reader: cluster.reader, serverMinor: cluster.version.minor })));
    if (options.onNodes && hosts) {
      const { jobTimeoutMs: timeoutMs, concurrency } = options;
      const inspected = checkHosts(client, context, {
        ...hosts,
        serverMinor: cluster.version.minor,
        timeoutMs,
        concurrency,
      });
      // --on-nodes was explicitly requested, so lacking the rights to run it is a failure, not a skipped check.
      results.push(...(await inspected.catch((error: unknown) => [resultOf('Hosts', HOSTS, failedToCheck(error))])));
    }
    return {
      phase: isConverted ? 'after' : 'before',
      checks: held ? results.map((result) => adjustForHolds(result, held)) : results,
      sites: pools && siteVerdicts(results, pools.values(), fleet),
      ...{ context: cluster.context, pools, horizons, traffic },
    };
  });
}

/** Checks an unconverted cluster: plans a conversion, and records the preflight's findings instead of refusing. */
async function before(cluster: Cluster, options: CheckOptions): Promise<Examination> {
  const results: CheckResult[] = [];
  const recordFindings: Preflight = async (checks, input) => {
    results.push(...(await runChecks('Cluster', checks, input)));
    return [];
  };
  try {
    const { facts, planSummary, toConvert, inventory } = await PodCache.during((podCache) =>
      planOf(conversion(options, podCache, recordFindings), cluster),
    );
    results.push(...(await runChecks('Nodes', PLANNED_NODE_CHECKS, { results: planSummary.nodes, toConvert })));
    return { results, hosts: { nodes: facts.nodes, targets: toConvert, settings: inventory.settings } };
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const heading = { name: 'plan', title: 'a conversion can be planned', problem: 'no conversion can be planned' };
    return { results: [...results, resultOf('Cluster', heading, failedToCheck(error))] };
  }
}

function matchesFile(options: CheckOptions): Check<Cluster> {
  return {
    name: 'fleet-file',
    title: 'the cluster has the settings, pools, pilot and holds of the file',
    problem: 'the cluster differs from the file',
    async test(cluster) {
      const unchecked: Preflight = () => Promise.resolve([]);
      const { planSummary } = await PodCache.during((podCache) =>
        planOf(conversion({ ...options, overwrite: true, retry: true }, podCache, unchecked), cluster),
      );
      const changes = planSummary.changes.filter(({ setting }) => setting !== VERSION_CHANGE);
      const moving = planSummary.nodes.filter((node) => node.changes?.some(({ setting }) => setting === 'pool'));
      const remedy = 'Convert with the file, or correct it. `yurtctl get settings` prints what the cluster has.';
      return [
        ...changes.map((change) => ({
          severity: 'error' as const,
          message: `the file would change ${describeChange(change)}`,
          remedy,
        })),
        findingForNodes(moving, { severity: 'error', message: 'the file puts these nodes in another pool', remedy }),
      ];
    },
  };
}

async function after(cluster: Cluster, options: CheckOptions): Promise<Examination> {
  const { reader, version } = cluster;
  // A script that mistakes --node-pool for a selection must not pass because the whole fleet was checked instead.
  if (options.settings.nodePool !== undefined && !options.file?.flags.has(NODE_SETTINGS.nodePool.name))
    throw usageError(
      '--node-pool moves nodes into a pool, and selects none',
      'Select a pool with --in-pool. To check a move, add --pre.',
    );
  const [facts, snapshot] = await Promise.all([
    gatherFacts(reader, { ...options, settings: {} }),
    readClusterSnapshot(reader),
  ]);
  const { inventory } = snapshot;
  if (!inventory) throw new Refusal('Reverted', 'The cluster was reverted meanwhile', 'Run the same command again.');
  requireKnownNodes('--edge-nodes', options.edgeNodes, facts);
  const all = facts.nodes.items.map((node) => ({ ...node, nodeStatus: nodeStatusOf(node, snapshot) }));
  const nodes = all.filter(selectionOf(options.edgeNodes, facts));
  const selected = new Set(isNarrowed(options) ? nodes.map(({ name }) => name) : []);
  const repairCommand = (...flags: string[]): string => commandForComponents(all, ...flags);
  const pods = readEdgePods(reader, nodes, all.length);
  const unreadyPods = async (): Promise<ReadonlySet<string>> => (await pods).unready;
  const { settings } = inventory;
  const edgeNodes = nodesBehindHubs(nodes);
  const input = {
    ...{
      ...snapshot,
      reader,
      inventory,
      settings,
      serverMinor: version.minor,
      repairCommand,
      unchosen: inventory.unchosen ?? [],
    },
    ...{ nodes, allNodes: all, edgeNodes, poolOf: poolsOf(all), pods, unreadyPods },
  };
  const inspect = (group: CheckGroup, own: readonly Check<FleetCheckInput>[], about = nodes): Promise<CheckResult[]> =>
    runChecks(group, [...own, ...COMPONENTS.flatMap(({ checks }) => checks?.[group] ?? [])], {
      ...input,
      nodes: about,
    });
  const access = { reader, version, release: releaseNamed(settings.release), command: 'convert' } as const;
  const { servesSites } = access.release;
  const groups = await Promise.all([
    runChecks('Cluster', [versionCheck], access),
    inspect('Cluster', [webhooksCheck, rolloutsCheck]),
    runChecks('Cluster', options.file ? [matchesFile(options)] : [], cluster),
    inspect('Components', [...COMPONENT_CHECKS, upToDateCheck(cluster), hubAccess], all),
    runChecks('Nodes', [protectionCheck], { nodes: all, selected }),
    inspect('Nodes', NODE_CHECKS),
    inspect('Autonomy', AUTONOMY_CHECKS),
    inspect('Offline', [...OFFLINE_CHECKS, ...(servesSites ? [horizonCheck(options.minOfflineMs)] : [])]),
    checkSecurity({ reader, serverMinor: version.minor, converted: { ...input, nodes: all } }),
  ]);
  const targets = nodes.filter(
    ({ name, ready, nodeStatus: { role, state } }) =>
      ready && role !== 'cloud' && state !== 'plain' && !whyHeld(facts, name, options.edgeNodes),
  );
  const horizons = servesSites ? horizonsOf(edgeNodes, reader.serverNow()) : undefined;
  const held = new Set(all.filter(({ nodeStatus }) => nodeStatus.hold).map(({ name }) => name));
  return {
    results: groups.flat(),
    fleet: all.map(({ nodeStatus }) => nodeStatus),
    held,
    horizons,
    // A failed read is ignored here, since the check that first made it has reported it.
    traffic: servesSites ? await estimateTraffic(input).catch((error: unknown) => void notChecked(error)) : undefined,
    pools: poolsOf(nodes),
    hosts: { nodes: facts.nodes, targets, settings },
  };
}

function poolsOf(nodes: FleetCheckInput['nodes']): Map<string, string> {
  const edge = nodes.filter(({ nodeStatus }) => nodeStatus.role === 'edge');
  return new Map(edge.map(({ name, nodeStatus }) => [name, nodeStatus.pool ?? '']));
}
