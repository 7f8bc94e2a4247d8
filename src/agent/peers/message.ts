import * as v from 'valibot';
import { nodeReport } from '../endpoints/site.js';
import { isRange } from '../network.js';

/** A message between peers: one line of JSON. An empty line is a heartbeat, and another format counts as silence. */
export const peerMessage = v.object({
  format: v.literal(1),
  pool: v.string(),
  podRanges: v.pipe(v.array(v.pipe(v.string(), v.check(isRange))), v.maxLength(2)),
  report: nodeReport,
});

export type PeerMessage = v.InferOutput<typeof peerMessage>;

/** A site has only a few hosts. Beyond this many peers, a node on the same LAN counts as remote. */
export const MOST_PEERS = 16;
