import { createHash, randomInt } from 'node:crypto';

/**
 * The points of an exhaustive sweep to visit in this run, in their own order: `count` of them by a printed seed,
 * which YURTCTL_SEED=N fixes, or every one with YURTCTL_SWEEP=all.
 */
export function sampleOf<T>(points: readonly T[], count: number): T[] {
  const { YURTCTL_SWEEP: sweep, YURTCTL_SEED: fixedSeed } = process.env;
  if (sweep && sweep !== 'all') throw new Error(`YURTCTL_SWEEP is "${sweep}"; set it to "all", or leave it unset.`);
  if (sweep || points.length <= count) return [...points];

  const seed = fixedSeed || String(randomInt(1_000_000));
  process.stderr.write(`Sweeping ${count} of ${points.length} points; repeat with YURTCTL_SEED=${seed}\n`);
  return points
    .map((point, index) => ({ point, index, rank: createHash('sha256').update(`${seed}/${index}`).digest() }))
    .sort((a, b) => Buffer.compare(a.rank, b.rank))
    .slice(0, count)
    .sort((a, b) => a.index - b.index)
    .map(({ point }) => point);
}
