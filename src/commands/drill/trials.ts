import { isIP } from 'node:net';
import type { ServiceInfo } from '../../cluster/services.js';
import { groupBy, memoized } from '../../collections.js';
import type { DrillPod } from './pods.js';
import type { Site } from './site.js';

export const MOST_SERVICES = 50;
const MOST_VIEWPOINTS = 5;
// With this many calls for each endpoint, one dead endpoint of two goes unnoticed once in 500 drills.
const TRIES_FOR_AN_ENDPOINT = 5;
const MOST_TRIES = 20;
// A name that resolves in every cluster, whatever the cluster domain.
const ANY_NAME = 'kubernetes.default.svc';

interface Subjects {
  node: string;
  site: Site;
  pods: readonly DrillPod[];
  services: ReadonlyMap<string, ServiceInfo>;
  probes: readonly string[];
}

/** Returns the environment for templates/servant/action-drill.sh, and whether Services were left out. */
export function trialsFor({ node, site, pods, services, probes }: Subjects): {
  env: Record<string, string>;
  isPartial: boolean;
} {
  const lasting = pods.filter(({ mustLast }) => mustLast);
  const called = new Set(lasting.flatMap(({ calls }) => calls));
  const members = site.members.map(({ name }) => name);
  const addresses = site.members.find(({ name }) => name === node)?.addresses ?? [];
  const own = servedAtSite(services, node, members)
    // If there are too many Services, those that the pods are known to call are tried.
    .sort((a, b) => Number(called.has(b.key)) - Number(called.has(a.key)));
  const ofService = ({ key, service: { socket }, reached }: ServedAtSite): string[] => {
    const tries = reached === 1 ? 1 : Math.min(reached * TRIES_FOR_AN_ENDPOINT, MOST_TRIES);
    const name = `names ${key.split('/').reverse().join('.')}.svc`;
    if (!socket) return [name];
    const { address, port, nodePort } = socket;
    // A node port answers in its Service's address family.
    const ofNode = addresses.find((one) => isIP(one) === isIP(address));
    return [
      name,
      `services ${key} ${address} ${port} ${tries}`,
      ...(nodePort && ofNode ? [`services ${key}:${nodePort} ${ofNode} ${nodePort} ${tries}`] : []),
    ];
  };
  const isServing = ({ name, hasOwnAddress }: DrillPod): boolean =>
    hasOwnAddress && own.some(({ service }) => service.endpoints.has(name));
  const rank = ({ calls, isSystem }: DrillPod): number => Number(isSystem) * 2 + Number(calls.length === 0);
  const viewpoints = lasting.filter(({ usesClusterDns }) => usesClusterDns).sort((a, b) => rank(a) - rank(b));
  const lines = (some: readonly DrillPod[]): string => some.map(({ name }) => name).join('\n');
  return {
    env: {
      PODS: lines(lasting),
      SERVING: lines(lasting.filter(isServing)),
      VIEWPOINTS: lines(viewpoints.slice(0, MOST_VIEWPOINTS)),
      TRIALS: [
        `names ${ANY_NAME}`,
        ...own.slice(0, MOST_SERVICES).flatMap(ofService),
        ...probes.map((url, index) => `probes ${index} ${url}`),
      ]
        // The host itself does not use the cluster's DNS.
        .filter((trial) => viewpoints.length > 0 || !trial.startsWith('names '))
        .join('\n'),
    },
    isPartial: own.length > MOST_SERVICES,
  };
}

interface ServedAtSite {
  key: string;
  service: ServiceInfo;
  /** How many endpoints a call from the node may be led to. */
  reached: number;
}

/** The Services' endpoints, by node. `place` is the index of the endpoint's Service in `services`. */
const endpointsByNode = memoized((services: Subjects['services']) => {
  const endpoints = [...services].flatMap(([key, service], place) =>
    [...service.endpoints.values()].map((host) => ({ key, service, place, host })),
  );
  return new Map(groupBy(endpoints, ({ host }) => host));
});

/** The Services that have an endpoint at the site, to which a call from the node may be led. */
function servedAtSite(services: Subjects['services'], node: string, members: readonly string[]): ServedAtSite[] {
  const atSite = members
    .flatMap((member) => endpointsByNode(services).get(member) ?? [])
    .filter(({ service, host }) => service.reach !== 'node' || host === node)
    .sort((a, b) => a.place - b.place);
  return groupBy(atSite, ({ key }) => key).map(([key, same]) => {
    const [{ service }] = same;
    return { key, service, reached: service.reach === 'cluster' ? service.endpoints.size : same.length };
  });
}
