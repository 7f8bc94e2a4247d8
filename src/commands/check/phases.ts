import {
  type Check,
  type CheckResult,
  examine,
  failedToCheck,
  notChecked,
  onComponents,
  onNodes,
  type Preflight,
  resultOf,
} from '../../checks/check.js';
import { describeChange } from '../../cli/summary.js';
import { onHubs } from '../../cluster/nodes/conversion.js';
import type { CheckGroup } from '../../components/component.js';
import { COMPONENTS } from '../../components/index.js';
import { versionCheck } from '../../engine/access.js';
import { planOf } from '../../engine/change-cluster.js';
import { type Cluster, connected, type Context } from '../../engine/connect.js';
import { type FactSources, gatherFacts } from '../../engine/facts.js';
import { readInventory } from '../../engine/inventory.js';
import { requireKnownNodes, selectionOf, whyHeld } from '../../engine/nodes/selection.js';
import { type Standing, standingOf } from '../../engine/nodes/standing.js';
import { readSurroundings } from '../../engine/nodes/surroundings.js';
import { isNarrowed } from '../../engine/options.js';
import { beforeAnyChange, Refusal, usageError } from '../../errors.js';
import { unlessStatus } from '../../kube/api-error.js';
import { predatesAgent } from '../../migrations.js';
import { releaseNamed } from '../../releases/index.js';
import { Tenants } from '../../servant/tenants.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { webhooksCheck } from '../convert/checks/admission.js';
import { VERSION_CHANGE } from '../convert/defaults.js';
import { conversion } from '../convert/index.js';
import type { ConvertOptions } from '../convert/options.js';
import { AUTONOMY_CHECKS, readEdgePods } from './autonomy.js';
import { COMPONENT_CHECKS, type ConvertedInput } from './components.js';
import { FLEET_CHECKS } from './fleet.js';
import { mindingHolds } from './holds.js';
import { checkHosts, HOSTS, type HostSurvey } from './hosts.js';
import { horizonCheck, horizonsOf, type NodeHorizon } from './offline/horizon.js';
import { OFFLINE_CHECKS } from './offline/index.js';
import { type SiteVerdict, siteVerdicts } from './offline/sites.js';
import { PLANNED_NODE_CHECKS } from './planned-nodes.js';
import { protectionCheck } from './protection.js';
import { deniedAmong } from './rbac/examine.js';
import { explainDenials } from './rbac/links.js';
import { readPolicy } from './rbac/policy.js';
import { hubSuspect } from './rbac/suspects.js';
import { rolloutsCheck } from './rollouts.js';
import { checkSecurity } from './security/index.js';
import { estimateTraffic, type SiteTraffic } from './traffic.js';
import { upToDateCheck } from './up-to-date.js';

export interface CheckOptions extends ConvertOptions, Pick<FactSources, 'listedNodes'> {
  pre: boolean;
  onNodes: boolean;
  minOfflineMs?: number;
}

interface Examination {
  results: CheckResult[];
  /** By selected edge node, in a converted cluster. */
  pools?: ReadonlyMap<string, string>;
  /** Of every node, selected or not. */
  fleet?: Standing[];
  held?: ReadonlySet<string>;
  horizons?: NodeHorizon[];
  traffic?: SiteTraffic;
  /** Absent where too little could be read. */
  hosts?: Pick<HostSurvey, 'nodes' | 'targets' | 'settings'>;
}

export interface CheckReport extends Pick<Examination, 'pools' | 'horizons' | 'traffic'> {
  context: string;
  phase: 'before' | 'after';
  checks: CheckResult[];
  sites?: SiteVerdict[];
}

