import type { Line, Screen } from '../../cli/screen.js';
import { groupBy } from '../../collections.js';
import type { NodeStatus } from '../../engine/nodes/node-status.js';
import type { CheckResult, Finding } from '../../findings/check.js';
import { shortList } from '../../text.js';

/** Whether one site would work offline. `-o json` prints this as it is. */
export interface SiteVerdict {
  /** Null for the edge nodes that have no pool. */
  pool: string | null;
  worksOffline: 'yes' | 'at-risk' | 'no';
  /** The names of the checks that found a problem at this site. */
  checks: string[];
  /** The site's nodes that are not converted, or not autonomous. Undefined if there are none. */
  unprotected?: string[];
}

const VERDICT_LABELS = {
  no: [['red', '✗'], 'would not work offline'],
  'at-risk': [['yellow', '!'], 'may not work offline'],
  yes: [['green', '✓'], 'would work offline'],
} as const;

/** Whether a check's result affects a site's verdict. Being offline right now does not count against a site. */
const bearsOnOutage = ({ group, name }: CheckResult): boolean =>
  ['Autonomy', 'Offline', 'Hosts'].includes(group) || ['conversions', 'hub-access', 'protection'].includes(name);

const isUnprotected = ({ conversion, autonomy }: NodeStatus): boolean =>
  (conversion !== 'current' && conversion !== 'outdated') || autonomy === 'off';

/**
 * Judges each pool in `judged`. A site is all the workers of its pool, selected or not, including those that are yet to
 * be converted into it. A finding that names no node counts against every site.
 */
export function siteVerdicts(
  checks: readonly CheckResult[],
  judged: Iterable<string>,
  fleet: readonly NodeStatus[],
): SiteVerdict[] {
  const workers = fleet.filter(({ conversion }) => conversion !== null);
  const pools = new Map(workers.map(({ name, pool }) => [name, pool ?? '']));
  const exposed = new Map(groupBy(workers.filter(isUnprotected), ({ pool }) => pool ?? ''));
  const faults = new Map([...judged].sort().map((pool) => [pool, new Map<string, Finding['severity']>()]));
  for (const { name, findings } of checks.filter(bearsOnOutage)) {
    for (const { nodes, severity } of findings) {
      for (const pool of nodes?.flatMap((node) => pools.get(node) ?? []) ?? faults.keys()) {
        if (faults.get(pool)?.get(name) !== 'error') faults.get(pool)?.set(name, severity);
      }
    }
  }
  return [...faults].map(([pool, found]) => ({
    pool: pool || null,
    worksOffline: [...found.values()].includes('error')
      ? 'no'
      : found.size > 0 || exposed.has(pool)
        ? 'at-risk'
        : 'yes',
    checks: [...found.keys()],
    unprotected: exposed.get(pool)?.map(({ name }) => name),
  }));
}

/** Formats the report's section "Sites". Pools with the same verdict and checks share a line, the worst first. */
export function siteLines(sites: readonly SiteVerdict[], screen: Screen): Line[] {
  if (sites.length === 0) return [];
  const lines = Object.entries(VERDICT_LABELS).flatMap(([verdict, [mark, label]]) => {
    const alike = sites.filter(({ worksOffline }) => worksOffline === verdict);
    return groupBy(alike, ({ checks }) => checks.join(', ')).flatMap(([checks, same]): Line[] => {
      const pools = shortList(same.map(({ pool }) => pool ?? '<none>'));
      const unprotected = same.flatMap((site) => site.unprotected ?? []);
      const lack = unprotected.length > 0 ? `; not protected: ${shortList(unprotected)}` : '';
      const [first = '', ...rest] = screen.wrap('    ', `${pools} ${label}${checks && ` [${checks}]`}${lack}`);
      return [['  ', mark, first.slice(3)], ...rest];
    });
  });
  return [[['bold', 'Sites']], ...lines, ''];
}
