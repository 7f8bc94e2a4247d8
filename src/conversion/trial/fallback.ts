// A new hub setting is recorded at once, so that an interrupted run loses nothing. Until its canaries have passed, the
// inventory also holds what to go back to.
import { edgeRecordOf, isOnHub } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { Inventory } from '../../engine/inventory.js';
import { hasPassed, type Trial } from '../../engine/pace/trials.js';
import { hashOfPilot, type Pilot } from '../../engine/pilot.js';
import { asSettings, type HubSettings, hubSettingsOf, mergeSettings } from '../../engine/settings.js';
import type { Settings } from '../../settings/core.js';
import { hasHubSettings, hubConfigHash } from '../../settings/hub-hash.js';
import type { Pilots } from '../pilot.js';

/** What shows whether a hub configuration works: the nodes and the recorded trials. */
export interface Evidence {
  nodes: readonly NodeInfo[];
  trials?: readonly Trial[];
}

export function withHub(settings: Settings, hub: HubSettings): Settings {
  return mergeSettings(settings, asSettings(hub));
}

/** Whether canaries have passed with these settings. If they had no trial, a node that runs them is proof enough. */
export function isProven({ nodes, trials = [] }: Evidence, settings: Settings, isOnTrial = true): boolean {
  const hash = hubConfigHash(settings);
  if (hasPassed(trials, hash)) return true;
  if (isOnTrial && trials.some((trial) => trial.hash === hash)) return false;
  return nodes.some((node) => isOnHub(node) && hasHubSettings(edgeRecordOf(node), settings));
}

export function hubBeforeChange(
  evidence: Evidence,
  { settings: before, hubBefore }: Pick<Inventory, 'settings' | 'hubBefore'>,
  after: Settings,
): HubSettings | undefined {
  const fallback = hubBefore && !isProven(evidence, before) ? hubBefore : hubSettingsOf(before);
  const isSame = hubConfigHash(withHub(after, fallback)) === hubConfigHash(after);
  return isSame || isProven(evidence, after) ? undefined : fallback;
}

/** The pilot to restore if this one is rejected. Returns undefined if it has passed, or has no settings of its own. */
export function pilotBefore(
  trials: Evidence['trials'],
  { pilot, settings }: Pick<Inventory, 'pilot' | 'settings'>,
  replaced?: Pilot,
): Pilots | undefined {
  const hash = hashOfPilot(settings, pilot);
  if (!pilot || hash === hubConfigHash(settings) || hasPassed(trials, hash)) return undefined;
  if (replaced && hashOfPilot(settings, replaced) !== hash) return { pilot: replaced };
  return { pilot: pilot.isFirst ? { ...pilot, settings: {} } : undefined };
}
