import { exposition, oneOfStates, type Sample } from '../../cli/formats/prometheus.js';
import { groupBy } from '../../collections.js';
import type { CheckResult } from '../../findings/check.js';
import type { CheckReport } from './phases.js';

const WORST_FIRST = ['failed', 'warning', 'unchecked', 'ok'];
const SITE_VERDICTS = ['yes', 'at-risk', 'no'];

const statusOf = ({ status, checked }: CheckResult): string => (checked === false ? 'unchecked' : status);

export function checkMetrics({ context, checks, sites = [], horizons = [], pools }: CheckReport): string {
  const statuses = groupBy(checks, ({ group, name }) => `${group} ${name}`).flatMap(([, same]) => {
    const [{ group, name }] = same;
    const worst = WORST_FIRST.find((status) => same.some((check) => statusOf(check) === status)) ?? 'ok';
    return oneOfStates({ group, check: name }, 'status', WORST_FIRST, worst);
  });
  const failed = checks.filter(({ status }) => status === 'failed');
  return exposition('check', context, [
    ['checks_failed', 'Checks that failed.', [[{}, failed.length]]],
    ['check_status', "1 for a check's status.", statuses],
    [
      'site_works_offline',
      '1 for the verdict on whether a pool would work offline.',
      sites.flatMap(({ pool, worksOffline }) =>
        oneOfStates({ pool: pool ?? '' }, 'verdict', SITE_VERDICTS, worksOffline),
      ),
    ],
    [
      'offline_horizon_timestamp_seconds',
      "When the first of a node's certificates ends, and with it an outage that the node could bear.",
      horizons.flatMap(({ name, until }): Sample[] =>
        until === null ? [] : [[{ pool: pools?.get(name) ?? '', node: name }, Date.parse(until) / 1000]],
      ),
    ],
  ]);
}
