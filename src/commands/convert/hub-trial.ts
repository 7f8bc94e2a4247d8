import { NODE_DELETED, type NodeInfo } from '../../cluster/nodes/nodes.js';
import type { Inventory } from '../../engine/inventory.js';
import type { Pilot } from '../../engine/pilot.js';
import { type HubSettings, mergeSettings } from '../../engine/settings.js';
import type { NodeResult } from '../../results.js';
import type { Settings } from '../../settings/core.js';
import { HUB_SETTINGS, hubConfigHash } from '../../settings/hub.js';
import { partOf } from '../../settings/setting.js';
import type { Pilots } from './pilot.js';
import { isProven } from './plan-node.js';

// A new hub setting is recorded at once, so that an interrupted run loses nothing. Until some node has proved it, the
// inventory also holds what to go back to.

/** A node that fails for one of these has not come to try the settings. */
const BEFORE_ANY_TRIAL = [
  NODE_DELETED.reason,
  ...['JobRefused', 'JobInTheWay', 'JobDeleted', 'PodNotCreated', 'OutOfpods', 'Expired', 'HostBusy', 'ForeignHub'],
  ...['DiskFull', 'PortInUse', 'MissingTool', 'NoSystemd', 'NoKubeletUnit', 'KubeletCredentials', 'NoDummyLinks'],
  ...[
    'NewerFormat',
    'HostChangeFailed',
    'TokenNotAllowed',
    'ApiUnreachable',
    'Unreachable',
    'Unauthorized',
    'Forbidden',
    'ApiError',
  ],
];

export function hubBeforeChange(
  nodes: readonly NodeInfo[],
  { settings: before, hubBefore }: Pick<Inventory, 'settings' | 'hubBefore'>,
  after: Settings,
): HubSettings | undefined {
  const former = {
    ...partOf(before, HUB_SETTINGS),
    imageRegistry: before.imageRegistry,
    image: before.images.yurthub ?? '',
    nodejsImage: before.images.nodejs ?? '',
  };
  const fallback = hubBefore && !isProven(nodes, before) ? hubBefore : former;
  return isProven(nodes, after) || hubConfigHash(withHub(after, fallback)) === hubConfigHash(after)
    ? undefined
    : fallback;
}

/** The inventory as it should be once these nodes have had a servant, or nothing while the trial is open. */
export function afterTrial(inventory: Inventory, tried: readonly NodeResult[]): Inventory | undefined {
  const { hubBefore, ...settled } = inventory;
  if (!hubBefore) return undefined;
  if (tried.some(({ state }) => state === 'converted')) return settled;
  return failedEverywhere(tried) ? { ...settled, settings: withHub(inventory.settings, hubBefore) } : undefined;
}

export function failedEverywhere(tried: readonly NodeResult[]): boolean {
  // A host whose pods are not back has the settings all the same.
  if (tried.some(({ state, reason }) => state === 'converted' || state === 'running' || reason === 'PodsNotBack'))
    return false;
  return tried.some(({ state, reason = '' }) => state === 'failed' && !BEFORE_ANY_TRIAL.includes(reason));
}

/** What to record if this pilot fails wherever it is tried. Otherwise each catch-up would try it again, and stop there. */
export function pilotTrialOf(
  nodes: readonly NodeInfo[],
  found: Inventory | undefined,
  { pilot, settings }: Pilots & { settings: Settings },
): Pilots | undefined {
  const hashOf = (one: Pilot | undefined): string => hubConfigHash(mergeSettings(settings, one?.settings ?? {}));
  const hash = hashOf(pilot);
  if (!pilot || hash === hashOf(undefined) || isProven(nodes, mergeSettings(settings, pilot.settings)))
    return undefined;
  if (found?.pilot && hashOf(found.pilot) !== hash) return { pilot: found.pilot };
  return { pilot: pilot.isFirst ? { ...pilot, settings: {} } : undefined };
}

/** The components come from the hub's registry, so they are the first to try a new one. */
export function afterComponentFailure(inventory: Inventory): Inventory | undefined {
  const { hubBefore, ...settled } = inventory;
  const isNewRegistry = hubBefore && hubBefore.imageRegistry !== inventory.settings.imageRegistry;
  return isNewRegistry ? { ...settled, settings: withHub(inventory.settings, hubBefore) } : undefined;
}

function withHub(settings: Settings, { image, nodejsImage, ...rest }: HubSettings): Settings {
  return mergeSettings(settings, { ...rest, images: { yurthub: image, nodejs: nodejsImage } });
}
