import { NAMESPACE } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import { component } from '../component.js';
import { namesCheck } from './check.js';
import { type ClusterDns, readClusterDns } from './cluster-dns.js';
import { LOCAL_DNS, TEMPLATE, templateValues, UNSEEN } from './copy.js';
import { ALLOW_ALL, POLICY_TEMPLATE, type PolicyRules, readPolicyRules } from './policy.js';

/** The note that each command prints about local DNS, which it cannot show without a cluster to read. */
export const LOCAL_DNS_NOTES: Readonly<Record<string, string>> = {
  images: "Local DNS runs the cluster's own CoreDNS image, which every edge node must be able to pull.",
  manifests: `DaemonSet ${LOCAL_DNS} is left out, with its NetworkPolicy. Convert makes it as a copy of the cluster's own CoreDNS.`,
};

/** A CoreDNS on each edge node. The site agent routes that node's queries to it. */
export const localDns = component<Settings, ClusterDns & { policy?: PolicyRules }>({
  rank: 35,
  isWanted: (settings) => settings.localDns,
  async precondition(reader) {
    const { whyUnsupported } = await readClusterDns(reader);
    return whyUnsupported
      ? { instead: { localDns: false }, warning: `Local DNS is left out, because ${whyUnsupported}.` }
      : undefined;
  },
  async observe(reader) {
    const clusterDns = await readClusterDns(reader);
    return { ...clusterDns, policy: clusterDns.coreDns && (await readPolicyRules(reader, clusterDns.labels ?? {})) };
  },
  // If the cluster's CoreDNS has since been removed, the copy stays as it is.
  render: ({ settings, seen, templates }) =>
    seen && !seen.coreDns
      ? []
      : templates([TEMPLATE, ...(seen && !seen.policy ? [] : [POLICY_TEMPLATE])], {
          ...templateValues(seen?.coreDns ?? UNSEEN, settings),
          policy: seen?.policy ?? ALLOW_ALL,
        }),
  warnings: ({ steps }) => [
    steps.some(({ ref }) => ref.name === LOCAL_DNS) &&
      !steps.some(({ ref }) => ref.kind === 'NetworkPolicy') &&
      `Local DNS gets no NetworkPolicy of its own, because these credentials may not manage those. A policy in ${NAMESPACE} that denies by default would stop names on edge nodes. Apply the roles that \`yurtctl manifests\` prints now.`,
  ],
  workloads: () => [
    {
      name: LOCAL_DNS,
      on: 'edge',
      whileDown: 'those nodes resolve names only while they are online',
      surges: true,
      idleArgs: ['-version'],
    },
  ],
  needsCluster: ({ kind }) => kind === 'DaemonSet' || kind === 'NetworkPolicy',
  checks: { Offline: [namesCheck] },
});
