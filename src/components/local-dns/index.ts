import type { Settings } from '../../settings/core.js';
import { component } from '../component.js';
import { namesCheck } from './check.js';
import { type ClusterDns, readClusterDns, whyPoliciesObject } from './cluster-dns.js';
import { LOCAL_DNS, TEMPLATE, templateValues, UNSEEN } from './copy.js';

/** A CoreDNS on each edge node. The site agent leads that node's queries to it. */
export const localDns = component<Settings, ClusterDns>({
  rank: 35,
  isWanted: (settings) => settings.localDns,
  async veto(reader, { given }) {
    const { obstacle, selector } = await readClusterDns(reader);
    const leftOut = (why: string): { instead: Partial<Settings>; warning: string } => ({
      instead: { localDns: false },
      warning: `Local DNS is left out, because ${why}.`,
    });
    if (obstacle) return leftOut(obstacle);
    const objection = given.localDns ? undefined : await whyPoliciesObject(reader, selector);
    return objection
      ? leftOut(
          `${objection}. Give each a second peer with that label, unless your CNI enforces none, and give --local-dns`,
        )
      : undefined;
  },
  observe: readClusterDns,
  // Where CoreDNS has gone since, the copy stays as it is.
  render: ({ settings, seen, templates }) =>
    seen && !seen.coreDns ? [] : templates([TEMPLATE], templateValues(seen?.coreDns ?? UNSEEN, settings)),
  workloads: () => [
    {
      name: LOCAL_DNS,
      on: 'edge',
      whileDown: 'those nodes resolve names only while they are online',
      surges: true,
      idleArgs: ['-version'],
    },
  ],
  needsCluster: ({ kind }) => kind === 'DaemonSet',
  notes: {
    images: "Local DNS runs the cluster's own CoreDNS image, which every edge node must be able to pull.",
    manifests: `DaemonSet ${LOCAL_DNS} is left out. Convert makes it as a copy of the cluster's own CoreDNS.`,
  },
  checks: { Offline: [namesCheck] },
});
