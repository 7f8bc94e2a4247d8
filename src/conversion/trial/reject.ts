import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { setOf } from '../../collections.js';
import type { Inventory } from '../../engine/inventory.js';
import { CANARY_UNHEALTHY } from '../../engine/pace/canaries.js';
import { describeRejection, type Rejection, type TrialSubject, withTrial } from '../../engine/pace/trials.js';
import { describeTrial, hashOfPilot, type Pilot, pilotChanges } from '../../engine/pilot.js';
import { settingChanges } from '../../engine/settings.js';
import { hubConfigHash } from '../../settings/hub-hash.js';
import { isoSeconds } from '../../text.js';
import { withoutPilot, withoutRejected } from '../file/last-applied.js';
import { isProven, pilotBefore, withHub } from './fallback.js';
import { faultOf, nodesWithConfig } from './nodes-with-config.js';

// The failures that leave the new settings on the host. After any other, the host has undone the change.
const LASTING_FAILURES = [CANARY_UNHEALTHY, 'NotReadyAfterSwitch'];

/** The inventory after a canary's result, and warnings about what was rolled back. */
export interface Judgement {
  inventory: Inventory;
  warnings: string[];
}

/**
 * Records that a canary failed, and rolls back to the earlier settings or pilot if there are any. If there are none, a
 * failure that the host undid leaves the trial open, so that the same command works once the cause is fixed.
 */
export function reject(
  inventory: Inventory,
  subject: TrialSubject,
  rejection: Rejection,
  { nodes, replacedPilot }: { nodes: readonly NodeInfo[]; replacedPilot?: Pilot },
): Judgement {
  const { settings, hubBefore, pilot, file } = inventory;
  const isLasting = LASTING_FAILURES.includes(rejection.reason);
  const rejected = { ...inventory, trials: withTrial(inventory.trials, subject, { rejection }) };
  const since = `since ${describeRejection(rejection)}`;

  const earlier = hubBefore && subject.hash === hubConfigHash(settings) && withHub(settings, hubBefore);
  if (earlier && (!isLasting || isProven({ nodes, trials: inventory.trials }, earlier, false))) {
    const dropped = settingChanges(settings, earlier).map(({ setting, from = '' }) => `${setting}=${from}`);
    const components =
      earlier.imageRegistry === settings.imageRegistry
        ? ''
        : ' The next convert puts the components back on the earlier registry.';
    return {
      inventory: {
        ...rejected,
        settings: earlier,
        hubBefore: undefined,
        file: withoutRejected(file, settings, earlier),
      },
      warnings: [
        `Not kept, ${since}: ${dropped.join(' ')}. To try again, give it again, or add --retry where it is a default or a file's.${components}`,
      ],
    };
  }
  const before =
    subject.hash === hashOfPilot(settings, pilot) && pilotBefore(inventory.trials, inventory, replacedPilot);
  if (pilot && before) {
    const tried = describeTrial(pilotChanges(settings, pilot), false);
    return {
      inventory: { ...rejected, pilot: before.pilot, file: pilot.isOfFile ? withoutPilot(file) : file },
      warnings: [
        `The pilot of ${tried} is dropped, ${since}. To try again, give it again, or add --retry where it is a file's.`,
      ],
    };
  }
  return { inventory: isLasting ? rejected : inventory, warnings: [] };
}

/** Rejects the open trials in which a canary became unhealthy after the run that changed it had ended. */
export function judgeUnwatched(inventory: Inventory, nodes: readonly NodeInfo[], now: number): Judgement {
  let judged: Judgement = { inventory, warnings: [] };
  for (const trial of (inventory.trials ?? []).filter(({ passed, rejection }) => passed === 0 && !rejection)) {
    const ill = nodesWithConfig(nodes, trial).find(
      (holder) => faultOf(holder) && !setOf(trial.excused ?? []).has(holder.name),
    );
    if (!ill) continue;
    const rejection = { node: ill.name, reason: CANARY_UNHEALTHY, message: faultOf(ill) ?? '', at: isoSeconds(now) };
    const next = reject(judged.inventory, trial, rejection, { nodes });
    judged = { ...next, warnings: [...judged.warnings, ...next.warnings] };
  }
  return judged;
}
