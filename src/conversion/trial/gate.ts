// Decides from the recorded canary trials which hub configurations a run may roll out to which nodes.
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { setOf } from '../../collections.js';
import type { Inventory } from '../../engine/inventory.js';
import { CANARY_SILENT, REJECTED } from '../../engine/nodes/skip-reasons.js';
import type { Paced } from '../../engine/pace/recorded.js';
import {
  describeRejection,
  hasPassed,
  type Trial,
  trialOf,
  type TrialSubject,
  withTrial,
} from '../../engine/pace/trials.js';
import { hashOfPilot } from '../../engine/pilot.js';
import { hostPrograms } from '../../releases/host-programs.js';
import { releaseNamed } from '../../releases/index.js';
import type { Problem } from '../../results.js';
import { hubConfigHash } from '../../settings/hub-hash.js';
import type { EdgeTarget } from '../targets/edge-targets.js';
import { withHub } from './fallback.js';
import { isHealthy, isIll, nodesWithConfig, type NodeWithConfig } from './nodes-with-config.js';

const MOST_REJECTIONS = 50;
const RETRY_HINT = 'Give other hub settings, or add --retry to try these again.';

export function subjectOf({ node, hash, settings }: Pick<EdgeTarget, 'node' | 'hash' | 'settings'>): TrialSubject {
  return { hash, programs: hostPrograms(releaseNamed(settings.release)).digest, platform: node.platform };
}

/**
 * Why settings that a canary rejected are left out again. Typing them asks for another try, but not while a canary is
 * still unhealthy from the last one, since a scheduled job may pass the same flags every night.
 */
export function whyStillRejected(
  hash: string,
  { trials = [], nodes }: { trials?: readonly Trial[]; nodes: readonly NodeInfo[] },
  isTyped: boolean,
): Problem | undefined {
  const trial = trials.findLast((one) => one.hash === hash && one.rejection);
  if (!trial?.rejection || hasPassed(trials, hash)) return undefined;
  const hasIllCanary = nodesWithConfig(nodes, trial).some(
    (holder) => isIll(holder) && !setOf(trial.excused ?? []).has(holder.name),
  );
  if (isTyped && !hasIllCanary) return undefined;
  const message = `The hub settings that were asked for are left out, since ${describeRejection(trial.rejection)}`;
  return { reason: REJECTED, message, hint: RETRY_HINT };
}

/** Reopens the trials of these hub configurations. Nodes that are still unhealthy from the last trial are excused. */
export function reopened(
  trials: readonly Trial[] = [],
  hashes: readonly string[],
  nodes: readonly NodeInfo[],
): Trial[] {
  return trials.map((trial) =>
    hashes.includes(trial.hash) && (trial.rejection ?? trial.passed === 0)
      ? { ...trial, rejection: undefined, excused: illAmong(nodes, trial) }
      : trial,
  );
}

function illAmong(nodes: readonly NodeInfo[], subject: TrialSubject): string[] | undefined {
  const ill = nodesWithConfig(nodes, subject).filter(isIll);
  return ill.length > 0 ? ill.map(({ name }) => name) : undefined;
}

/** The trials to store in the inventory before any node gets one of these configurations. */
export function trialsFor(
  subjects: readonly TrialSubject[],
  { trials: recorded = [], settings, hubBefore, pilot }: Pick<Inventory, 'trials' | 'settings' | 'hubBefore' | 'pilot'>,
  nodes: readonly NodeInfo[],
): Trial[] | undefined {
  const inUse = [
    hubConfigHash(settings),
    hashOfPilot(settings, pilot),
    hubBefore && hubConfigHash(withHub(settings, hubBefore)),
  ];
  const rejected = recorded.filter(({ rejection }) => rejection).slice(-MOST_REJECTIONS);
  let trials = recorded.filter((trial) => inUse.includes(trial.hash) || rejected.includes(trial));
  for (const subject of subjects)
    if (!trialOf(trials, subject)) trials = withTrial(trials, subject, { excused: illAmong(nodes, subject) });
  return trials.length > 0 ? trials : undefined;
}

export interface TrialStatus {
  /** The number of canaries that have passed. */
  passed: number;
  /** Healthy nodes that have the configuration already, and have yet to be watched as canaries. */
  unwatched: NodeWithConfig[];
  /** Why no further node gets the configuration. */
  skipReason?: Problem;
}

export function trialStatusOf(
  subject: TrialSubject,
  { trials, nodes }: { trials?: readonly Trial[]; nodes: readonly NodeInfo[] },
  { canary, canaryWaitMs = 0 }: Pick<Paced, 'canary' | 'canaryWaitMs'>,
): TrialStatus {
  const trial = trialOf(trials, subject);
  const none = { passed: 0, unwatched: [] };
  if (trial?.rejection) {
    const message = `its hub configuration is rejected, since ${describeRejection(trial.rejection)}`;
    return { ...none, skipReason: { reason: REJECTED, message, hint: RETRY_HINT } };
  }
  if (trial?.passed) return { ...none, passed: trial.watchedMs >= canaryWaitMs ? trial.passed : 0 };
  const holders = nodesWithConfig(nodes, subject);
  const silent =
    trial && canary > 0 && holders.find(({ name, ready }) => !ready && !setOf(trial.excused ?? []).has(name));
  if (!silent) return { ...none, unwatched: holders.filter(isHealthy).slice(0, canary) };
  const message = `its hub configuration is on trial, and the canary ${silent.name} has been silent since it got that`;
  const hint = `Run the same command again when ${silent.name} is back. To take another canary, add --retry.`;
  return { ...none, skipReason: { reason: CANARY_SILENT, message, hint } };
}
