import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import pMap, { pMapSkip } from 'p-map';
import { Interruption } from './errors.js';

/** Sleeps, but wakes early and without an error when the signal fires. */
export async function pause(ms: number, signal?: AbortSignal): Promise<void> {
  await sleep(ms, undefined, { signal }).catch(() => undefined);
}

/** Calls `look` at once, and again after each pause, until the signal fires. */
export async function repeat(pauseMs: number, signal: AbortSignal, look: () => Promise<void>): Promise<void> {
  while (!signal.aborted) {
    await look();
    await pause(pauseMs, signal);
  }
}

/** Returns a signal that fires with the first of these. It takes any number of listeners without a leak warning. */
export function anySignal(...signals: AbortSignal[]): AbortSignal {
  const signal = AbortSignal.any(signals);
  setMaxListeners(0, signal);
  return signal;
}

/** The first signal aborts the controller, and the second ends the process. */
export function trapSignals(controller: AbortController): AbortSignal {
  let wasSignalled = false;
  // Each pass of --follow adds a listener to this signal.
  setMaxListeners(0, controller.signal);
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP'] as const) {
    process.on(name, () => {
      const interruption = new Interruption(name);
      if (wasSignalled) process.exit(interruption.exitCode);
      wasSignalled = true;
      controller.abort(interruption);
    });
  }
  return controller.signal;
}

/** Maps with at most `concurrency` calls in flight. After an error it starts no more, and lets the others end first. */
export async function mapConcurrently<T, R>(
  items: readonly T[],
  concurrency: number,
  work: (item: T) => Promise<R>,
): Promise<R[]> {
  const errors: unknown[] = [];
  const attempt = async (item: T): Promise<R | typeof pMapSkip> => {
    try {
      return errors.length > 0 ? pMapSkip : await work(item);
    } catch (error) {
      errors.push(error);
      return pMapSkip;
    }
  };
  const results = await pMap(items, attempt, { concurrency: Math.max(concurrency, 1) });
  if (errors.length > 0) throw errors[0];
  return results;
}

/** Polls with backoff until `probe` returns true. Returns false if the deadline or the signal comes first. */
export async function pollUntil(
  probe: () => Promise<boolean>,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<boolean> {
  const deadline = Date.now() + timeoutMs;
  for (let delayMs = 100; !(await probe()); delayMs = Math.min(delayMs * 1.5, 2000)) {
    if (signal.aborted || Date.now() >= deadline) return false;
    await pause(Math.min(delayMs, deadline - Date.now()), signal);
  }
  return true;
}
