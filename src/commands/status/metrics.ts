import { exposition, oneOfStates, type Sample } from '../../cli/formats/prometheus.js';
import type { FleetStatus } from './fleet.js';

const STATES = ['converted', 'pending', 'failed', 'offline', 'plain'] as const;
const VERDICTS = ['passed', 'failed', 'running', 'uncollected', 'overdue'];

export function statusMetrics({
  context,
  kubernetes,
  release,
  pools,
  components,
  run,
  drills,
  outageTotals,
}: FleetStatus): string {
  const byPool = (key: 'outdated' | 'held' | 'pilot'): Sample[] =>
    pools.map((pool) => [{ pool: pool.name ?? '' }, pool[key]]);
  const byComponent = (key: 'ready' | 'wanted'): Sample[] =>
    components.map((component) => [{ component: component.name }, component[key]]);
  const bySite = (key: 'outages' | 'offlineSeconds' | 'downSeconds'): Sample[] =>
    outageTotals.map((totals) => [{ site: totals.site }, totals[key]]);
  const drilled = drills.map((drill) => ({ ...drill, labels: { pool: drill.pool ?? '', node: drill.name } }));
  return exposition('status', context, [
    ['cluster_info', "The cluster's versions.", [[{ kubernetes, openyurt: release ?? '' }, 1]]],
    [
      'nodes',
      'Edge nodes, and those that are to be, by pool and state.',
      pools.flatMap((pool) => STATES.map((state): Sample => [{ pool: pool.name ?? '', state }, pool[state]])),
    ],
    ['nodes_outdated', 'Pending nodes whose host has older settings or programs.', byPool('outdated')],
    ['nodes_held', 'Nodes under a hold.', byPool('held')],
    ['nodes_in_pilot', 'Nodes of the pilot.', byPool('pilot')],
    ['component_ready_pods', 'Ready pods of a shared component.', byComponent('ready')],
    ['component_wanted_pods', 'Pods that a shared component should have.', byComponent('wanted')],
    ['site_outages', "A site's outages that ended in the last day, or still last.", bySite('outages')],
    ['site_offline_seconds', 'For how long it had no uplink in the last day.', bySite('offlineSeconds')],
    ['site_down_seconds', 'For how long one of its Services was down in the last day.', bySite('downSeconds')],
    ['run_in_progress', 'Whether a run holds the lock.', [[{}, run !== null]]],
    [
      'last_drill_timestamp_seconds',
      "When a node's last drill began.",
      drilled.map(({ labels, startedAt }) => [labels, Math.floor(Date.parse(startedAt) / 1000)]),
    ],
    [
      'last_drill_verdict',
      "1 for the verdict of a node's last drill.",
      drilled.flatMap(({ labels, verdict }) => oneOfStates(labels, 'verdict', VERDICTS, verdict)),
    ],
  ]);
}
