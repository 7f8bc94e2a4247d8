import { MOST_PEERS } from '../agent/peers/message.js';
import type { Line, Screen } from '../cli/screen.js';
import { isIsolated } from '../cluster/nodes/isolation.js';
import { type NodeInfo, NODES_PATH } from '../cluster/nodes/nodes.js';
import { MONTH_MS, type ServiceInfo } from '../cluster/services.js';
import { ONLY_ITS_POOL } from '../cluster/topology.js';
import { groupBy } from '../collections.js';
import { hasFeature } from '../servant/features.js';
import { count } from '../text.js';
import type { FleetCheckInput } from './input.js';
import { annotating, nodesWithFlannel, servicesOf } from './offline/services.js';

// docs/figures.md has the measurements behind these three.
const OWN_BYTES_AN_HOUR = 1.9e6;
const PROTOBUF_SHARE_OF_JSON = 0.5;
const PACKET_OVERHEAD = 1.05;
const NODE_REPORTS_EVERY_MS = 300_000;
const NODES_SAMPLED = 20;
const NOTHING_TO_REPAIR = 'There is nothing to fix.';

export interface TrafficPart {
  name: 'own' | 'nodes' | 'endpoints';
  bytes: number;
  cause: string;
  remedy: string;
}

/** The uplink traffic of the selected site that uses most, over 30 days. `-o json` prints this as it is. */
export interface SiteTraffic {
  pool: string | null;
  nodes: number;
  bytes: number;
  /** The largest first. */
  parts: TrafficPart[];
}

type EdgeNode = FleetCheckInput['edgeNodes'][number];

interface Fleet {
  /** The number of Nodes that report their status, and so change. `seenByAll` counts those that every site sees. */
  reporting: number;
  seenByAll: number;
  nodeBytes: number;
  withFlannel: ReadonlySet<string>;
  poolSizes: ReadonlyMap<string, number>;
  /** EndpointSlice changes of every Service. `sharedSlices` has only those that a site cannot work out by itself. */
  allSlices: Changes;
  sharedSlices: Changes;
}

interface Changes {
  bytes: number;
  busiest?: string;
  /** The busiest Service that has pods at several sites, and does not say whether its calls may cross. */
  undeclared?: string;
}

/** Returns undefined if no selected edge node is converted. */
export async function estimateTraffic(input: FleetCheckInput): Promise<SiteTraffic | undefined> {
  if (input.edgeNodes.length === 0) return undefined;
  const fleet = await readFleet(input);
  const sites = groupBy(input.edgeNodes, ({ record }) => record.pool).map(([pool, nodes]) => {
    const parts = [ownPart(nodes), nodesPart(nodes, fleet), endpointsPart(nodes, fleet)]
      .map((part) => ({ ...part, bytes: Math.round(part.bytes) }))
      .sort((a, b) => b.bytes - a.bytes);
    return { pool: pool || null, nodes: nodes.length, bytes: sum(parts, ({ bytes }) => bytes), parts };
  });
  return sites.reduce((most, site) => (site.bytes > most.bytes ? site : most));
}

export function trafficLines(traffic: SiteTraffic | undefined, screen: Screen): Line[] {
  const [largest] = traffic?.parts ?? [];
  if (!traffic || !largest) return [];
  const { pool, nodes, bytes } = traffic;
  return [
    [['bold', 'Uplink']],
    ...screen.wrap(
      '  ',
      `The pool that costs most is ${pool ?? '<none>'}, with ${count(nodes, 'node')}: at least ${gigabytes(bytes)} a month, without apps' own traffic, images and outages.`,
    ),
    ...screen.wrap('  ', `The largest part, ${gigabytes(largest.bytes)}, is ${largest.cause}. ${largest.remedy}`),
    '',
  ];
}

const gigabytes = (bytes: number): string =>
  `${(bytes / 1e9).toLocaleString('en', { maximumSignificantDigits: 2 })} GB`;
const sum = <T>(items: readonly T[], of: (item: T) => number): number => items.reduce((all, one) => all + of(one), 0);

