import { setTimeout as sleep } from 'node:timers/promises';

const DEFAULT_TIMEOUT_MS = 120_000;
// For the tier on virtual machines, which may be emulated. There each probe takes much of a host's time.
const SLOWNESS = Number(process.env.YURTCTL_SLOWNESS ?? 1);
const LONGEST_PAUSE_MS = 500 * SLOWNESS;
// A wait that has lasted long is probed less often: the pause is at least this part of the time so far.
const PAUSE_PER_WAITED = 1 / 20;
const LONGEST_REST_MS = 2000 * SLOWNESS;
const EXPIRED = Symbol('expired');

type Probed<T> = T | undefined | false;

/** Polls until the probe gives anything but undefined or false. A probe that throws is tried again. */
export async function waitFor<T>(
  what: string,
  probe: () => Promise<Probed<T>> | Probed<T>,
  { timeoutMs = DEFAULT_TIMEOUT_MS }: { timeoutMs?: number } = {},
): Promise<T> {
  let timer: NodeJS.Timeout | undefined;
  // Raced against each probe, so that one which hangs cannot outlive the deadline.
  const deadline = new Promise<typeof EXPIRED>(
    (resolve) => (timer = setTimeout(resolve, timeoutMs * SLOWNESS, EXPIRED)),
  );
  const firstAt = Date.now();
  let lastError: unknown;
  try {
    for (let pauseMs = 25; ; pauseMs = Math.min(pauseMs * 1.5, LONGEST_PAUSE_MS)) {
      const startedAt = Date.now();
      try {
        const result = await Promise.race([probe(), deadline]);
        if (result === EXPIRED) break;
        if (result !== undefined && result !== false) return result as T;
      } catch (error) {
        lastError = error;
      }
      // A costly probe rests for as long as it took, so that it does not starve what it is waiting for.
      const earnedMs = Math.max(Date.now() - startedAt, (Date.now() - firstAt) * PAUSE_PER_WAITED);
      const restMs = Math.max(pauseMs, Math.min(earnedMs, LONGEST_REST_MS));
      if ((await Promise.race([sleep(restMs), deadline])) === EXPIRED) break;
    }
  } finally {
    clearTimeout(timer);
  }
  const detail = lastError === undefined ? '' : `; last error: ${(lastError as Error).message ?? lastError}`;
  throw new Error(`Timed out after ${(timeoutMs * SLOWNESS) / 1000} s waiting for ${what}${detail}`, {
    cause: lastError,
  });
}
