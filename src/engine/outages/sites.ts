import { nodesBehindHubs } from '../../cluster/nodes/conversion.js';
import type { Hold } from '../../cluster/nodes/holds.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { type OutageRecord, outageRecordOf, type OutageSpan } from '../../cluster/nodes/outage-record.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { groupBy } from '../../collections.js';
import type { Settings } from '../../settings/core.js';
import { isoSeconds } from '../../text.js';
import type { Facts } from '../facts.js';
import { placeOf } from '../nodes/sites.js';
import { intersection, type Interval, secondsIn, union } from './intervals.js';

// The nodes of a site notice the same event up to this many seconds apart.
const SAME_EVENT = 20;

/** One outage of a site. `-o json` prints this as it is. */
export interface SiteOutage {
  from: string;
  /** Null while the outage lasts. */
  to: string | null;
  seconds: number;
  /** How long no node of the site had the uplink. */
  offlineSeconds: number;
  /** How long no node of the site was running. */
  powerlessSeconds: number;
  /** Whether the site's Services stayed up. Null if no node has reported that yet, or none can. */
  keptServing: boolean | null;
  /** The nodes that were off, or that the others could not reach. */
  boxes: { node: string; from: string; to: string | null; hasBooted: boolean }[];
  /** The Services that had no ready endpoint at the site, longest outage first. */
  services: { name: string; from: string; to: string | null; seconds: number }[];
}

export interface SiteOutages {
  /** The site's pool, or a node's name if its nodes are in the default pool. */
  site: string;
  nodes: string[];
  /** When the complete history begins, if a node has dropped older outages of the period to save room. */
  completeSince: string | null;
  /** Totals within the period. For each outage, `downSeconds` counts the Service that was down the longest. */
  totals: Record<'outages' | 'offlineSeconds' | 'downSeconds', number>;
  outages: SiteOutage[];
}

interface SiteNode {
  node: NodeInfo & { record: EdgeRecord };
  record?: OutageRecord;
}

/** The pool that is the node's site. Returns undefined for the default pool, whose nodes may be anywhere. */
export function sitePoolOf(node: NodeInfo, settings: Settings, holds: readonly Hold[]): string | undefined {
  const { role, pool } = placeOf(node, settings, holds);
  return role === 'cloud' || pool === '' || (pool === settings.nodePool && !settings.poolFromLabel) ? undefined : pool;
}

/** Merges the outages that each site's nodes report with what the cloud sees now. `period` is in milliseconds. */
export function outagesBySite(
  fleet: readonly NodeInfo[],
  { inventory, holds }: Pick<Facts, 'inventory' | 'holds'>,
  period: { since: number; now: number },
): SiteOutages[] {
  if (!inventory) return [];
  const [since, now] = [Math.floor(period.since / 1000), Math.floor(period.now / 1000)];
  const boxes = new Map(
    nodesBehindHubs(fleet).map((node): [string, SiteNode] => [node.name, { node, record: outageRecordOf(node) }]),
  );
  // Peers form a site only if each names the other, so a node cannot corrupt another site's history.
  const siteOf = ({ node, record }: SiteNode): string =>
    sitePoolOf(node, inventory.settings, holds) ??
    [
      node.name,
      ...(record?.peers ?? []).filter((peer) => boxes.get(peer)?.record?.peers.includes(node.name)),
    ].sort()[0] ??
    '';
  return groupBy([...boxes.values()], siteOf).map(([site, members]) => {
    const completeSince = Math.min(Math.max(...members.map(({ record }) => record?.completeSince ?? 0)), now);
    return {
      site,
      nodes: members.map(({ node }) => node.name),
      completeSince: completeSince > since ? timeText(completeSince) : null,
      ...outagesOf(members, since, now),
    };
  });
}

const timeText = (seconds: number): string => isoSeconds(seconds * 1000);

