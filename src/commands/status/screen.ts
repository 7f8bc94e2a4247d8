import { clip, type Line } from '../../cli/screen.js';
import { describeDrill } from '../../cluster/nodes/drill-record.js';
import { groupBy } from '../../collections.js';
import { FEATURES, SITE_SETTINGS } from '../../settings/site.js';
import { count, shortList } from '../../text.js';
import { describeBehind } from './behind.js';
import { describeDecisions } from './decisions.js';
import type { FleetStatus } from './fleet.js';
import { poolLines } from './pools.js';

const LONGEST_NODE = 28;
const OUTAGES = { node: 'this node alone, not its site', site: 'its whole site is dark' };

type Troubled = FleetStatus['attention'][number] & { isDrilled?: boolean };

/** Renders any fleet in at most `rows` lines. With `isLong`, all pools, hubs and holds are listed beyond that limit. */
export function statusLines(fleet: FleetStatus, columns: number, rows: number, isLong = false): Line[] {
  const { context, kubernetes, release, components, nodeCounts: nodes, features, pools, run, drills } = fleet;
  const attention = attentionOf(fleet);
  const field = (name: string, value: string, colour?: 'red'): Line => {
    const text = clip(value, columns - 12);
    return [['bold', name.padEnd(12)], colour ? [colour, text] : text];
  };
  const listed = ([name, values]: [string, string[]]): Line[] =>
    isLong || values.length < 2
      ? values.map((value, index) => field(index === 0 ? name : '', value))
      : [field(name, `${values.length}: ${values.join('; ')}`)];
  const head = [
    field('Cluster', `${context}, Kubernetes ${kubernetes}`),
    field('OpenYurt', release ?? 'not converted by yurtctl; `yurtctl check` says whether it can be'),
    ...components.map(({ name, ready, wanted, problem }, index) =>
      field(
        index === 0 ? 'Components' : '',
        `${name} ${ready}/${wanted} ready${problem ? `: ${problem}` : ''}`,
        problem ? 'red' : undefined,
      ),
    ),
    field(
      'Nodes',
      `${nodes.total}: ${nodes.edge} edge, ${nodes.cloud} cloud, ${nodes.total - nodes.edge - nodes.cloud} other`,
    ),
    ...(features ? [field('Offline', describeFeatures(features, nodes.edge))] : []),
    ...(drills.length > 0 ? [field('Drills', tallyDrills(drills, nodes.edge))] : []),
    ...listed(['Hubs', fleet.hubs.map(({ image, nodes }) => `${image} on ${count(nodes, 'node')}`)]),
    ...describeBehind(fleet.behind).map((line, index) => field(index === 0 ? 'Behind' : '', line)),
    ...describeDecisions(fleet).flatMap(listed),
    ...listed(['Empty pools', fleet.emptyPools[0] ? [shortList(fleet.emptyPools, isLong ? Infinity : 5)] : []]),
    field('Run', run ? `${count(run.jobs, 'Job')} running, by ${run.holder}` : 'none in progress'),
  ];

  if (isLong) {
    const rest = attentionLines(attention, rows, columns);
    return [
      ...head,
      ...poolLines(pools, Infinity, columns),
      ...rest,
      ...drillLines(drills, rows - rest.length, columns),
    ];
  }
  // Pools and troubled nodes each need a blank line and a heading. They share the rest; one may use the other's spare.
  const room = Math.max(rows - head.length - 4, 4);
  const poolRows = Math.min(pools.length, Math.max(Math.ceil(room / 2), room - attention.length));
  const lines = [
    ...head,
    ...poolLines(pools, poolRows, columns),
    ...attentionLines(attention, room - poolRows, columns),
  ];
  return [...lines, ...drillLines(drills, rows - lines.length - 2, columns)];
}

function tallyDrills(drills: FleetStatus['drills'], edge: number): string {
  const tallies = groupBy(drills, ({ verdict }) => verdict).map(([verdict, same]) => `${same.length} ${verdict}`);
  return [...tallies, ...(edge > drills.length ? [`${edge - drills.length} never drilled`] : [])].join(', ');
}

