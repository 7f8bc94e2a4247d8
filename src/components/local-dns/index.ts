import { LOCAL_DNS } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import { component } from '../component.js';
import { programValues } from '../pod-program.js';
import { namesCheck } from './check.js';
import { type ClusterDns, readClusterDns } from './cluster-dns.js';
import { hubPortOf, TEMPLATE, templateValues, UNSEEN } from './copy.js';
import { POLICY_CONTROLLER } from './policy.js';

/** The note that each command prints about local DNS, which it cannot show without a cluster to read. */
export const LOCAL_DNS_NOTES: Readonly<Record<string, string>> = {
  images: "Local DNS runs the cluster's own CoreDNS image, which every edge node must be able to pull.",
  manifests: `DaemonSet ${LOCAL_DNS} and the controller ${POLICY_CONTROLLER} are left out. Convert makes them from the cluster's own CoreDNS.`,
};

/** A CoreDNS on each edge node. The site agent routes that node's queries to it. */
export const localDns = component<Settings, ClusterDns>({
  rank: 35,
  isWanted: (settings) => settings.localDns,
  async precondition(reader) {
    const { whyUnsupported } = await readClusterDns(reader);
    return whyUnsupported
      ? { instead: { localDns: false }, warning: `Local DNS is left out, because ${whyUnsupported}.` }
      : undefined;
  },
  observe: readClusterDns,
  render({ settings, seen, templates }) {
    // If the cluster's CoreDNS has since been removed, the copy stays as it is.
    if (seen && !seen.coreDns) return [];
    return templates([TEMPLATE, 'add-ons/dns-policy'], {
      ...templateValues(seen?.coreDns ?? UNSEEN, settings),
      ...programValues('local-dns'),
      args: [`--deployment=${seen?.deployment ?? 'coredns'}`, `--hub-port=${hubPortOf(settings)}`],
    });
  },
  workloads: () => [
    {
      name: LOCAL_DNS,
      on: 'edge',
      whileDown: 'those nodes resolve names only while they are online',
      surges: true,
      idleArgs: ['-version'],
    },
    { name: POLICY_CONTROLLER, image: 'nodejs', on: 'cloud' },
  ],
  // The controller's program stays with its Deployment, which has the program's digest.
  needsCluster: ({ kind }) => ['DaemonSet', 'Deployment', 'ConfigMap'].includes(kind),
  checks: { Offline: [namesCheck] },
});
