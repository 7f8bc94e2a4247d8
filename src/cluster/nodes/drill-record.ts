import * as v from 'valibot';
import { toYurtctlError } from '../../errors.js';
import { DRILL, DRILL_REPORT } from '../../releases/keys.js';
import { parseStored, printStored } from '../../stored.js';
import type { NodeInfo } from './nodes.js';

export const DRILL_FORMAT = 1;
const OVERDUE_AFTER_MS = 20 * 60_000;

const tally = v.object({ ok: v.number(), broken: v.number(), untested: v.number() });

const outcome = v.object({
  links: v.record(v.string(), tally),
  firstAnswerSeconds: v.optional(v.number()),
  /** Undefined if the drill passed. */
  problem: v.optional(
    v.object({
      link: v.string(),
      reason: v.string(),
      message: v.string(),
      hint: v.string(),
      check: v.optional(v.string()),
    }),
  ),
});

const drillRecord = v.object({
  format: v.literal(DRILL_FORMAT),
  /** The run's ID. A host that is prepared for the drill starts when it finds this ID. */
  id: v.string(),
  startedAt: v.pipe(v.string(), v.isoTimestamp()),
  durationSeconds: v.number(),
  reboot: v.boolean(),
  /** The digest of what was asked for, by which a rerun knows its own drill. */
  asked: v.string(),
  /** The node's pods before the drill. Kept until there is an outcome. */
  pods: v.optional(v.array(v.object({ name: v.string(), uid: v.string(), pullsAlways: v.optional(v.boolean()) }))),
  outcome: v.optional(outcome),
});

export type DrillRecord = v.InferOutput<typeof drillRecord>;
export type DrillOutcome = v.InferOutput<typeof outcome>;

/** A damaged record counts counts as none, since the next drill replaces it and nothing else depends on it. */
export function drillOf({ name, annotations }: NodeInfo): DrillRecord | undefined {
  if (!(DRILL in annotations)) return undefined;
  try {
    return parseStored(`Annotation ${DRILL} of node ${name}`, annotations[DRILL], DRILL_FORMAT, drillRecord);
  } catch (error) {
    if (toYurtctlError(error).code === 'DamagedRecord') return undefined;
    throw error;
  }
}

export function printDrill(record: DrillRecord): string {
  return printStored(`Annotation ${DRILL}`, record, drillRecord);
}

/** Returns when the drill's outage ends. A reboot makes it later, by the time that the reboot takes. */
export function endOfCut({ startedAt, durationSeconds }: DrillRecord): number {
  return Date.parse(startedAt) + durationSeconds * 1000;
}

/** Returns the host's report, if it is about this drill and not an earlier one. */
export function reportOn({ annotations }: NodeInfo, { id }: DrillRecord): string | undefined {
  const report = annotations[DRILL_REPORT];
  return report?.startsWith(`format=${DRILL_FORMAT}\nid=${id}\n`) ? report : undefined;
}

/** A summary of a node's last drill. `-o json` prints this as it is. */
export interface LastDrill {
  verdict: 'passed' | 'failed' | 'running' | 'uncollected' | 'overdue';
  startedAt: string;
  reboot: boolean;
  reason?: string;
}

/** Summarizes a node's last drill. Never throws, since one record of a newer format must not stop a listing. */
export function lastDrillOf(node: NodeInfo, now: number): LastDrill | undefined {
  let record: DrillRecord | undefined;
  try {
    record = drillOf(node);
  } catch {
    return undefined;
  }
  if (!record) return undefined;
  const { startedAt, reboot, outcome } = record;
  const unreported = now > endOfCut(record) + OVERDUE_AFTER_MS ? 'overdue' : 'running';
  if (!outcome) return { verdict: reportOn(node, record) ? 'uncollected' : unreported, startedAt, reboot };
  return { verdict: outcome.problem ? 'failed' : 'passed', startedAt, reboot, reason: outcome.problem?.reason };
}

export function describeDrill({ verdict, startedAt, reboot, reason }: LastDrill): string {
  return `${verdict} ${startedAt.slice(0, 10)}${reboot ? ' with reboot' : ''}${reason ? ` (${reason})` : ''}`;
}
