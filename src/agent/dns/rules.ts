import { nftFamilyOf, withPort } from '../network.js';
import { BEFORE_KUBE_PROXY, NAMES_TABLE } from '../paths.js';
import { chain, type Tables } from '../ruleset.js';
import type { Run } from '../system.js';
import type { DnsRoute } from './pods.js';

/** Sends what this host's pods ask of the cluster's DNS address to that pod. With no route, kube-proxy's rules apply. */
export function nameRules(route: DnsRoute | undefined): Tables {
  const tableOf = (family: string): string | undefined => {
    const rules = route?.pairs
      .filter(({ from }) => nftFamilyOf(from) === family)
      .flatMap(({ from, to }) =>
        ['udp', 'tcp'].map(
          (protocol) => `${family} daddr ${from} ${protocol} dport 53 dnat to ${withPort(to, route.port)}`,
        ),
      );
    if (!rules?.length) return undefined;
    return ['prerouting', 'output'].map((hook) => chain('nat', hook, BEFORE_KUBE_PROXY, rules)).join('\n');
  };
  return Object.fromEntries(['ip', 'ip6'].map((family) => [`${family} ${NAMES_TABLE}`, tableOf(family)]));
}

/** A client that keeps one UDP socket would otherwise go on asking the server that it began with. */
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
