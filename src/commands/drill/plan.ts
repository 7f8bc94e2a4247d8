import { drillOf, type DrillRecord, endOfCut, reportOn } from '../../cluster/nodes/drill-record.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { groupBy } from '../../collections.js';
import { formatDuration } from '../../duration.js';
import type { Plan } from '../../engine/change-cluster.js';
import type { Cluster } from '../../engine/connect.js';
import { type Facts, gatherFacts } from '../../engine/facts.js';
import { skipped } from '../../engine/nodes/node-rollout.js';
import { apartFromHeld, type HubNode, requireOnHubs, requireSiteInventory } from '../../engine/nodes/on-hubs.js';
import { selectedIn, warnOfHolds } from '../../engine/nodes/selection.js';
import { HELD } from '../../engine/nodes/skip-reasons.js';
import { Refusal } from '../../errors.js';
import { POOL_LABEL } from '../../releases/keys.js';
import type { NodeResult, Problem } from '../../results.js';
import type { Settings } from '../../settings/core.js';
import { count, shortList } from '../../text.js';
import { digestOf, type DrillOptions } from './options.js';
import { patienceOfPodsOn, type PodPatience } from './pods.js';
import { type Site, sitesOf } from './site.js';
import { resultOf } from './verdict.js';

// Pods must tolerate this much beyond the cut, to cover a reboot, the last trials and reconnecting.
const EVICTION_MARGIN_SECONDS = 900;
// The node controller marks a node NotReady after 40 or 50 s, and checks every 5 s.
const UNNOTICED_BELOW_MS = 60_000;

// How long after its cut a drill can still be collected. An older result must not pass for today's.
const COLLECTED_FOR_MS = 86_400_000;

const OFFLINE: Problem = {
  reason: 'NotReady',
  message: 'the node is not Ready',
  hint: 'Drill it when it is back.',
};

export const UNDER_WAY: Problem = {
  reason: 'DrillUnderWay',
  message: 'its drill goes on, and ends by itself',
  hint: 'Run the command that began it again to collect the result.',
};

export interface DrillObservation {
  now: number;
  facts: Facts;
  settings: Settings;
  chosen: HubNode[];
  held: NodeResult[];
  pods: ReadonlyMap<string, PodPatience[]>;
}

export interface DrillPlan extends Plan, Pick<DrillObservation, 'facts' | 'settings'> {
  sites: Site[];
  /** The drills that an interrupted run began, by node. They are only collected, not started again. */
  underWay: ReadonlyMap<string, DrillRecord>;
  /** The interrupted run's drill ID. It is reused, so that a further rerun sees what both runs have done. */
  id?: string;
}

export async function observeForDrill({ reader }: Cluster, options: DrillOptions): Promise<DrillObservation> {
  const facts = await gatherFacts(reader, options);
  // With --in-pool, a worker that only a future convert would put into the pool is not part of the site yet.
  const isOfSite = ({ labels }: NodeInfo): boolean => !options.inPools || !!options.edgeNodes || POOL_LABEL in labels;
  const selected = selectedIn(facts, options).filter(isOfSite);
  const controlPlane = selected.filter((node) => node.controlPlane).map(({ name }) => name);
  if (controlPlane.length > 0)
    throw new Refusal(
      'ControlPlane',
      `A drill cuts off no control-plane node: ${shortList(controlPlane)}`,
      'Leave it out.',
    );
  const { settings } = requireSiteInventory('drill', facts);
  const { free, held } = apartFromHeld(facts, selected, options.edgeNodes);
  // A drill that would test no node must not pass.
  if (free.length === 0 && held[0]) throw new Refusal(HELD, 'Every selected node is held', held[0].hint ?? '');
  const chosen = requireOnHubs(free);
  const names = chosen.map(({ name }) => name);
  const pods = await patienceOfPodsOn(reader, names, facts.nodes.items.length);
  return {
    now: reader.serverNow(),
    facts,
    settings,
    chosen,
    held,
    pods: new Map(groupBy(pods, ({ node }) => node)),
  };
}

