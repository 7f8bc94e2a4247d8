import type { NodeInfo } from '../cluster/nodes/nodes.js';
import type { WarningsInput } from '../components/component.js';
import { COMPONENTS, listImages } from '../components/index.js';
import { type Inventory, requireNoNewerVersion } from '../engine/inventory.js';
import { isNarrowed } from '../engine/options.js';
import {
  applicableTo,
  defaultSettings,
  mergeSettings,
  requireKnownSettings,
  requireSupported,
  settingChanges,
  settingEntries,
} from '../engine/settings.js';
import { releaseNamed } from '../releases/index.js';
import { IMAGE_NAMES, type ImageName, type Release } from '../releases/release.js';
import type { Change } from '../results.js';
import type { Settings } from '../settings/core.js';
import { mayBeOfAnotherRelease, otherLinesManager } from '../settings/images.js';
import { NODE_SETTINGS } from '../settings/nodes.js';
import { partOf } from '../settings/setting.js';
import { SITE_SETTINGS } from '../settings/site.js';
import type { ConvertOptions } from './options.js';
import { hubBeforeChange } from './trial/fallback.js';

/** The settings that result from a run's flags, and how they differ from the recorded ones. */
export interface ChosenSettings {
  /** The settings that this run uses. */
  settings: Settings;
  changes: Change[];
  /** The settings to store in the inventory. */
  recorded: Pick<Inventory, 'settings' | 'hubBefore'>;
}

/** Applies the flags to the recorded settings. */
export function chooseSettings(
  { release, found, base, nodes }: { release: Release; found?: Inventory; base: Settings; nodes: readonly NodeInfo[] },
  options: ConvertOptions,
): ChosenSettings {
  requireSupported(release, options.settings);
  if (found) requireNoNewerVersion(found);
  if (found) requireKnownSettings(found.settings);
  const settings = mergeSettings(base, applicableTo(release, options.settings));
  // A pool or autonomy that is given with a selection applies to those nodes alone, and is not the fleet's new default.
  const stored = found && isNarrowed(options) ? { ...settings, ...partOf(base, NODE_SETTINGS) } : settings;
  const changes = settingChanges(found?.settings ?? defaultSettings(release), stored);
  // In a first conversion the fallback keeps the given registry, Node.js image and features: the components use them.
  const before = found ?? {
    settings: mergeSettings(base, {
      ...partOf(settings, SITE_SETTINGS),
      imageRegistry: settings.imageRegistry,
      images: { nodejs: settings.images.nodejs ?? '' },
    }),
  };
  const hubBefore = hubBeforeChange({ nodes, trials: found?.trials }, before, settings);
  return { settings, changes, recorded: { settings: stored, hubBefore } };
}

/** Warnings about the settings, mostly about flags that have no effect. */
export function settingWarnings(planned: WarningsInput<Settings>): string[] {
  const { settings, given } = planned;
  const release = releaseNamed(settings.release);
  return [
    ...COMPONENTS.flatMap(({ warnings }) => warnings?.(planned) ?? []),
    ...settingEntries(given).map(
      ([record]) =>
        record.isIn?.(release) === false && `--${record.name} has no effect on OpenYurt ${release.version}.`,
    ),
    ...IMAGE_NAMES.flatMap((name) => imageWarnings(name, release, planned)),
  ].filter((warning) => warning !== false);
}

function imageWarnings(
  name: ImageName,
  release: Release,
  { settings, given }: WarningsInput<Settings>,
): (string | false)[] {
  const [{ manager, version }, isGiven, image] = [release, Boolean(given.images?.[name]), settings.images[name]];
  if (name === otherLinesManager(release))
    return [
      isGiven && `--${name}-image has no effect on OpenYurt ${version}, which runs ${manager}: see --${manager}-image.`,
    ];
  return [
    isGiven &&
      !listImages(settings).some((inUse) => inUse.name === name) &&
      `--${name}-image has no effect until a component that runs in it is turned on.`,
    name !== 'nodejs' &&
      image !== undefined &&
      mayBeOfAnotherRelease(image, version) &&
      `--${name}-image is ${image}, which may not be of OpenYurt ${version}. Pin a tag of that release, or pass --${name}-image= for the default.`,
  ];
}
