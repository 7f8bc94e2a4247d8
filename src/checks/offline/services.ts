import { isIsolated } from '../../cluster/nodes/isolation.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { exposedOn, readServices, type ServiceInfo } from '../../cluster/services.js';
import { ANY_SITE, ONLY_ITS_POOL, TOPOLOGY } from '../../cluster/topology.js';
import { groupBy, memoized } from '../../collections.js';
import { DEFAULT_SETTINGS } from '../../engine/settings.js';
import { type Check, type Finding, findingForNodes, unchecked } from '../../findings/check.js';
import { quoted, shellLine, shortList } from '../../text.js';
import type { EdgePods } from '../edge-pods.js';
import type { EdgeWorkload } from '../edge-workloads.js';
import type { FleetCheckInput } from '../input.js';

const FIRST_MINOR_WITH_SLICES = 21;
const ELSEWHERE = 'nodes outside the edge';

interface Sites {
  siteOf: (node: string) => string;
  /** The sites that this check is about. */
  selected: ReadonlySet<string>;
  /**
   * The nodes that have stopped reporting. Kubernetes counts none of their pods as ready, whatever their site knows.
   */
  silent: ReadonlySet<string>;
}

/** Memoized, so that one run of `yurtctl check` reads the Services once. */
export const servicesOf = memoized(readServices);

export const servicesCheck: Check<FleetCheckInput> = {
  name: 'offline-services',
  title: 'each Service at a site says whether it may span sites, and is served where it is called',
  problem: 'some Services span sites unasked, or are not served at a site that calls them',
  async test({ reader, pods, nodes, allNodes, poolOf, serverMinor, settings }) {
    const edge = nodes.filter(({ name }) => poolOf.has(name));
    if (edge.length === 0 || serverMinor < FIRST_MINOR_WITH_SLICES) return undefined;
    const [{ workloads, network }, { services, areNamespacesUnread }] = await Promise.all([pods, servicesOf(reader)]);
    // An edge node without a pool is a site of its own.
    const siteOf = (node: string): string => (poolOf.has(node) ? poolOf.get(node) || `node ${node}` : ELSEWHERE);
    const sites: Sites = {
      siteOf,
      selected: new Set(edge.map(({ name }) => siteOf(name))),
      silent: new Set(edge.filter(({ isSilent }) => isSilent).map(({ name }) => name)),
    };
    const catchAll =
      settings.poolFromLabel || settings.nodePool !== DEFAULT_SETTINGS.nodePool ? undefined : settings.nodePool;
    const withFlannel = nodesWithFlannel(network);
    const isolated = new Map(allNodes.filter(isIsolated).map((node) => [node.name, node]));
    const calls = workloads.flatMap((workload) => [...workload.calls].map((key) => ({ key, workload })));
    const callsTo = new Map(groupBy(calls, ({ key }) => key));
    const findings = [...services].flatMap(([key, service]) => {
      const callers = callsTo.get(key)?.map(({ workload }) => workload) ?? [];
      const unserved = service.hasSelector ? missingEndpointFinding(key, service, callers, sites) : undefined;
      return [
        isolationFinding(key, exposedOn(service, isolated), callers, { ...sites, isolated, withFlannel }) ??
          undeclaredFinding(key, service, sites, unserved !== undefined),
        unserved,
        defaultPoolFinding(key, service, catchAll, sites),
      ];
    });
    const remedy = 'Apply `yurtctl manifests --role viewer` again.';
    return [
      ...findings,
      areNamespacesUnread && findings.some(Boolean)
        ? unchecked(`these credentials may not list Namespaces, whose ${TOPOLOGY} counts too`, remedy)
        : undefined,
    ];
  },
};

/** Warns of a Service that has no endpoint at a site that calls it. Only callers whose pod spec names it are found. */
function missingEndpointFinding(
  key: string,
  { reach, endpoints, hosts }: ServiceInfo,
  callers: readonly EdgeWorkload[],
  { siteOf, silent }: Sites,
): Finding | undefined {
  if (callers.length === 0) return undefined;
  const placeOf = reach === 'node' ? (node: string) => node : siteOf;
  const served = new Set([...endpoints.values(), ...[...hosts.keys()].filter((node) => silent.has(node))].map(placeOf));
  const uses = callers.flatMap(({ namespace, name, nodes }) =>
    [...nodes].filter((node) => !served.has(placeOf(node))).map((node) => ({ node, by: `${namespace}/${name}` })),
  );
  const some = shortList([...new Set(uses.map(({ by }) => by))].sort(), 3);
  const when = reach === 'cluster' ? 'offline' : 'even online';
  return findingForNodes(
    [...new Set(uses.map(({ node }) => node))].map((name) => ({ name })),
    {
      severity: 'warning',
      message: `Service ${key} has no endpoint at the site, so ${when} it cannot answer ${some}`,
      remedy: 'Run one of its pods at each site that needs it.',
    },
  );
}

