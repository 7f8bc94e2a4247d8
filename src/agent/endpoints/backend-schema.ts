import * as v from 'valibot';
import { isAddress } from '../network.js';

const shortText = v.pipe(v.string(), v.maxLength(320));
export const port = v.object({
  name: shortText,
  port: v.pipe(v.number(), v.integer(), v.minValue(1), v.maxValue(65_535)),
  protocol: v.picklist(['TCP', 'UDP', 'SCTP']),
  appProtocol: v.optional(shortText),
});

/** A pod as an endpoint of one Service. */
export const backend = v.object({
  pod: shortText,
  uid: shortText,
  addresses: v.pipe(v.array(v.pipe(v.string(), v.check(isAddress))), v.maxLength(2)),
  ports: v.array(port),
  hostname: v.optional(v.pipe(v.string(), v.regex(/^[a-z0-9-]{1,63}$/))),
  isServing: v.boolean(),
  isTerminating: v.boolean(),
});

export type Backend = v.InferOutput<typeof backend>;
