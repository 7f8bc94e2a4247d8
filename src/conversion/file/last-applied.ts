// A command overrides the fleet file until the file changes. So the inventory stores a digest of each item of the file
// as it was last applied, and an item whose digest is unchanged is not applied again.
import { filterEntries, groupBy } from '../../collections.js';
import type { Inventory } from '../../engine/inventory.js';
import { NO_PACE, type Pace, paceChanges } from '../../engine/pace/recorded.js';
import { mergeSettings, settingChanges, settingEntries } from '../../engine/settings.js';
import { shortHash } from '../../hash.js';
import type { ImageName } from '../../releases/release.js';
import type { Settings } from '../../settings/core.js';
import { IMAGE_FLAGS } from '../../settings/images.js';
import type { FleetFile } from './fleet-file.js';

/** The digest of each fleet-file item, by the item's name. */
export type Digests = NonNullable<Inventory['file']>;

export const [PILOT, POOL_RULE, POOL_WINDOWS] = ['the pilot', 'how nodes get their pools', "the pools' windows"];
// Each of these settings clears another of them, so together they count as one item.
const OF_POOL_RULE = ['nodePool', 'poolFromLabel', 'poolSelectors'];

/** Splits settings into fleet-file items, keyed by the item's name. */
export function partsOf(settings: Partial<Settings>): Map<string, Partial<Settings>> {
  const byItem = groupBy(settingEntries(settings), ([{ name }, , key]) =>
    OF_POOL_RULE.includes(key) ? POOL_RULE : `--${name}`,
  );
  return new Map([
    ...byItem.map(([item, own]) => [item, Object.fromEntries(own.map(([, value, key]) => [key, value]))] as const),
    ...Object.entries(settings.images ?? {}).map(
      ([name, image]) => [`--${IMAGE_FLAGS[name as ImageName].name}`, { images: { [name]: image } }] as const,
    ),
  ]);
}

export function agrees(settings: Settings, part: Partial<Settings>): boolean {
  return settingChanges(settings, mergeSettings(settings, part)).length === 0;
}

/** Splits a pace into fleet-file items, keyed by the item's name. */
export function pacePartsOf({ flags, poolWindows }: FleetFile['pace']): Map<string, Partial<Pace>> {
  return new Map<string, Partial<Pace>>([
    ...Object.entries(flags).map(([name, typed]) => [`--${name}`, { flags: { [name]: typed } }] as const),
    ...(poolWindows ? [[POOL_WINDOWS, { poolWindows }] as const] : []),
  ]);
}

export function withPacePart({ flags, poolWindows }: Pace, part: Partial<Pace>): Pace {
  return { flags: { ...flags, ...part.flags }, poolWindows: part.poolWindows ?? poolWindows };
}

export function agreesInPace(part: Partial<Pace>, pace: Pace = NO_PACE): boolean {
  return paceChanges(pace, withPacePart(pace, part)).length === 0;
}

export const cloudItem = (node: string): string => `cloud node ${node}`;
export const holdItem = (reason: string, ...scope: string[]): string => shortHash([reason, ...scope]);

export function digestsOf({ settings, pace, pilot, holds, cloudNodes }: FleetFile): Digests {
  const ofHolds = holds.flatMap(({ reason, pools, nodes, fleet }) => [
    ...pools.map((pool) => holdItem(reason, 'pool', pool)),
    ...nodes.map((node) => holdItem(reason, 'node', node)),
    ...(fleet ? [holdItem(reason)] : []),
  ]);
  return Object.fromEntries([
    ...[...partsOf(settings), ...pacePartsOf(pace), ...(pilot ? [[PILOT, pilot] as const] : [])].map(
      ([item, part]) => [item, shortHash(part)] as const,
    ),
    ...[...ofHolds, ...cloudNodes.map(cloudItem)].map((item) => [item, ''] as const),
  ]);
}

/** Drops the digests of settings that a canary rejected. No command overrode those, so they count as new again. */
export function withoutRejected(last: Digests | undefined, rejected: Settings, kept: Settings): Digests | undefined {
  const parts = partsOf({ ...rejected, images: { yurthub: '', nodejs: '', ...rejected.images } });
  return (
    last &&
    filterEntries(last, (digest, item) => {
      const part = parts.get(item);
      return !part || shortHash(part) !== digest || agrees(kept, part);
    })
  );
}

export function withoutPilot(last: Digests | undefined): Digests | undefined {
  return last && filterEntries(last, (_, item) => item !== PILOT);
}