function outagesOf(members: readonly SiteNode[], since: number, now: number): Pick<SiteOutages, 'outages' | 'totals'> {
  const intervalOf = ({ from, to = now }: OutageSpan): Interval => [
    Math.min(from, now),
    Math.min(Math.max(from, to), now),
  ];
  const spans = members.flatMap(({ node, record }) =>
    (record?.spans ?? []).map((span) => ({ ...span, by: node.name })),
  );
  const ofKind = (kind: OutageSpan['kind']): typeof spans => spans.filter((span) => span.kind === kind);
  const silenceOf = ({ isSilent, offlineSince }: NodeInfo): Interval[] =>
    isSilent && offlineSince ? [[Math.min(Date.parse(offlineSince) / 1000, now), now]] : [];
  const losses = new Map(groupBy([...ofKind('host'), ...ofKind('peer')], ({ name, by }) => name ?? by));
  const lossOf = (name: string): Interval[] => (losses.get(name) ?? []).map(intervalOf);
  const cutsOf = ({ record }: SiteNode): Interval[] =>
    (record?.spans ?? []).filter(({ kind }) => kind === 'uplink').map(intervalOf);

  const powerless = intersection(...members.map(({ node }) => lossOf(node.name)));
  // Partitioned nodes each take the other for dead, so a power loss also needs a host's own report of being off.
  const off = intersection(powerless, ofKind('host').map(intervalOf));
  const cuts = members.map((box) => [...cutsOf(box), ...silenceOf(box.node)]);
  // A node had the uplink unless it reports otherwise, or has no record of that time.
  const absences = members.map(({ node, record }, index): Interval[] => [
    ...(cuts[index] ?? []),
    ...(record?.spans ?? []).filter(({ kind }) => kind === 'host').map(intervalOf),
    ...(node.isSilent ? lossOf(node.name).filter(([, to]) => to >= now) : []),
    [0, Math.max(node.record.since, record?.completeSince ?? 0)],
  ]);
  const offline = intersection(cuts.flat(), ...absences);
  const events = union([...cuts.flat(), ...[...losses.keys()].flatMap(lossOf)], SAME_EVENT);
  const isOfflineNow = members.every(({ node }) => node.isSilent);
  const endText = (to: number): string | null => (to >= now ? null : timeText(to));

  const inPeriod = (intervals: readonly Interval[]): number => secondsIn(intersection(intervals, [[since, now]]));
  let downSeconds = 0;

  const outages = events.flatMap(([from, to], index): SiteOutage[] => {
    if (to < since) return [];
    // A pod may be back only some time after its node.
    const reach: Interval = [from - SAME_EVENT, (events[index + 1]?.[0] ?? Infinity) - SAME_EVENT];
    const isPart = ([start, end]: Interval): boolean => start <= to + SAME_EVENT && end >= from;
    const ownOff = intersection(off, [[from, to]]);
    const downInPeriod = [inPeriod(ownOff)];
    const services = groupBy(
      ofKind('service').filter((span) => isPart(intervalOf(span))),
      ({ name = '' }) => name,
    ).flatMap(([name, same]) => {
      const down = intersection([...same.map(intervalOf), ...ownOff], [reach]);
      const pauses = Math.max(
        ...groupBy(same, ({ by }) => by).map(([, own]) => own.reduce((sum, span) => sum + (span.pauses ?? 0), 0)),
      );
      downInPeriod.push(Math.min(inPeriod(down), secondsIn(down) - pauses));
      const [first, last] = [down[0], down.at(-1)];
      return first && last
        ? { name, from: timeText(first[0]), to: endText(last[1]), seconds: Math.max(secondsIn(down) - pauses, 0) }
        : [];
    });
    downSeconds += Math.max(...downInPeriod);
    const offlineSeconds = secondsIn(intersection(offline, [[from, to]]));
    const cutAlone = new Map(
      members.map(({ node }, place) => [node.name, offlineSeconds === 0 ? (cuts[place] ?? []) : []]),
    );
    const boxes = [...new Set([...losses.keys(), ...cutAlone.keys()])].flatMap((node) => {
      const boots = (losses.get(node) ?? []).filter(({ kind }) => kind === 'host').map(intervalOf);
      return union([...lossOf(node), ...(cutAlone.get(node) ?? [])], SAME_EVENT)
        .filter(isPart)
        .map(([start, end]) => ({
          ...{ node, from: timeText(start), to: endText(end) },
          hasBooted: intersection(boots, [[start, end]]).length > 0,
        }));
    });
    const isReported =
      !(isOfflineNow && to >= now) &&
      members.some(({ record }) => record?.seesServices && record.spans.some((span) => isPart(intervalOf(span))));
    const hasFailed = services.length > 0 || ownOff.length > 0;
    return [
      {
        ...{ from: timeText(from), to: endText(to), seconds: to - from },
        offlineSeconds,
        powerlessSeconds: secondsIn(ownOff),
        keptServing: hasFailed ? false : isReported || null,
        boxes,
        services: services.sort((a, b) => b.seconds - a.seconds),
      },
    ];
  });
  return { totals: { outages: outages.length, offlineSeconds: inPeriod(offline), downSeconds }, outages };
}

/** The longest time in an outage for which a Service, or the whole site, was down. */
export const downSecondsOf = ({ services, powerlessSeconds }: SiteOutage): number =>
  Math.max(services[0]?.seconds ?? 0, powerlessSeconds);