/** A cluster that yurtctl has not converted gets the checks of --pre. */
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
    // Another tool may have converted it.
    if (!isConverted && !options.pre)
      results.push(...(await checkSecurity({ reader: cluster.reader, serverMinor: cluster.version.minor })));
    if (options.onNodes && hosts) {
      const { jobTimeoutMs: timeoutMs, concurrency } = options;
      const surveyed = checkHosts(client, context, {
        ...hosts,
        serverMinor: cluster.version.minor,
        timeoutMs,
        concurrency,
      });
      // It was asked for by name, so a caller who may not run it has failed.
      results.push(...(await surveyed.catch((error: unknown) => [resultOf('Hosts', HOSTS, failedToCheck(error))])));
    }
    return {
      phase: isConverted ? 'after' : 'before',
      checks: held ? results.map((result) => mindingHolds(result, held)) : results,
      sites: pools && siteVerdicts(results, pools.values(), fleet),
      ...{ context: cluster.context, pools, horizons, traffic },
    };
  });
}

/** Plans a conversion, with a preflight that takes note where convert's would refuse. */
async function before(cluster: Cluster, options: CheckOptions): Promise<Examination> {
  const results: CheckResult[] = [];
  const takeNote: Preflight = async (checks, input) => {
    results.push(...(await examine('Cluster', checks, input)));
    return [];
  };
  try {
    const { facts, forecast, toConvert, inventory } = await Tenants.during((tenants) =>
      planOf(conversion(options, tenants, takeNote), cluster),
    );
    results.push(...(await examine('Nodes', PLANNED_NODE_CHECKS, { results: forecast.nodes, toConvert })));
    return { results, hosts: { nodes: facts.nodes, targets: toConvert, settings: inventory.settings } };
  } catch (error) {
    if (error instanceof Refusal) throw error;
    const heading = { name: 'plan', title: 'a conversion can be planned', problem: 'no conversion can be planned' };
    return { results: [...results, resultOf('Cluster', heading, failedToCheck(error))] };
  }
}

const hubAccess: Check<ConvertedInput> = {
  name: 'hub-access',
  title: 'a hub may read what it needs, as its node',
  problem: 'a hub may not read all that it needs',
  async test({ reader, inventory, nodes }) {
    const node = nodes.find(({ standing }) => standing.role === 'edge');
    if (!node) return undefined;
    const { identity, needs } = hubSuspect(inventory, node.name);
    // Only a site agent reads Namespaces and single slices, and the convert that brings the first one grants those rights.
    const hasAgent = onHubs(nodes).some(({ record }) => record.features && !predatesAgent(record));
    const due = needs.filter(
      ({ verb, resource }) =>
        hasAgent || !(resource === 'namespaces' || (resource === 'endpointslices' && verb === 'get')),
    );
    const denied = await deniedAmong(reader, identity, due);
    if (denied.length === 0) return undefined;
    const findings = explainDenials(await readPolicy(reader), identity, denied, []);
    return findings.map((finding) => ({ ...finding, message: `as ${identity.user}, ${finding.message}` }));
  },
};

function matchesFile(options: CheckOptions): Check<Cluster> {
  return {
    name: 'fleet-file',
    title: 'the cluster has the settings, pools, pilot and holds of the file',
    problem: 'the cluster differs from the file',
    async test(cluster) {
      const unchecked: Preflight = () => Promise.resolve([]);
      const { forecast } = await Tenants.during((tenants) =>
        planOf(conversion({ ...options, overwrite: true, retry: true }, tenants, unchecked), cluster),
      );
      const changes = forecast.changes.filter(({ setting }) => setting !== VERSION_CHANGE);
      const moving = forecast.nodes.filter((node) => node.changes?.some(({ setting }) => setting === 'pool'));
      const remedy = 'Convert with the file, or correct it. `yurtctl get settings` prints what the cluster has.';
      return [
        ...changes.map((change) => ({
          severity: 'error' as const,
          message: `the file would change ${describeChange(change)}`,
          remedy,
        })),
        onNodes(moving, { severity: 'error', message: 'the file has another pool for', remedy }),
      ];
    },
  };
}

