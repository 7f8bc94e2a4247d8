import { createHash } from 'node:crypto';

/** A short digest of JSON data. Key order counts. Stored in clusters, so the method must not change. */
export function shortHash(data: unknown): string {
  return createHash('sha256').update(JSON.stringify(data)).digest('hex').slice(0, 12);
}
