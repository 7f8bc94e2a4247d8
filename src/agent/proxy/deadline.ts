export const USUAL_DEADLINES = { shortestMs: 3000, longestMs: 20_000, whileOverdueMs: 500 };
const LATENCY_FACTOR = 3;

/** An adaptive timeout for the API server's responses, based on how long the last one took. */
export class Deadline {
  private lastMs = 0;
  /** Whether a request has run out of time since the last answer came. */
  private isOverdue = false;

  constructor(private readonly limits = USUAL_DEADLINES) {}

  /**
   * Returns undefined on timeout. The work goes on, and its duration shows how slow the link is. A read that the cache
   * can answer (`hasStandby`) loses nothing by a timeout, so it gets a third of the time.
   */
  race<T>(work: Promise<T>, { hasStandby = false } = {}): Promise<T | undefined> {
    const { shortestMs, longestMs, whileOverdueMs } = this.limits;
    const usualMs = Math.min(Math.max(LATENCY_FACTOR * this.lastMs, shortestMs), longestMs);
    const startedAt = performance.now();
    return new Promise((resolve, reject) => {
      const giveUp = (): void => {
        this.isOverdue ||= !hasStandby;
        resolve(undefined);
      };
      const timer = setTimeout(giveUp, this.isOverdue ? whileOverdueMs : usualMs / (hasStandby ? LATENCY_FACTOR : 1));
      void work.then(resolve, reject).finally(() => {
        clearTimeout(timer);
        [this.lastMs, this.isOverdue] = [performance.now() - startedAt, false];
      });
    });
  }
}
