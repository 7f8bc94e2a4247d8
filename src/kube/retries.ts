import { ApiError, ConnectionError, hasStatus } from './api-error.js';

const RETRY_FOR_MS = 90_000;
const LONGEST_BACKOFF_MS = 5000;
const FIRST_CONTACT_RETRIES = 3;

/** Whether the same request could fare better later. A denial, by RBAC or by policy, could not. */
export function isTransient(error: unknown): boolean {
  return hasStatus(error, 429, 500, 502, 503, 504) || error instanceof ConnectionError;
}

/** Returns the server's Retry-After, or else an exponential backoff, with jitter to spread parallel requests. */
export function backoffMs(failures: number, error?: unknown): number {
  const asked = error instanceof ApiError ? error.retryAfterMs : undefined;
  return asked || Math.min(100 * 2 ** failures, LONGEST_BACKOFF_MS) * (0.5 + Math.random());
}

/** A server that has never answered is a wrong address far more often than an outage, so it gets few retries. */
export function isWorthRetrying(
  error: unknown,
  { failures, elapsedMs, wasReachable }: { failures: number; elapsedMs: number; wasReachable: boolean },
): boolean {
  if (!isTransient(error) || elapsedMs > RETRY_FOR_MS) return false;
  if (wasReachable) return true;
  const { code } = ((error as Error).cause ?? {}) as NodeJS.ErrnoException;
  return failures < FIRST_CONTACT_RETRIES && (error instanceof ApiError || code === 'ECONNRESET');
}
