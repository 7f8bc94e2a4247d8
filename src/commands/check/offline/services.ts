import { type Check, type Finding, onNodes } from '../../../checks/check.js';
import { groupBy } from '../../../collections.js';
import type { KubeReader } from '../../../kube/client.js';
import type { EndpointSlice, Service } from '../../../kube/types.js';
import { CLUSTER_DNS_LABEL } from '../../../releases/keys.js';
import { sample, shellLine } from '../../../text.js';
import type { ConvertedInput } from '../components.js';

const TOPOLOGY = 'openyurt.io/topologyKeys';
const TOUCHED = 'openyurt.io/update-trigger';
const SLICE_OF = 'kubernetes.io/service-name';
const FIRST_MINOR_WITH_SLICES = 21;
// The hub and local DNS stand in for these.
const isStoodInFor = ({ metadata: { namespace, name, labels } }: Service): boolean =>
  (namespace === 'default' && name === 'kubernetes') || labels?.[CLUSTER_DNS_LABEL[0]] === CLUSTER_DNS_LABEL[1];

interface Called {
  /** Whose endpoints a caller is led to. */
  reach: 'node' | 'pool' | 'cluster';
  /** The nodes of its ready endpoints. */
  hosts: Set<string>;
}

export const servicesCheck: Check<ConvertedInput> = {
  name: 'offline-services',
  title: "the Services that a site's pods name are served at that site",
  async test({ reader, pods, poolOf, serverMinor }) {
    const { workloads } = await pods;
    const named = new Set(workloads.flatMap(({ calls }) => [...calls]));
    if (named.size === 0 || serverMinor < FIRST_MINOR_WITH_SLICES) return undefined;
    return [...(await readCalled(reader, named))].flatMap(([service, called]) => {
      const uses = workloads
        .filter(({ calls }) => calls.has(service))
        .flatMap(({ namespace, name, nodes }) =>
          [...nodes].map((node) => ({ name: node, by: `${namespace}/${name}` })),
        );
      const faultOf = judge(called, poolOf);
      const faults = groupBy(uses, ({ name }) => faultOf(name));
      const isEverywhere = faults.every(([fault]) => fault !== 'absent');
      return faults.map(([fault, same]) => {
        if (fault === '') return undefined;
        const callers = sample([...new Set(same.map(({ by }) => by))].sort(), 3);
        const nodes = [...new Set(same.map(({ name }) => name))].map((name) => ({ name }));
        const finding = fault === 'absent' ? absent(service, callers, called) : spread(service, callers, isEverywhere);
        return onNodes(nodes, finding);
      });
    });
  },
};

/** A node without a pool is a site of its own. */
function judge({ reach, hosts }: Called, poolOf: ConvertedInput['poolOf']): (node: string) => string {
  const siteOf = (node: string): string => poolOf.get(node) || `node/${node}`;
  const sites = new Set([...hosts].map(siteOf));
  return (node) => {
    if (reach === 'node' ? !hosts.has(node) : !sites.has(siteOf(node))) return 'absent';
    return reach === 'cluster' && sites.size > 1 ? 'spread' : '';
  };
}

function absent(service: string, callers: string, { reach }: Called): Finding {
  const when = reach === 'cluster' ? 'offline' : 'even online';
  return {
    severity: 'warning',
    message: `Service ${service} has no endpoint at the site, so ${when} it cannot answer ${callers} on`,
    remedy: 'Run one of its pods at each site that needs it.',
  };
}

function spread(service: string, callers: string, isEverywhere: boolean): Finding {
  const message = `Service ${service} has endpoints outside the site too, so offline some calls fail for ${callers} on`;
  if (!isEverywhere)
    return { severity: 'warning', message, remedy: 'Give it a pod at each site that calls it, and check again.' };
  const [namespace = '', name = ''] = service.split('/');
  const annotate = (...args: string[]): string => shellLine('kubectl', '-n', namespace, 'annotate', ...args);
  // A hub narrows a slice only as it passes through, so each must change once.
  const resend = ['--overwrite', 'endpointslices', '-l', `${SLICE_OF}=${name}`, `${TOUCHED}=${String(Date.now())}`];
  return {
    severity: 'warning',
    message,
    remedy: 'Have each site call only its own. A site with none of its pods then gets no answer, even online:',
    command: `${annotate('service', name, `${TOPOLOGY}=openyurt.io/nodepool`)} && ${annotate(...resend)}`,
  };
}

async function readCalled(reader: KubeReader, named: ReadonlySet<string>): Promise<Map<string, Called>> {
  const ifNamed = (service: Service): [string, Called] | undefined => {
    const { metadata, spec } = service;
    const key = `${metadata.namespace ?? ''}/${metadata.name}`;
    // Without a selector it leads to something that is no pod, and that may well stand at the site.
    if (!named.has(key) || !spec?.selector || isStoodInFor(service)) return undefined;
    const topology = metadata.annotations?.[TOPOLOGY];
    const isLocal = spec.internalTrafficPolicy === 'Local' || topology === 'kubernetes.io/hostname';
    const isPooled = topology === 'openyurt.io/nodepool' || topology === 'kubernetes.io/zone';
    return [key, { reach: isLocal ? 'node' : isPooled ? 'pool' : 'cluster', hosts: new Set() }];
  };
  const called = new Map((await reader.list('/api/v1/services', {}, ifNamed)).items);
  const noteHosts = ({ metadata: { namespace = '', labels }, endpoints }: EndpointSlice): undefined => {
    const hosts = called.get(`${namespace}/${labels?.[SLICE_OF] ?? ''}`)?.hosts;
    for (const { nodeName, conditions } of endpoints ?? [])
      if (nodeName && conditions?.ready !== false) hosts?.add(nodeName);
  };
  if (called.size > 0) await reader.list('/apis/discovery.k8s.io/v1/endpointslices', {}, noteHosts);
  return called;
}
