import * as v from 'valibot';
import { formatDuration } from '../../duration.js';
import { CERTIFICATES } from '../../releases/keys.js';
import { parseJson } from '../../stored.js';
import { isoSeconds } from '../../text.js';
import { nodesBehindHubs } from './conversion.js';
import type { NodeInfo } from './nodes.js';

export const DAY_MS = 86_400_000;

// The annotation with a host's certificate expiries, written by templates/servant/certificates.sh.
const certificateEnds = v.object({
  format: v.literal(1),
  ends: v.record(
    v.pipe(v.string(), v.regex(/^[a-z-]{1,30}$/)),
    v.pipe(v.string(), v.transform(Date.parse), v.finite()),
  ),
});

/** How long a node could stay offline from now. `-o json` prints this as it is. */
export interface Horizon {
  /** Rounded down to a tenth, and negative once it has passed. */
  days: number;
  until: string;
  /** The certificate that expires first. */
  certificate: string;
}

/** Returns undefined if the node is not on a hub, or its host has not reported its certificates. */
export function horizonOf(node: NodeInfo, now: number): Horizon | undefined {
  return nodesBehindHubs([node]).length > 0 ? horizonIn(node.annotations[CERTIFICATES], now) : undefined;
}

export function horizonIn(told: string | undefined, now: number): Horizon | undefined {
  const parsed = v.safeParse(certificateEnds, parseJson(told));
  const [first] = parsed.success ? Object.entries(parsed.output.ends).sort(([, a], [, b]) => a - b) : [];
  if (!first) return undefined;
  const [certificate, end] = first;
  return { days: Math.floor(((end - now) / DAY_MS) * 10) / 10, until: isoSeconds(end), certificate };
}

export function describeHorizon({ days, certificate }: Horizon): string {
  return `${days < 0 ? 'expired' : `${days < 10 ? days : Math.floor(days)}d`} (${certificate})`;
}

export function formatSpan(ms: number): string {
  return ms % DAY_MS === 0 ? `${ms / DAY_MS}d` : formatDuration(ms);
}
