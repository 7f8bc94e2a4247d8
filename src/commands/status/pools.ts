import { clip, type Colour, type Line, type Span } from '../../cli/screen.js';
import type { PoolStatus } from './fleet.js';

const [WIDEST_BAR, NARROWEST_BAR] = [20, 6];
const LONGEST_POOL = 18;

interface Column {
  key: Exclude<keyof PoolStatus, 'name'>;
  /** Each state has a character of its own, so the bar reads without colour too. */
  cell?: readonly [Colour, string];
  /** The column is left out if its count is zero in every pool. */
  isRare?: true;
}

const COLUMNS: readonly Column[] = [
  { key: 'converted', cell: ['green', '█'] },
  { key: 'outdated', cell: ['green', '▒'], isRare: true },
  { key: 'pending', cell: ['grey', '░'] },
  { key: 'failed', cell: ['red', 'x'] },
  { key: 'offline', cell: ['yellow', '?'] },
  { key: 'plain', cell: ['grey', '.'], isRare: true },
  { key: 'held', isRare: true },
  { key: 'pilot', isRare: true },
];

/** Renders the table of pools. On a narrow screen the bars shrink first, and then the names. */
export function poolLines(tallies: readonly PoolStatus[], rows: number, screenWidth: number): Line[] {
  if (tallies.length === 0) return [];
  const pools = tallies.map((pool) => ({ ...pool, pending: pool.pending - pool.outdated }));
  const worstFirst = pools.toSorted(
    (a, b) =>
      b.failed - a.failed ||
      b.offline - a.offline ||
      b.pending - a.pending ||
      b.outdated - a.outdated ||
      b.held + b.pilot - a.held - a.pilot,
  );
  const shown = pools.length <= rows ? pools : [...worstFirst.slice(0, rows - 1), sumOf(worstFirst.slice(rows - 1))];
  const columns = COLUMNS.filter(({ key, isRare }) => !isRare || pools.some((pool) => pool[key] > 0));
  const titles = columns.map(({ key, cell }) => `${cell?.[1] ?? ''}${key.toUpperCase()}`);
  const room = screenWidth - titles.join(' ').length - 1;
  const names = shown.map(({ name }) =>
    clip(name ?? '<none>', room === Infinity ? room : Math.min(LONGEST_POOL, Math.max(room, 8))),
  );
  const width = Math.max(4, ...names.map(({ length }) => length));
  const barWidth = room - width > NARROWEST_BAR ? Math.min(room - width - 1, WIDEST_BAR) : 0;
  return [
    '',
    [['bold', `${'POOL'.padEnd(width + (barWidth && barWidth + 1))} ${titles.join(' ')}`]],
    ...shown.map((pool, row): Line => {
      const counts = columns.map(({ key }, index) => String(pool[key]).padStart(titles[index]?.length ?? 0));
      return [
        (names[row] ?? '').padEnd(width),
        ...(barWidth ? [' ', ...barOf(pool, barWidth)] : []),
        ` ${counts.join(' ')}`,
      ];
    }),
  ];
}

function sumOf(pools: readonly PoolStatus[]): PoolStatus {
  const sums = COLUMNS.map(({ key }) => [key, pools.reduce((total, pool) => total + pool[key], 0)]);
  return { ...Object.fromEntries(sums), name: `(${pools.length} more)` } as PoolStatus;
}

/** Draws a pool's bar. One failed node in thousands still gets a cell, at the cost of the largest shares. */
function barOf(pool: PoolStatus, width: number): Span[] {
  const states = COLUMNS.flatMap(({ key, cell }) => (cell ? [{ cell, nodes: pool[key] }] : []));
  const total = states.reduce((sum, { nodes }) => sum + nodes, 0);
  const cells = states.map(({ nodes }) => Math.ceil((nodes * width) / total));
  for (let excess = cells.reduce((sum, cell) => sum + cell) - width; excess > 0; excess--) {
    const most = Math.max(...cells);
    cells[cells.indexOf(most)] = most - 1;
  }
  return states.map(({ cell: [colour, mark] }, index) => [colour, mark.repeat(cells[index] ?? 0)]);
}
