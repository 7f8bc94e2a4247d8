import { type Check, type Finding, onNodes } from '../../../checks/check.js';
import { readServices, type ServiceInfo, SLICE_OF, TOPOLOGY } from '../../../cluster/services.js';
import { groupBy } from '../../../collections.js';
import { sample, shellLine } from '../../../text.js';
import type { ConvertedInput } from '../components.js';

const TOUCHED = 'openyurt.io/update-trigger';
const FIRST_MINOR_WITH_SLICES = 21;

export const servicesCheck: Check<ConvertedInput> = {
  name: 'offline-services',
  title: "the Services that a site's pods name are served at that site",
  problem: 'some Services are not served wholly at the site that calls them',
  async test({ reader, pods, poolOf, serverMinor }) {
    const { workloads } = await pods;
    const named = new Set(workloads.flatMap(({ calls }) => [...calls]));
    if (named.size === 0 || serverMinor < FIRST_MINOR_WITH_SLICES) return undefined;
    return [...(await readServices(reader, (key) => named.has(key)))].flatMap(([service, called]) => {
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
function judge({ reach, endpoints }: ServiceInfo, poolOf: ConvertedInput['poolOf']): (node: string) => string {
  const siteOf = (node: string): string => poolOf.get(node) || `node/${node}`;
  const hosts = new Set(endpoints.values());
  const sites = new Set([...hosts].map(siteOf));
  return (node) => {
    if (reach === 'node' ? !hosts.has(node) : !sites.has(siteOf(node))) return 'absent';
    return reach === 'cluster' && sites.size > 1 ? 'spread' : '';
  };
}

function absent(service: string, callers: string, { reach }: ServiceInfo): Finding {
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
