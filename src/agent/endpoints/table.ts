import type { EndpointSlice } from '../../kube/types.js';
import { familyOf, isAddress, isInRange, rangeAround } from '../network.js';
import type { Site } from './site.js';

export type Endpoint = NonNullable<EndpointSlice['endpoints']>[number];

/** What the agent needs of a Service. */
export interface ServiceRules {
  /** Which endpoints a caller may be routed to: those of its node, its pool or the whole cluster. */
  reach: 'node' | 'pool' | 'cluster';
  isHeadless: boolean;
  publishesNotReady: boolean;
}

const isReady = ({ conditions }: Endpoint): boolean => conditions?.ready !== false;

/** Returns one Service's slices as this host's clients get them. docs/services.md has the rules. */
export function slicesAtSite(slices: readonly EndpointSlice[], service: ServiceRules, site: Site): EndpointSlice[] {
  const live = slices.map((slice) => ({
    ...slice,
    endpoints: (slice.endpoints ?? [])
      .filter((endpoint) => isWithinReach(endpoint, service, site))
      .map((endpoint) => withNodeReport(endpoint, service, site)),
  }));
  if (site.isUplinkUp) return live;

  // Remote pods may be reachable while the API server is not, so they turn unready only if the site can serve.
  const served = new Set(
    live.filter(({ endpoints }) => endpoints.some((one) => servesAt(site, one))).map(familyAndPorts),
  );
  // A StatefulSet member's own name resolves only while it is ready.
  const stays = (one: Endpoint): boolean => isAt(site, one) || (service.isHeadless && one.hostname !== undefined);
  return live.map((slice) =>
    served.has(familyAndPorts(slice))
      ? { ...slice, endpoints: slice.endpoints.map((one) => (stays(one) ? one : withReadiness(one, false, false))) }
      : slice,
  );
}

/**
 * Adds the local DNS pods. When any UDP endpoint changes, kube-proxy ends the UDP flows to a Service that lead to none
 * of its serving endpoints, and with them the queries under way to local DNS. So those pods are listed as draining,
 * which keeps their flows and draws no new one.
 */
export function withLocalDns(slices: readonly EndpointSlice[], addresses: readonly string[]): EndpointSlice[] {
  const conditions = { ready: false, serving: true, terminating: true };
  return slices.map((slice) => {
    const own = addresses.filter((address) => familyOf(address) === slice.addressType.toLowerCase());
    const added = own.map((address) => ({ addresses: [address], conditions }));
    return { ...slice, endpoints: [...(slice.endpoints ?? []), ...added] };
  });
}

/** Whether the uplink's state could change how these slices are served. */
export function dependsOnUplink(slices: readonly EndpointSlice[], service: ServiceRules, site: Site): boolean {
  const endpoints = slices
    .flatMap(({ endpoints }) => endpoints ?? [])
    .filter((one) => isWithinReach(one, service, site));
  return endpoints.some((one) => isAt(site, one)) && endpoints.some((one) => !isAt(site, one));
}

/** A summary of one Service's endpoints at this site. */
export interface ServiceAtSite {
  /** The number of the Service's pods at the site. `ready` counts the ready ones. */
  pods: number;
  ready: number;
  isServedElsewhere: boolean;
}

/** Returns undefined if the Service has no pod at the site. `live` is the result of `slicesAtSite`. */
export function serviceAtSite(live: readonly EndpointSlice[], site: Site): ServiceAtSite | undefined {
  const endpoints = live.flatMap((slice) => slice.endpoints ?? []);
  const podsAmong = (some: Endpoint[]): number =>
    new Set(some.map(({ targetRef, addresses }) => targetRef?.uid ?? addresses[0])).size;
  const pods = podsAmong(endpoints.filter((one) => isAt(site, one)));
  if (pods === 0) return undefined;
  const ready = podsAmong(endpoints.filter((one) => servesAt(site, one)));
  return { pods, ready, isServedElsewhere: endpoints.some((one) => !isAt(site, one) && isReady(one)) };
}

const isAt = ({ nodes }: Site, { nodeName = '' }: Endpoint): boolean => nodes.has(nodeName);
const servesAt = (site: Site, endpoint: Endpoint): boolean =>
  isAt(site, endpoint) && isReady(endpoint) && endpoint.conditions?.serving !== false;

/** An endpoint can stand in only for one of its own family and ports. */
function familyAndPorts({ addressType, ports }: EndpointSlice): string {
  return [addressType, ...(ports ?? []).map(({ name }) => name).sort()].join();
}

function isWithinReach({ nodeName = '' }: Endpoint, { reach }: ServiceRules, site: Site): boolean {
  return reach === 'cluster' || nodeName === site.nodeName || (reach === 'pool' && site.members.has(nodeName));
}

/** Applies the report of the endpoint's own node, so that a peer cannot speak for another node's pods. */
function withNodeReport(endpoint: Endpoint, { publishesNotReady }: ServiceRules, site: Site): Endpoint {
  const { nodeName = '', targetRef, addresses } = endpoint;
  const node = site.nodes.get(nodeName);
  const notServing = withReadiness(endpoint, false, publishesNotReady);
  if (node === 'dead') return notServing;
  if (node === undefined || node === 'silent' || targetRef?.kind !== 'Pod' || !targetRef.uid) return endpoint;
  const pod = Object.hasOwn(node.pods, targetRef.uid) ? node.pods[targetRef.uid] : undefined;
  if (!pod) return node.isComplete ? notServing : endpoint;

  const [listed = ''] = addresses;
  const address = pod.addresses.find((one) => familyOf(one) === familyOf(listed));
  if (address === undefined || !isAddress(listed)) return notServing;
  // A pod comes back within its node's range. A peer that names any other address is not believed.
  if (address !== listed && nodeName !== site.nodeName && !isInRange(address, rangeAround(listed, site.podRanges)))
    return notServing;
  return withReadiness({ ...endpoint, addresses: [address] }, pod.isReady, publishesNotReady);
}

/** Sets the endpoint's conditions as the EndpointSlice controller would. */
export function withReadiness(endpoint: Endpoint, isServing: boolean, publishesNotReady: boolean): Endpoint {
  const terminating = endpoint.conditions?.terminating ?? false;
  return {
    ...endpoint,
    conditions: { ready: publishesNotReady || (isServing && !terminating), serving: isServing, terminating },
  };
}
