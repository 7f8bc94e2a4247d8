/** A span of time in Unix seconds. */
export type Interval = readonly [from: number, to: number];

/** Merges and sorts intervals. Those that are at most `gap` seconds apart become one. */
export function union(intervals: readonly Interval[], gap = 0): Interval[] {
  const joined: [number, number][] = [];
  for (const [from, to] of intervals.toSorted(([a], [b]) => a - b)) {
    const last = joined.at(-1);
    if (last && from <= last[1] + gap) last[1] = Math.max(last[1], to);
    else joined.push([from, to]);
  }
  return joined;
}

/** The times that lie in each of the sets. */
export function intersection(...sets: readonly (readonly Interval[])[]): Interval[] {
  const both = (one: readonly Interval[], other: readonly Interval[]): Interval[] =>
    one
      .flatMap(([a, b]) => other.map(([c, d]): Interval => [Math.max(a, c), Math.min(b, d)]))
      .filter(([from, to]) => from < to);
  const [first = [], ...rest] = sets.map((set) => union(set));
  return rest.reduce(both, first);
}

export const secondsIn = (intervals: readonly Interval[]): number =>
  union(intervals).reduce((sum, [from, to]) => sum + to - from, 0);
