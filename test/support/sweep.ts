import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { ROOT } from './yurtctl.js';

/** YURTCTL_SEED, or else the commit, so that one commit has one result. Outside a git checkout it is 0. */
export function sweepSeed(): string {
  if (process.env.YURTCTL_SEED) return process.env.YURTCTL_SEED;
  const { status, stdout } = spawnSync('git', ['rev-parse', 'HEAD'], { cwd: ROOT, encoding: 'utf8' });
  return status === 0 ? stdout.slice(0, 7) : '0';
}

/**
 * The points of an exhaustive sweep to visit in this run, in their own order: `count` of them by the seed,
 * or every one with YURTCTL_SWEEP=all.
 */
export function sampleOf<T>(points: readonly T[], count: number): T[] {
  const { YURTCTL_SWEEP: sweep } = process.env;
  if (sweep && sweep !== 'all') throw new Error(`YURTCTL_SWEEP is "${sweep}"; set it to "all", or leave it unset.`);
  if (sweep || points.length <= count) return [...points];

  const seed = sweepSeed();
  process.stderr.write(`Sweeping ${count} of ${points.length} points; repeat with YURTCTL_SEED=${seed}\n`);
  return points
    .map((point, index) => ({ point, index, rank: createHash('sha256').update(`${seed}/${index}`).digest() }))
    .sort((a, b) => Buffer.compare(a.rank, b.rank))
    .slice(0, count)
    .sort((a, b) => a.index - b.index)
    .map(({ point }) => point);
}

/** Gives numbers from 0 up to 1, the same ones for one seed and purpose. */
export function seededRandom(purpose: string): () => number {
  const seed = sweepSeed();
  let count = 0;
  return () => createHash('sha256').update(`${seed}/${purpose}/${count++}`).digest().readUInt32BE() / 2 ** 32;
}
