import { formatDuration } from '../../duration.js';
import { usageError } from '../../errors.js';
import type { Problem } from '../../results.js';
import { isoSeconds } from '../../text.js';
import { OUTSIDE_WINDOW } from '../nodes/skip-reasons.js';
import { nextOpening, staysOpen, type Window } from './window.js';

/** The maintenance windows in which each pool's nodes may be changed. No windows means at any time. */
export class Schedule {
  /** The time that a node needs in a window: one Job timeout for its servant to start, and one to work. */
  private readonly needMs: number;
  /** A cache of next openings, keyed by the windows' text, which many pools share. */
  private readonly openings = new Map<string, number | undefined>();

  constructor(
    jobTimeoutMs: number,
    private readonly windows: readonly Window[] = [],
    private readonly byPool: ReadonlyMap<string, readonly Window[]> = new Map(),
  ) {
    this.needMs = 2 * jobTimeoutMs;
  }

  requireLongEnough(now: number): void {
    const short = [this.windows, ...this.byPool.values()].find((own) => own.length > 0 && !this.openingOf(own, now));
    if (!short) return;
    throw usageError(
      `The window ${textOf(short)} is shorter than the ${formatDuration(this.needMs)} that a node may take`,
      "Lengthen the window, or lower convert's --wait-servant-job-timeout. A node needs twice that timeout.",
    );
  }

  allows(pool: string | undefined, now: number): boolean {
    const windows = this.windowsOf(pool);
    return windows.length === 0 || staysOpen(windows, now, this.needMs);
  }

  whyNot(pool: string | undefined, now: number): Problem | undefined {
    if (this.allows(pool, now)) return undefined;
    const windows = this.windowsOf(pool);
    const opening = isoSeconds(this.openingOf(windows, now) ?? now);
    return {
      reason: OUTSIDE_WINDOW,
      message: `its window, ${textOf(windows)}, has no time for it until ${opening}`,
      hint: 'Run the same command again then, or wait for it with --follow. --window always goes past it. With --skip-unready this is no failure.',
    };
  }

  private windowsOf(pool = ''): readonly Window[] {
    return this.byPool.get(pool) ?? this.windows;
  }

  private openingOf(windows: readonly Window[], now: number): number | undefined {
    const key = textOf(windows);
    if ((this.openings.get(key) ?? 0) <= now) this.openings.set(key, nextOpening(windows, now, this.needMs));
    return this.openings.get(key);
  }
}

function textOf(windows: readonly Window[]): string {
  return windows.map(({ text }) => text).join(' or ');
}
