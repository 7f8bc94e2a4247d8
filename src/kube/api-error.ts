import { messageOf, YurtctlError } from '../errors.js';

const HINTS: Record<number, string> = {
  401: "The server did not accept the kubeconfig's credentials. Log in again, or pass another --kubeconfig.",
  403: 'Use credentials that are allowed to do this, or change the policy that denies it.',
};

/** The API server answered with an error status. */
export class ApiError extends YurtctlError {
  constructor(
    readonly status: number,
    request: string,
    readonly detail: string,
    readonly retryAfterMs?: number,
  ) {
    super(
      status === 401 ? 'Unauthorized' : status === 403 ? 'Forbidden' : 'ApiError',
      `${request} failed (${status}): ${detail}`,
      HINTS[status] ?? 'Remove the cause that the server names, then run the same command again.',
    );
  }
}

/** The API server could not be reached, or sent no usable answer. */
export class ConnectionError extends YurtctlError {
  constructor(server: string, cause: unknown) {
    const code = (cause as NodeJS.ErrnoException).code ?? '';
    const hint = /CERT|SIGNATURE|SSL|TLS|PEM|EPROTO/.test(code)
      ? "Check the kubeconfig's certificate authority, client certificate and server name."
      : 'Check the address, your network and that the API server is up.';
    super('Unreachable', `Cannot reach ${server}: ${messageOf(cause).trim() || code}`, hint, { cause });
  }
}

export function hasStatus(error: unknown, ...statuses: number[]): error is ApiError {
  return error instanceof ApiError && statuses.includes(error.status);
}

/** Returns undefined in place of an error with one of these statuses. */
export async function unlessStatus<T>(request: Promise<T>, ...statuses: number[]): Promise<T | undefined> {
  try {
    return await request;
  } catch (error) {
    if (hasStatus(error, ...statuses)) return undefined;
    throw error;
  }
}

/** A list that was asked for in protobuf came in another format, or in part. */
export class UnreadableList extends Error {}

/** Swallows a protobuf list's error only if a JSON list may succeed. Rethrows others, such as a decoding bug. */
export function unlessJsonMayServe(error: unknown): undefined {
  const isOfTransport = error instanceof YurtctlError || (error as NodeJS.ErrnoException).code === 'ECONNRESET';
  if (isOfTransport || error instanceof UnreadableList) return undefined;
  throw error;
}