/** Warns of a Service that is kept in the default pool, since that pool's nodes may be at any number of sites. */
function defaultPoolFinding(
  key: string,
  { reach, hosts }: ServiceInfo,
  catchAll: string | undefined,
  { siteOf }: Sites,
): Finding | undefined {
  const inPool = [...hosts.keys()].filter((node) => siteOf(node) === catchAll);
  if (reach !== 'pool' || inPool.length < 2) return undefined;
  return findingForNodes(
    inPool.map((name) => ({ name })),
    {
      severity: 'warning',
      message: `Service ${key} is kept in its pool, but that is the default pool of every edge node, so calls may cross sites`,
      remedy:
        'Give each site a pool of its own, with `yurtctl convert --pool-from-label LABEL`, or --node-pool for a single site.',
    },
  );
}

/** Finds a Service that spans isolated sites: kube-proxy still sends calls to pods to which flannel has no route. */
function isolationFinding(
  key: string,
  hosts: readonly string[],
  callers: readonly EdgeWorkload[],
  {
    siteOf,
    selected,
    isolated,
    withFlannel,
  }: Sites & { isolated: ReadonlyMap<string, NodeInfo>; withFlannel: ReadonlySet<string> },
): Finding | undefined {
  if (hosts.length === 0) return undefined;
  const served = new Set(hosts.map(siteOf));
  // A site that has one of the Service's pods is assumed to call it too.
  const calling = new Set([...hosts, ...callers.flatMap(({ nodes }) => [...nodes])]);
  const losesCalls = (node: string): boolean =>
    isolated.has(node) && withFlannel.has(node) && served.size > (served.has(siteOf(node)) ? 1 : 0);
  return findingForNodes(
    [...calling].filter((node) => selected.has(siteOf(node)) && losesCalls(node)).map((name) => ({ name })),
    {
      severity: 'error',
      message: `Service ${key} spans sites that --isolated-sites keeps apart, so some of its calls are lost`,
      remedy:
        'Convert with --isolated-sites=false, or give each site that calls it a pod, and keep its calls at their site:',
      command: annotating(key, ONLY_ITS_POOL),
    },
  );
}

/** Returns the nodes that run flannel, among the selected edge nodes only. */
export function nodesWithFlannel(network: EdgePods['network']): Set<string> {
  return new Set(network.filter(({ ownerName }) => ownerName?.includes('flannel')).map(({ node }) => node));
}

/** Returns the kubectl command that sets the topology annotation of the Service NAMESPACE/NAME. */
export function annotating(key: string, value: string): string {
  const [namespace = '', name = ''] = key.split('/');
  return shellLine('kubectl', '-n', namespace, 'annotate', '--overwrite', 'service', name, `${TOPOLOGY}=${value}`);
}

/** Warns of a Service that spans sites with no annotation. Only its owner knows whether it holds per-site data. */
function undeclaredFinding(
  key: string,
  { isUndeclared, unknownValue, hosts }: ServiceInfo,
  { siteOf, selected }: Sites,
  isCalledWhereAbsent: boolean,
): Finding | undefined {
  const places = new Set([...hosts.keys()].map(siteOf));
  if (!isUndeclared || places.size < 2) return undefined;
  const misspelt = unknownValue === undefined ? '' : `, since ${quoted(unknownValue)} is no value of ${TOPOLOGY}`;
  const atSelectedSites = [...hosts.keys()].filter((node) => selected.has(siteOf(node)));
  return findingForNodes(
    atSelectedSites.map((node) => ({ name: node })),
    {
      severity: 'warning',
      message: `Service ${key} spans sites (${shortList([...places].sort(), 3)}) and does not say whether it should${misspelt}. These nodes have its pods`,
      ...(isCalledWhereAbsent
        ? {
            remedy:
              'To keep calls at their site, give it a pod at each site that calls it, and check again. If they may cross, say so:',
            command: annotating(key, ANY_SITE),
          }
        : {
            remedy: `If its calls may cross sites, give the value '${ANY_SITE}' instead. Otherwise keep them at their site. A site with none of its pods then gets no answer, even online:`,
            command: annotating(key, ONLY_ITS_POOL),
          }),
    },
  );
}