/** Lists the last drills, in the rows that the other sections leave. */
function drillLines(drills: FleetStatus['drills'], rows: number, columns: number): Line[] {
  const shown = drills.slice(0, Math.max(rows, 0));
  if (shown.length === 0) return [];
  const width = Math.min(Math.max(...shown.map(({ name }) => name.length)), LONGEST_NODE);
  const rest = shown.length < drills.length ? ` (${shown.length} of ${drills.length})` : '';
  return [
    '',
    [['bold', `LAST DRILL${rest}`], rest && '  `yurtctl get nodes -o wide` has all'],
    ...shown.map(
      (drill) => `${clip(drill.name, width).padEnd(width)}  ${clip(describeDrill(drill), columns - width - 2)}`,
    ),
  ];
}

/** Names only the features that some node lacks, to fit one line. A feature that is off by default is not missed. */
function describeFeatures(features: NonNullable<FleetStatus['features']>, edge: number): string {
  const expected = FEATURES.filter((key) => SITE_SETTINGS[key].initial || features[key].enabled);
  const lacking = expected.flatMap((key) => {
    const { enabled, nodes } = features[key];
    return enabled && nodes === edge ? [] : [`${SITE_SETTINGS[key].name} ${enabled ? `${nodes}/${edge}` : 'off'}`];
  });
  const isolation = features.isolatedSites.enabled && features.isolatedSites.nodes === edge ? ['sites isolated'] : [];
  const rest =
    lacking.length === 0 ? ['every site feature on'] : lacking.length < expected.length ? ['the rest on'] : [];
  return [...isolation, ...lacking, ...rest].join(', ');
}

/** Orders the nodes that need attention. The offline ones come last, since there may be thousands. */
function attentionOf({ attention, failures, misplaced, cordoned, drills }: FleetStatus): Troubled[] {
  const listed = new Set(attention.map(({ name }) => name));
  const others = [...new Map([...failures, ...misplaced, ...cordoned].map((node) => [node.name, node])).values()];
  const inState = (wanted: string): Troubled[] => attention.filter(({ state }) => state === wanted);
  const drilled = new Set(drills.filter(({ verdict }) => verdict === 'running').map(({ name }) => name));
  const offline = inState('offline').map((node) => ({ ...node, isDrilled: drilled.has(node.name) }));
  return [...inState('failed'), ...others.filter(({ name }) => !listed.has(name)), ...offline];
}

function troubleOf({
  state,
  problem,
  offlineSince,
  conversion,
  lastFailure,
  misplaced,
  outage,
  cordoned,
  isDrilled,
}: Troubled): [string, string] {
  if (isDrilled) return ['drill', 'a drill has cut it off, and ends by itself'];
  if (state === 'offline' && offlineSince) {
    const left = { none: 'not converted', outdated: 'outdated', reverting: 'a revert waits for it' }[
      conversion as string
    ];
    const other = problem?.reason === 'NotReady' ? left : problem?.message;
    return [
      state,
      [`since ${offlineSince}`, cordoned && 'cordoned', outage && OUTAGES[outage], other].filter(Boolean).join('; '),
    ];
  }
  if (problem) return [state, problem.message];
  // If the node is now up to date, its last failure is only history.
  if (lastFailure)
    return [
      conversion === 'current' ? 'earlier' : 'failed',
      `${lastFailure.command} ${conversion === 'current' ? 'failed ' : ''}at ${lastFailure.at}: ${lastFailure.message}`,
    ];
  return misplaced
    ? ['astray', `its label names pool ${misplaced.pool}`]
    : ['cordon', 'it is cordoned, until `kubectl uncordon`'];
}

function attentionLines(attention: readonly Troubled[], rows: number, columns: number): Line[] {
  if (attention.length === 0) return [];
  const shown = attention.slice(0, rows);
  const width = Math.min(Math.max(...shown.map(({ name }) => name.length)), LONGEST_NODE);
  const amount = shown.length < attention.length ? `${shown.length} of ${attention.length}` : `${shown.length}`;
  return [
    '',
    [['bold', `NEEDS ATTENTION (${amount})`], '  `yurtctl get nodes NAME` has the remedy'],
    ...shown.map((node): Line => {
      const [word, message] = troubleOf(node);
      return [
        `${clip(node.name, width).padEnd(width)}  `,
        [word === 'failed' ? 'red' : 'yellow', word.padEnd(7)],
        `  ${clip(message, columns - width - 11)}`,
      ];
    }),
  ];
}
