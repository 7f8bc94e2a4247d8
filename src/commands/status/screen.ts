import { clip, type Line, type Span } from '../../cli/screen.js';
import { describeDrill } from '../../cluster/nodes/drill-record.js';
import { groupBy } from '../../collections.js';
import { FEATURES, SITE_SETTINGS } from '../../settings/site.js';
import { count } from '../../text.js';
import type { FleetStatus, PoolStatus } from './fleet.js';

const BAR_WIDTH = 20;
const LONGEST_POOL = 18;
const LONGEST_NODE = 28;

// Each state has a character of its own, so the bar reads without colour too.
const STATES = [
  { state: 'converted', colour: 'green', mark: '█' },
  { state: 'pending', colour: 'grey', mark: '░' },
  { state: 'failed', colour: 'red', mark: 'x' },
  { state: 'offline', colour: 'yellow', mark: '?' },
] as const;

/** At most `rows` lines, for a fleet of any size. */
export function statusLines(fleet: FleetStatus, columns: number, rows: number): Line[] {
  const {
    context,
    kubernetes,
    release,
    components,
    nodeCounts: nodes,
    features,
    pools,
    run,
    attention,
    drills,
  } = fleet;
  const field = (name: string, value: string, colour?: 'red'): Line => {
    const text = clip(value, columns - 12);
    return [['bold', name.padEnd(12)], colour ? [colour, text] : text];
  };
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
    field('Run', run ? `${count(run.jobs, 'Job')} running, by ${run.holder}` : 'none in progress'),
  ];

  // Each section costs a blank line and a heading. They share the rest, and one may use what the other leaves.
  const room = Math.max(rows - head.length - 4, 4);
  const poolRows = Math.min(pools.length, Math.max(Math.ceil(room / 2), room - attention.length));
  const lines = [...head, ...poolLines(pools, poolRows), ...attentionLines(attention, room - poolRows, columns)];
  return [...lines, ...drillLines(drills, rows - lines.length - 2, columns)];
}

function tallyDrills(drills: FleetStatus['drills'], edge: number): string {
  const tallies = groupBy(drills, ({ verdict }) => verdict).map(([verdict, same]) => `${same.length} ${verdict}`);
  return [...tallies, ...(edge > drills.length ? [`${edge - drills.length} never drilled`] : [])].join(', ');
}

/** They take the rows that the other sections leave. */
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

function describeFeatures(features: NonNullable<FleetStatus['features']>, edge: number): string {
  return FEATURES.map((key) => {
    const { enabled, nodes } = features[key];
    return `${SITE_SETTINGS[key].name} ${!enabled ? 'off' : nodes === edge ? 'on' : `${nodes}/${edge}`}`;
  }).join(', ');
}

function poolLines(pools: readonly PoolStatus[], rows: number): Line[] {
  if (pools.length === 0) return [];
  const worstFirst = pools.toSorted((a, b) => b.failed - a.failed || b.offline - a.offline || b.pending - a.pending);
  const shown = pools.length <= rows ? pools : [...worstFirst.slice(0, rows - 1), sumOf(worstFirst.slice(rows - 1))];
  const names = shown.map(({ name }) => clip(name ?? '<none>', LONGEST_POOL));
  const width = Math.max(4, ...names.map(({ length }) => length));
  const heading = STATES.map(({ state, mark }) => `${mark}${state.toUpperCase()}`);
  return [
    '',
    [['bold', `${'POOL'.padEnd(width + BAR_WIDTH + 1)} ${heading.join(' ')}`]],
    ...shown.map((pool, index): Line => {
      const counts = STATES.map(({ state }) => String(pool[state]).padStart(state.length + 1));
      return [`${(names[index] ?? '').padEnd(width)} `, ...barOf(pool), ` ${counts.join(' ')}`];
    }),
  ];
}

function sumOf(pools: readonly PoolStatus[]): PoolStatus {
  const sum = (state: (typeof STATES)[number]['state']): number =>
    pools.reduce((total, pool) => total + pool[state], 0);
  return {
    name: `(${pools.length} more)`,
    converted: sum('converted'),
    pending: sum('pending'),
    failed: sum('failed'),
    offline: sum('offline'),
  };
}

/** One failed node in thousands still gets a cell, at the cost of the largest share. */
function barOf(pool: PoolStatus): Span[] {
  const total = STATES.reduce((sum, { state }) => sum + pool[state], 0);
  const cells = STATES.map(({ state }) => Math.ceil((pool[state] * BAR_WIDTH) / total));
  const excess = cells.reduce((sum, cell) => sum + cell) - BAR_WIDTH;
  const largest = cells.indexOf(Math.max(...cells));
  return STATES.map(({ colour, mark }, index) => [
    colour,
    mark.repeat((cells[index] ?? 0) - (index === largest ? excess : 0)),
  ]);
}

function attentionLines(attention: FleetStatus['attention'], rows: number, columns: number): Line[] {
  if (attention.length === 0) return [];
  const shown = attention.slice(0, rows);
  const width = Math.min(Math.max(...shown.map(({ name }) => name.length)), LONGEST_NODE);
  const amount = shown.length < attention.length ? `${shown.length} of ${attention.length}` : `${shown.length}`;
  return [
    '',
    [['bold', `NEEDS ATTENTION (${amount})`], '  `yurtctl get nodes NAME` has the remedy'],
    ...shown.map(({ name, state, problem }): Line => [
      `${clip(name, width).padEnd(width)}  `,
      [state === 'failed' ? 'red' : 'yellow', state.padEnd(7)],
      `  ${clip(problem?.message ?? '', columns - width - 11)}`,
    ]),
  ];
}
