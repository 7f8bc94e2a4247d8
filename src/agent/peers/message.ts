import * as v from 'valibot';
import { nodeReport } from '../endpoints/site.js';
import { isRange } from '../network.js';

/** One line of the channel. An empty line is a heartbeat, and one of another format counts as silence. */
export const peerMessage = v.object({
  format: v.literal(1),
  pool: v.string(),
  podRanges: v.pipe(v.array(v.pipe(v.string(), v.check(isRange))), v.maxLength(2)),
  report: nodeReport,
});

export type PeerMessage = v.InferOutput<typeof peerMessage>;

/** A site is a few boxes. Beyond this many, a node on the same LAN counts as elsewhere. */
export const MOST_PEERS = 16;
