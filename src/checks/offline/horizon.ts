import type { Line, Screen } from '../../cli/screen.js';
import { DAY_MS, describeHorizon, formatSpan, type Horizon, horizonOf } from '../../cluster/nodes/horizon.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { CommandFor } from '../../cluster/nodes/repairs.js';
import { groupBy } from '../../collections.js';
import { type Check, findingForNodes } from '../../findings/check.js';
import { value } from '../../flags/flag.js';
import { SPAN } from '../../flags/forms.js';
import { shellLine, shortList } from '../../text.js';
import type { FleetCheckInput } from '../input.js';

// A one-year certificate is renewed with 36 days left, so less than this means that renewal is failing.
const WARN_BELOW_MS = 14 * DAY_MS;
const MOST_LINES = 5;

const renewing: CommandFor = (nodes) => shellLine('yurtctl', 'renew', '--edge-nodes', nodes.join());

export const MIN_OFFLINE = value(
  'min-offline',
  'Fail for a node that could not stay offline this long, such as 30d',
  SPAN,
);

/** How long a node could stay offline, or nulls if its host has not reported. `-o json` prints this as it is. */
export type NodeHorizon = { name: string } & (Horizon | Record<keyof Horizon, null>);

/** Returns how long each node could stay offline, the shortest first. */
export function horizonsOf(nodes: readonly NodeInfo[], now: number): NodeHorizon[] {
  return nodes
    .map((node) => ({ name: node.name, ...(horizonOf(node, now) ?? { days: null, until: null, certificate: null }) }))
    .sort((a, b) => (`${a.until ?? 'z'} ${a.name}` < `${b.until ?? 'z'} ${b.name}` ? -1 : 1));
}

export function horizonCheck(leastMs: number | undefined): Check<FleetCheckInput> {
  const span = formatSpan(leastMs ?? WARN_BELOW_MS);
  return {
    name: 'offline-horizon',
    title: `no node is known to have certificates that end within ${span}`,
    problem: 'some certificates end too soon, or their end is unknown',
    test({ reader, edgeNodes }) {
      const now = reader.serverNow();
      const horizons = horizonsOf(edgeNodes, now);
      const endingWithin = (ms: number): NodeHorizon[] =>
        horizons.filter(({ until }) => until !== null && Date.parse(until) - now < ms);
      const expired = new Set(endingWithin(0));
      const short = endingWithin(leastMs ?? WARN_BELOW_MS).filter((horizon) => !expired.has(horizon));
      return [
        findingForNodes([...expired], {
          severity: 'error',
          message: 'a certificate of the hub has expired',
          remedy: 'See "After certificates have ended" in docs/failures.md.',
        }),
        ...groupBy(short, ({ certificate }) => certificate ?? '').map(([certificate, same]) =>
          findingForNodes(
            same,
            {
              severity: leastMs === undefined ? 'warning' : 'error',
              message: `an outage could not last ${span}, as the ${certificate} certificate ends too soon (the first at ${same[0].until ?? ''})`,
              remedy:
                "Renew them. If that gives too little, raise the controller manager's --cluster-signing-duration first:",
            },
            renewing,
          ),
        ),
        findingForNodes(
          leastMs === undefined ? [] : horizons.filter(({ until }) => until === null),
          {
            severity: 'error',
            message: 'these hosts have not told when their certificates end',
            remedy: 'They do after a renewal:',
          },
          renewing,
        ),
      ];
    },
  };
}

/** Formats the report's section "Offline horizon". Nodes with the same horizon share a line. */
export function horizonLines(horizons: readonly NodeHorizon[], screen: Screen): Line[] {
  if (horizons.length === 0) return [];
  const groups = groupBy(horizons, (horizon) => (horizon.until === null ? 'unknown' : describeHorizon(horizon)));
  const shown = groups.filter(([text], index) => index < MOST_LINES || text === 'unknown');
  return [
    [['bold', 'Offline horizon']],
    ...shown.flatMap(([text, same]) => screen.wrap('  ', `${text}: ${shortList(same.map(({ name }) => name))}`)),
    ...(shown.length < groups.length ? ['  The others have longer; `yurtctl get nodes -o wide` lists them.'] : []),
    '',
  ];
}
