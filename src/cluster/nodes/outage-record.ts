import * as v from 'valibot';
import { OUTAGES } from '../../releases/keys.js';
import { parseJson } from '../../stored.js';
import type { NodeInfo } from './nodes.js';

export const OUTAGES_FORMAT = 1;
/** Every watcher of Nodes receives the outage record, so it is kept to about this many characters. */
export const LONGEST_RECORD = 4096;
const LAST_SECOND = 2 ** 33;

const time = v.pipe(v.number(), v.integer(), v.minValue(0), v.maxValue(LAST_SECOND));
const name = v.pipe(v.string(), v.regex(/^[a-z0-9./-]{1,253}$/));

/** Times are Unix seconds, by the API server's clock where the agent has seen that. */
export const spanSchema = v.object({
  /** What was lost: the uplink, this host, another host of its site, or every ready endpoint of a Service there. */
  kind: v.picklist(['uplink', 'host', 'peer', 'service']),
  name: v.optional(name),
  from: time,
  /** Undefined while the outage lasts. */
  to: v.optional(time),
  /** For several spans that were joined to save room: the seconds between them. */
  pauses: v.optional(time),
});

export const outageRecordSchema = v.object({
  format: v.literal(OUTAGES_FORMAT),
  /** Set if spans from before this time were dropped to save room. */
  completeSince: v.optional(time),
  /** False with --no-readiness-keeper, where the agent knows neither its peers nor its pods. */
  seesServices: v.boolean(),
  peers: v.array(name),
  spans: v.array(spanSchema),
});

export type OutageSpan = v.InferOutput<typeof spanSchema>;
export type OutageRecord = v.InferOutput<typeof outageRecordSchema>;

/** A node writes its own outage record, so one that is damaged, too long or of a newer format counts as none. */
export function outageRecordOf({ annotations }: NodeInfo): OutageRecord | undefined {
  const text = annotations[OUTAGES] ?? '';
  const parsed = v.safeParse(outageRecordSchema, text.length > 4 * LONGEST_RECORD ? undefined : parseJson(text));
  return parsed.success ? parsed.output : undefined;
}
