// What a fleet file asks of a cluster. It ends only the holds and the pilot that a file began, so that it undoes nothing
// which someone on call has decided.
import { isDeepStrictEqual } from 'node:util';
import { describeScope, type Hold, isPlaced } from '../../../cluster/nodes/holds.js';
import { filterEntries, setOf } from '../../../collections.js';
import { describeDefaultsDue } from '../../../engine/convergence.js';
import { type Facts, poolsKnownTo } from '../../../engine/facts.js';
import type { Inventory } from '../../../engine/inventory.js';
import { placesOf } from '../../../engine/nodes/sites.js';
import { defaultSettings, RECORDS, settingChanges } from '../../../engine/settings.js';
import { Refusal, usageError } from '../../../errors.js';
import { releaseNamed } from '../../../releases/index.js';
import type { ImageName } from '../../../releases/release.js';
import type { Change } from '../../../results.js';
import type { Settings } from '../../../settings/core.js';
import { IMAGE_FLAGS } from '../../../settings/images.js';
import { NODE_SETTINGS } from '../../../settings/nodes.js';
import { valueIn } from '../../../settings/setting.js';
import { didYouMean, sample } from '../../../text.js';
import { CLOUD_NODES, type ConvertOptions } from '../options.js';

/** What a new hold has until the lock is held. */
export const UNSIGNED = { by: 'this file', at: 'now' };

/**
 * A flag that repeats a recorded value asks for something, such as undoing an edit. A file that does so does not.
 * Pools and autonomy always count, since a node that was offline has yet to get them.
 */
export function withoutRestatements(
  options: ConvertOptions,
  found: Inventory | undefined,
  { places }: Facts,
): ConvertOptions {
  const { file, settings } = options;
  if (!file) return options;
  const isRestated = (flag: string | undefined, given: unknown, recorded: unknown): boolean =>
    found !== undefined && file.flags.has(flag ?? '') && isDeepStrictEqual(given, recorded);
  const isNews = (given: unknown, key: string): boolean =>
    key in NODE_SETTINGS || !isRestated(RECORDS[key]?.name, given, valueIn(found?.settings ?? {}, key));
  const images = filterEntries(
    settings.images ?? {},
    (image, name) => !isRestated(IMAGE_FLAGS[name as ImageName].name, image, found?.settings.images[name] ?? ''),
  );
  const cloudNodes = options.cloudNodes.filter((name) => places.has(name) || !file.flags.has(CLOUD_NODES.name));
  return { ...options, cloudNodes, settings: { ...filterEntries<unknown>(settings, isNews), images } };
}

/** The facts as they are once the file's holds are stored. */
export function withHoldsOf({ file, course }: ConvertOptions, facts: Facts, settings: Settings): Facts {
  if (!file) return facts;
  if (file.pools.length > 0 && !releaseNamed(settings.release).nodePoolApi)
    throw usageError(`OpenYurt ${settings.release} has no NodePools`, 'Leave pools out of the file.');
  const known = [
    ...poolsKnownTo(facts),
    ...file.pools,
    ...[...placesOf(facts.nodes.items, settings, []).values()].map(({ pool }) => pool),
  ];
  const unknown = [file.pilot, ...file.holds]
    .flatMap((scope) => scope?.pools ?? [])
    .find((pool) => !setOf(known).has(pool));
  if (unknown !== undefined)
    throw new Refusal(
      'UnknownPool',
      `The file holds or pilots pool ${unknown}, which is not there`,
      `${didYouMean(unknown, known)}If it is yet to come, list it under pools.`,
    );

  if (course?.hasPlacedHolds) return { ...facts, places: placesOf(facts.nodes.items, settings, facts.holds) };

  const isStillWanted = (hold: Hold): boolean =>
    file.holds.some(
      ({ reason, pools, nodes, fleet }) =>
        reason === hold.reason &&
        fleet === hold.fleet &&
        hold.pools.every((pool) => setOf(pools).has(pool)) &&
        hold.nodes.every(([node]) => setOf(nodes).has(node)),
    );
  const holds = facts.holds.filter((hold) => !hold.isOfFile || isStillWanted(hold));
  for (const { nodes: names, ...rest } of file.holds) {
    const nodes = names.map((name): [string, string] => [
      name,
      file.poolOf.get(name) ?? facts.places.get(name)?.pool ?? '',
    ]);
    const hold: Hold = { ...rest, nodes, reverts: false, except: [], isOfFile: true, ...UNSIGNED };
    if (
      !isPlaced(
        holds.filter(({ reason }) => reason === hold.reason),
        hold,
      )
    )
      holds.push(hold);
  }
  return { ...facts, holds, places: placesOf(facts.nodes.items, settings, holds) };
}

export function changesOfHolds(before: readonly Hold[], after: readonly Hold[]): Change[] {
  return [
    ...before.filter((hold) => !after.includes(hold)).map((hold) => ({ setting: 'hold', from: describeScope(hold) })),
    ...after.filter((hold) => !before.includes(hold)).map((hold) => ({ setting: 'hold', to: describeScope(hold) })),
  ];
}

export function fileWarnings(
  { file, settings: given, cloudNodes }: ConvertOptions,
  { places, inventory }: Facts,
): string[] {
  if (!file) return [];
  const scopes = [file.pilot, ...file.holds].flatMap((scope) => scope?.nodes ?? []);
  const absent = [...new Set([...cloudNodes, ...file.poolOf.keys(), ...scopes])].filter((name) => !places.has(name));
  const recorded = inventory?.settings;
  const isGiven = (flag: string): boolean =>
    Object.entries(RECORDS).some(
      ([key, { name, excludes = '' }]) => `--${name}` === flag && (key in given || excludes in given),
    ) || Object.keys(given.images ?? {}).some((name) => `--${IMAGE_FLAGS[name as ImageName].name}` === flag);
  const due = inventory ? describeDefaultsDue(inventory).map(({ setting }) => setting) : [];
  const kept = (recorded ? settingChanges(defaultSettings(releaseNamed(recorded.release)), recorded) : []).filter(
    ({ setting, to }) =>
      to !== 'false' &&
      !due.includes(setting) &&
      !isGiven(setting) &&
      !(setting === `--${NODE_SETTINGS.poolFromLabel.name}` && 'nodePool' in given),
  );
  return [
    absent.length > 0 && `The file names nodes that the cluster does not have: ${sample(absent)}.`,
    kept.length > 0 &&
      `The file leaves out these, which keep their recorded values: ${kept.map(({ setting, to = '' }) => `${setting}=${to}`).join(' ')}.`,
  ].filter((warning) => warning !== false);
}