async function readFleet({ reader, pods, allNodes, poolOf }: FleetCheckInput): Promise<Fleet> {
  const [{ network }, { services }, sample] = await Promise.all([
    pods,
    servicesOf(reader),
    reader.get<{ items: unknown[] }>(`${NODES_PATH}?limit=${NODES_SAMPLED}`),
  ]);
  const reporting = allNodes.filter(({ isSilent }: NodeInfo) => !isSilent);
  const mayBeSiteOnly = ({ isUndeclared, hasSelector, hosts }: ServiceInfo): boolean =>
    isUndeclared && hasSelector && new Set([...hosts.keys()].flatMap((node) => poolOf.get(node) ?? [])).size > 1;
  const ranked = [...services].sort(([, a], [, b]) => b.monthlyBytes - a.monthlyBytes);
  const changesOf = (some: [string, ServiceInfo][]): Changes => ({
    bytes: sum(some, ([, { monthlyBytes }]) => monthlyBytes),
    busiest: some[0]?.[0],
    undeclared: some.find(([, service]) => mayBeSiteOnly(service))?.[0],
  });
  return {
    reporting: reporting.length,
    seenByAll: reporting.filter((node) => !isIsolated(node)).length,
    nodeBytes: JSON.stringify(sample.items).length / sample.items.length,
    withFlannel: nodesWithFlannel(network),
    poolSizes: new Map(groupBy([...poolOf.values()], (pool) => pool).map(([pool, { length }]) => [pool, length])),
    allSlices: changesOf(ranked),
    sharedSlices: changesOf(ranked.filter(([, { isSiteOnly, hasSelector }]) => !isSiteOnly || !hasSelector)),
  };
}

function ownPart(nodes: readonly EdgeNode[]): TrafficPart {
  return {
    name: 'own',
    bytes: (nodes.length * OWN_BYTES_AN_HOUR * MONTH_MS) / 3_600_000,
    cause: "the nodes' own heartbeats and status reports",
    remedy: `That does not grow with the fleet. ${NOTHING_TO_REPAIR}`,
  };
}

function nodesPart(nodes: readonly EdgeNode[], fleet: Fleet): TrafficPart {
  const watching = nodes.filter(({ name }) => fleet.withFlannel.has(name));
  const hasIsolation = ({ record }: EdgeNode): boolean => hasFeature(record, 'isolatedSites');
  const seen = sum(watching, (node) =>
    hasIsolation(node) ? fleet.seenByAll + (fleet.poolSizes.get(node.record.pool) ?? 1) : fleet.reporting,
  );
  return {
    name: 'nodes',
    bytes: (seen * fleet.nodeBytes * PACKET_OVERHEAD * MONTH_MS) / NODE_REPORTS_EVERY_MS,
    cause: "flannel's watch of the Nodes, each of which reports every 5 minutes",
    remedy:
      seen === 0
        ? NOTHING_TO_REPAIR
        : watching.every(hasIsolation)
          ? 'It sees its own pool, the cloud, and the nodes that are not isolated yet. Convert those, and give each site its own pool.'
          : "If no pod calls another site's, give each site its own pool, and run `yurtctl convert --isolated-sites`.",
  };
}

function endpointsPart(
  nodes: readonly [EdgeNode, ...EdgeNode[]],
  { poolSizes, allSlices, sharedSlices }: Fleet,
): TrafficPart {
  const isSite = (poolSizes.get(nodes[0].record.pool) ?? 1) <= MOST_PEERS + 1;
  const isPrivate = ({ record }: EdgeNode): boolean => hasFeature(record, 'privateHub');
  const knowsItsOwn = isSite && nodes.every((node) => isPrivate(node) && hasFeature(node.record, 'readinessKeeper'));
  const { bytes, busiest = '', undeclared } = knowsItsOwn ? sharedSlices : allSlices;
  const remedy = undeclared
    ? `If each site that calls ${undeclared} has a pod of it, run \`${annotating(undeclared, ONLY_ITS_POOL)}\`. A site with none then gets no answer.`
    : 'Only a site-only Service is spared, and none of these has pods at several sites without saying that its calls may cross.';
  return {
    name: 'endpoints',
    bytes: sum(nodes, (node) => bytes * (isPrivate(node) ? PROTOBUF_SHARE_OF_JSON : 1) * PACKET_OVERHEAD),
    cause: `changes to the endpoints of Services${busiest && `, most of all ${busiest}`}`,
    remedy: knowsItsOwn
      ? remedy
      : "A site is spared other sites' site-only Services once it has a pool of its own, with --private-hub and --readiness-keeper.",
  };
}