export function planDrill(observed: DrillObservation, options: DrillOptions): DrillPlan {
  const { now, facts, settings, chosen, held, pods } = observed;
  const records = new Map(chosen.map((node) => [node.name, drillOf(node)]));
  const isOurs = (record?: DrillRecord): record is DrillRecord =>
    record?.asked === digestOf(options) && now < endOfCut(record) + COLLECTED_FOR_MS;
  const resumed = [...records.values()].filter(isOurs).filter(({ outcome }) => !outcome);
  const ids = new Set(resumed.map(({ id }) => id));
  const underWay = new Map<string, DrillRecord>();
  const toCut: HubNode[] = [];

  const planNode = (node: HubNode): NodeResult => {
    const { name, record: edge } = node;
    const record = records.get(name);
    const planned = (message: string): NodeResult => ({ name, role: 'edge', state: 'planned', message });
    if (isOurs(record) && ids.has(record.id)) {
      if (record.outcome) return resultOf(name, record, record.outcome);
      underWay.set(name, record);
      return planned(`collect the drill that an earlier run began at ${record.startedAt}`);
    }
    if (record && !record.outcome && !reportOn(node, record) && now < endOfCut(record)) return skipped(name, UNDER_WAY);
    if (!node.ready) return skipped(name, OFFLINE);
    toCut.push(node);
    return planned(describeCut(edge.pool, options));
  };
  const nodes = [...chosen.map(planNode), ...held];
  refuseEvictions(toCut, pods, options);

  const cutNames = toCut.map(({ name }) => name);
  const superseded = toCut.filter((node) => {
    const record = records.get(node.name);
    return record && !record.outcome && reportOn(node, record);
  });
  const busy = new Set([...cutNames, ...underWay.keys()]);
  const sites = sitesOf(
    chosen.filter(({ name }) => busy.has(name)),
    facts.nodes.items,
  );
  const online = sites.flatMap(({ members }) => members.filter(({ name, ready }) => ready && !records.has(name)));
  const warnings = [
    ...warnOfHolds(facts, cutNames),
    toCut.length > 0 &&
      options.durationMs < UNNOTICED_BELOW_MS &&
      'A cut of less than 1m may end before the control plane notices it.',
    superseded.length > 0 &&
      `The uncollected result of an old drill, or of one with other flags, is dropped: ${shortList(superseded.map(({ name }) => name))}.`,
    online.length > 0 &&
      `Part of a site stays online, and may hide what it needs of the cloud: ${shortList(online.map(({ name }) => name))}.`,
  ].filter((warning) => warning !== false);
  return {
    planSummary: { changes: [], nodes, objects: [], warnings, places: facts.places },
    hasWork: busy.size > 0,
    hazard:
      toCut.length > 0
        ? `${options.reboot ? 'Cut off and reboot' : 'Cut off'} ${count(toCut.length, 'node')} (${shortList(cutNames)})`
        : undefined,
    ...{ sites, facts, settings, underWay, id: resumed[0]?.id },
  };
}

function describeCut(
  pool: string,
  { durationMs, reboot, withholdDhcp, probes = [], siteRanges }: DrillOptions,
): string {
  const kept = [...(pool ? [`pool ${pool}`] : []), ...siteRanges, 'its LAN'].join(' and ');
  const more = [
    ...(reboot ? [withholdDhcp ? 'reboot with no gateway and no nameserver' : 'reboot'] : []),
    ...(probes.length > 0 ? [`probe ${probes.join(' ')}`] : []),
  ];
  return [`cut off from all but ${kept} for ${formatDuration(durationMs)}`, ...more].join(', and ');
}

export function evictedIn(pods: readonly PodPatience[], { durationMs }: DrillOptions): string[] {
  return pods
    .filter(({ secondsTolerated }) => secondsTolerated < durationMs / 1000 + EVICTION_MARGIN_SECONDS)
    .map(({ name }) => name);
}

export const EVICTION_HINT =
  'Give the node a longer autonomy with `yurtctl markautonomous`. If it has one, `yurtctl check` says why its pods lack it.';

function refuseEvictions(nodes: readonly HubNode[], pods: DrillObservation['pods'], options: DrillOptions): void {
  const doomed = nodes.flatMap(({ name }) =>
    evictedIn(pods.get(name) ?? [], options).map((pod) => `${pod} on ${name}`),
  );
  if (doomed.length > 0)
    throw new Refusal(
      'PodsWouldBeEvicted',
      `Kubernetes could evict ${shortList(doomed)} during the drill`,
      EVICTION_HINT,
    );
}