async function after(cluster: Cluster, options: CheckOptions): Promise<Examination> {
  const { reader, version } = cluster;
  // A script that means to check one site must not pass on the strength of the whole fleet.
  if (options.settings.nodePool !== undefined && !options.file?.flags.has(NODE_SETTINGS.nodePool.name))
    throw usageError(
      '--node-pool moves nodes into a pool, and selects none',
      'Select a pool with --in-pool. To check a move, add --pre.',
    );
  const [facts, around] = await Promise.all([
    gatherFacts(reader, { ...options, settings: {} }),
    readSurroundings(reader),
  ]);
  const { inventory } = around;
  if (!inventory) throw new Refusal('Reverted', 'The cluster was reverted meanwhile', 'Run the same command again.');
  requireKnownNodes('--edge-nodes', options.edgeNodes, facts);
  const all = facts.nodes.items.map((node) => ({ ...node, standing: standingOf(node, around) }));
  const nodes = all.filter(selectionOf(options.edgeNodes, facts));
  const selected = new Set(isNarrowed(options) ? nodes.map(({ name }) => name) : []);
  const mend = (...flags: string[]): string => onComponents(all, ...flags);
  const pods = readEdgePods(reader, nodes, all.length);
  const unreadyPods = async (): Promise<ReadonlySet<string>> => (await pods).unready;
  const { settings } = inventory;
  const edgeNodes = onHubs(nodes);
  const input = {
    ...{ ...around, reader, inventory, settings, serverMinor: version.minor, mend, unchosen: inventory.unchosen ?? [] },
    ...{ nodes, allNodes: all, edgeNodes, poolOf: poolsOf(all), pods, unreadyPods },
  };
  const inspect = (group: CheckGroup, own: readonly Check<ConvertedInput>[], about = nodes): Promise<CheckResult[]> =>
    examine(group, [...own, ...COMPONENTS.flatMap(({ checks }) => checks?.[group] ?? [])], { ...input, nodes: about });
  const access = { reader, version, release: releaseNamed(settings.release), command: 'convert' } as const;
  const { servesSites } = access.release;
  const groups = await Promise.all([
    examine('Cluster', [versionCheck], access),
    inspect('Cluster', [webhooksCheck, rolloutsCheck]),
    examine('Cluster', options.file ? [matchesFile(options)] : [], cluster),
    inspect('Components', [...COMPONENT_CHECKS, upToDateCheck(cluster), hubAccess], all),
    examine('Nodes', [protectionCheck], { nodes: all, selected }),
    inspect('Nodes', FLEET_CHECKS),
    inspect('Autonomy', AUTONOMY_CHECKS),
    inspect('Offline', [...OFFLINE_CHECKS, ...(servesSites ? [horizonCheck(options.minOfflineMs)] : [])]),
    checkSecurity({ reader, serverMinor: version.minor, converted: { ...input, nodes: all } }),
  ]);
  const targets = nodes.filter(
    ({ name, ready, standing: { role, state } }) =>
      ready && role !== 'cloud' && state !== 'plain' && !whyHeld(facts, name, options.edgeNodes),
  );
  const horizons = servesSites ? horizonsOf(edgeNodes, reader.serverNow()) : undefined;
  const held = new Set(all.filter(({ standing }) => standing.hold).map(({ name }) => name));
  return {
    results: groups.flat(),
    fleet: all.map(({ standing }) => standing),
    held,
    horizons,
    // A read that fails has been reported by the check that made it first.
    traffic: servesSites ? await estimateTraffic(input).catch((error: unknown) => void notChecked(error)) : undefined,
    pools: poolsOf(nodes),
    hosts: { nodes: facts.nodes, targets, settings },
  };
}

function poolsOf(nodes: ConvertedInput['nodes']): Map<string, string> {
  const edge = nodes.filter(({ standing }) => standing.role === 'edge');
  return new Map(edge.map(({ name, standing }) => [name, standing.pool ?? '']));
}
