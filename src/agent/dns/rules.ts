import { isAddress, nftFamilyOf, withPort } from '../network.js';
import { BEFORE_KUBE_PROXY, NAMES_TABLE } from '../paths.js';
import { chain, type Tables } from '../ruleset.js';
import type { Run } from '../system.js';
import type { DnsRoute } from './pods.js';

// Policies are enforced by the filter chains, at priority 0, or just before source NAT, which has 100.
const [BEFORE_POLICIES, AFTER_POLICIES] = [-5, 99];

/**
 * Sends what this host's pods ask of the cluster's DNS address to the local pod. With no route, kube-proxy's rules apply.
 *
 * A NetworkPolicy usually allows DNS only to the cluster's own DNS pods. So once a query has been routed to the local
 * pod, it carries the address of one of those while the policies judge it. The caller's egress rules then allow and deny what they did before.
 */
export function nameRules(route: DnsRoute | undefined, clusterDnsPods: readonly string[] = []): Tables {
  const tableOf = (family: string): string | undefined => {
    const isOfFamily = (address: string): boolean => isAddress(address) && nftFamilyOf(address) === family;
    const pairs = route?.pairs.filter(({ from }) => isOfFamily(from)) ?? [];
    if (!route || pairs.length === 0) return undefined;
    const redirects = pairs.flatMap(({ from, to }) =>
      ['udp', 'tcp'].map(
        (protocol) => `${family} daddr ${from} ${protocol} dport 53 dnat to ${withPort(to, route.port)}`,
      ),
    );
    const shown = clusterDnsPods.find(isOfFamily);
    const rewrite = (hook: string, priority: number, addressOf: (local: string) => string): string => {
      const rules = pairs.map(
        ({ from, to }) =>
          `ct state new ct original ${family} daddr ${from} ct reply ${family} saddr ${to} ${family} daddr set ${addressOf(to)}`,
      );
      return chain('filter', hook, priority, rules);
    };
    return [
      ...['prerouting', 'output'].map((hook) => chain('nat', hook, BEFORE_KUBE_PROXY, redirects)),
      ...(shown ? [rewrite('forward', BEFORE_POLICIES, () => shown)] : []),
      rewrite('postrouting', AFTER_POLICIES, (local) => local),
    ].join('\n');
  };
  return Object.fromEntries(['ip', 'ip6'].map((family) => [`${family} ${NAMES_TABLE}`, tableOf(family)]));
}

/** Deletes stale conntrack entries, or a client that keeps one UDP socket would stay with its first DNS server. */
export async function forgetFlows(
  run: Run,
  { to, isAnsweredOnly }: { to: string; isAnsweredOnly: boolean },
  isStale: (server: string) => boolean,
): Promise<void> {
  const flows = [
    '-p',
    'udp',
    '--orig-dst',
    to,
    '--orig-port-dst',
    '53',
    ...(isAnsweredOnly ? ['-u', 'SEEN_REPLY'] : []),
  ];
  const { stdout } = await run(['conntrack', '-L', ...flows]);
  // The second source in a line is that of the replies.
  const servers = new Set([...stdout.matchAll(/^.* src=(\S+)/gm)].map(([, server = '']) => server));
  for (const server of [...servers].filter(isStale)) await run(['conntrack', '-D', ...flows, '--reply-src', server]);
}
