import * as v from 'valibot';
import { LAST_FAILURE } from '../../releases/keys.js';
import { parseJson, printStored } from '../../stored.js';
import type { NodeInfo } from './nodes.js';

const FORMAT = 1;
const LONGEST_MESSAGE = 1000;

// A stored failure has no remedy: a kubelet can write its own Node's annotations, and a remedy gets pasted into a
// shell.
const failureSchema = v.object({
  format: v.literal(FORMAT),
  command: v.picklist(['convert', 'revert', 'renew']),
  reason: v.string(),
  message: v.string(),
  at: v.pipe(v.string(), v.isoTimestamp()),
  by: v.string(),
});

export type StoredFailure = Omit<v.InferOutput<typeof failureSchema>, 'format'>;

/** Returns undefined if the annotation cannot be read, since nothing depends on it. */
export function lastFailureOf({ annotations }: NodeInfo): StoredFailure | undefined {
  const parsed = LAST_FAILURE in annotations && v.safeParse(failureSchema, parseJson(annotations[LAST_FAILURE]));
  if (!parsed || !parsed.success) return undefined;
  const { command, reason, message, at, by } = parsed.output;
  return { command, reason, message, at, by };
}

export function printFailure(failure: StoredFailure): string {
  const message = failure.message.slice(0, LONGEST_MESSAGE);
  return printStored(`Annotation ${LAST_FAILURE}`, { format: FORMAT, ...failure, message }, failureSchema);
}
