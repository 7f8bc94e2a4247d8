import type { EndpointSlice } from '../../kube/types.js';
import { isAddress, isInRange, nftFamilyOf, rangeAround } from '../network.js';
import { FENCE_TABLE } from '../paths.js';
import { chain, type Tables } from '../ruleset.js';
import type { LiveSlices } from './live-slices.js';
import { MOST_MEMBERS, type Site } from './site.js';
import { unpack } from './store.js';

const BEFORE_FILTER = -10;

/** The CIDRs that tell this site's callers from those of other sites. */
export interface Ranges {
  /** The pod CIDRs of the whole cluster. */
  pods: readonly string[];
  cloud: readonly string[];
  /** The pod CIDRs that each peer reports for itself. */
  peers: ReadonlyMap<string, readonly string[]>;
}

/**
 * Rejects calls from other sites' pods to this node's site-only endpoints. Their own host may have no agent yet, or
 * have its names from the cluster's DNS, which gives every site's addresses.
 */
export function siteOnlyRules(live: Pick<LiveSlices, 'slicesOn' | 'rulesOf'>, site: Site, ranges: Ranges): Tables {
  const sockets = ranges.pods.length > 0 && site.members.size <= MOST_MEMBERS ? siteOnlySockets(live, site) : [];
  const ofSite = sockets.length > 0 ? rangesOfSite(live, site, ranges) : undefined;
  if (!ofSite) return { [`inet ${FENCE_TABLE}`]: undefined };
  const from = (range: string): string => `${nftFamilyOf(range)} saddr ${range}`;
  const judge = [
    'chain judge {',
    ...[...ofSite, ...ranges.cloud].map((range) => `${from(range)} return`),
    ...ranges.pods.flatMap((range) => [
      `${from(range)} meta l4proto tcp reject with tcp reset`,
      `${from(range)} reject`,
    ]),
    '}',
  ];
  const jumps = sockets.map((socket) => `${socket} ct state new jump judge`);
  const hooks = ['forward', 'input'].map((hook) => chain('filter', hook, BEFORE_FILTER, jumps));
  return { [`inet ${FENCE_TABLE}`]: [...judge, ...hooks].join('\n') };
}

/** A socket that another Service offers to the whole cluster stays open. */
function siteOnlySockets(live: Pick<LiveSlices, 'slicesOn' | 'rulesOf'>, site: Site): string[] {
  const [closed, open] = [new Set<string>(), new Set<string>()];
  for (const source of live.slicesOn([site.nodeName])) {
    const isSiteOnly = (live.rulesOf(source.service)?.reach ?? 'cluster') !== 'cluster';
    for (const socket of socketsIn(unpack(source), site)) (isSiteOnly ? closed : open).add(socket);
  }
  return [...closed].filter((socket) => !open.has(socket)).sort();
}

function addressesIn({ endpoints }: EndpointSlice, node: string): string[] {
  return (endpoints ?? []).flatMap(({ nodeName, addresses }) => (nodeName === node ? addresses.filter(isAddress) : []));
}

function socketsIn(slice: EndpointSlice, { nodeName }: Site): string[] {
  return addressesIn(slice, nodeName).flatMap((address) =>
    (slice.ports ?? []).flatMap(({ protocol = 'TCP', port }) =>
      port ? [`${nftFamilyOf(address)} daddr ${address} ${protocol.toLowerCase()} dport ${port}`] : [],
    ),
  );
}

/** Returns undefined while a pool member's CIDR is unknown, since its pods would be shut out of their own site. */
function rangesOfSite(live: Pick<LiveSlices, 'slicesOn'>, site: Site, { pods, peers }: Ranges): string[] | undefined {
  const addressesOn = (node: string): string[] =>
    live
      .slicesOn([node])
      .flatMap((source) => addressesIn(unpack(source), node))
      .filter((address) => pods.some((range) => isInRange(address, range)));
  const seenOn = (node: string): string[] => {
    const addresses = addressesOn(node);
    const found = pods.flatMap((range) => addresses.find((address) => isInRange(address, range)) ?? []);
    return found.length === pods.length ? found.map((address) => rangeAround(address, site.podRanges)) : [];
  };
  const others = [...site.members].filter((node) => node !== site.nodeName).sort();
  const known = [site.podRanges, ...others.map((node) => peers.get(node) ?? seenOn(node))];
  // Some CNIs ignore a Node's podCIDR.
  const usesPodCidr = addressesOn(site.nodeName).every((address) =>
    site.podRanges.some((range) => isInRange(address, range)),
  );
  return usesPodCidr && known.every((ranges) => ranges.length > 0) ? known.flat() : undefined;
}
