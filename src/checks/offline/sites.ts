import type { Line, Screen } from '../../cli/screen.js';
import { groupBy } from '../../collections.js';
import type { NodeStatus } from '../../engine/nodes/node-status.js';
import type { CheckResult, Finding } from '../../findings/check.js';
import { sample } from '../../text.js';

/** `-o json` prints this as it is. */
export interface SiteVerdict {
  /** Null for the edge nodes that have none. */
  pool: string | null;
  worksOffline: 'yes' | 'at-risk' | 'no';
  /** The checks that say otherwise. */
  checks: string[];
  /** Its nodes that are not converted, or not autonomous. Absent where it has none. */
  unprotected?: string[];
}

const SAYINGS = {
  no: [['red', '✗'], 'would not work offline'],
  'at-risk': [['yellow', '!'], 'may not work offline'],
  yes: [['green', '✓'], 'would work offline'],
} as const;

/** Whether a site can bear an outage. One that is in an outage now is no worse for that. */
const bearsOnOutage = ({ group, name }: CheckResult): boolean =>
  ['Autonomy', 'Offline', 'Hosts'].includes(group) || ['conversions', 'hub-access', 'protection'].includes(name);

const isUnprotected = ({ conversion, autonomy }: NodeStatus): boolean =>
  (conversion !== 'current' && conversion !== 'outdated') || autonomy === 'off';

/**
 * A site is all the workers of its pool, selected or not, and so is a box that has yet to be converted into it. A finding
 * that names no node is about every site.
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

/** Pools that are alike share a line, the worst first. */
export function siteLines(sites: readonly SiteVerdict[], screen: Screen): Line[] {
  if (sites.length === 0) return [];
  const lines = Object.entries(SAYINGS).flatMap(([verdict, [mark, saying]]) => {
    const alike = sites.filter(({ worksOffline }) => worksOffline === verdict);
    return groupBy(alike, ({ checks }) => checks.join(', ')).flatMap(([checks, same]): Line[] => {
      const pools = sample(same.map(({ pool }) => pool ?? '<none>'));
      const unprotected = same.flatMap((site) => site.unprotected ?? []);
      const lack = unprotected.length > 0 ? `; not protected: ${sample(unprotected)}` : '';
      const [first = '', ...rest] = screen.wrap('    ', `${pools} ${saying}${checks && ` [${checks}]`}${lack}`);
      return [['  ', mark, first.slice(3)], ...rest];
    });
  });
  return [[['bold', 'Sites']], ...lines, ''];
}
