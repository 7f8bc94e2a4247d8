// Parses, merges and compares settings by their definitions in SETTING_DEFINITIONS. Only the images are handled specially.
import * as v from 'valibot';
import { filterEntries, mapValues } from '../collections.js';
import { validateEvacuatorSettings } from '../components/evacuator/index.js';
import { ADD_ON_SETTINGS } from '../components/index.js';
import { Refusal, usageError } from '../errors.js';
import type { Arguments } from '../flags/arguments.js';
import { NEWEST_RELEASE, releaseNamed } from '../releases/index.js';
import { IMAGE_NAMES, type Release } from '../releases/release.js';
import type { Change } from '../results.js';
import { CORE_SETTINGS, type Settings } from '../settings/core.js';
import { HUB_SETTINGS } from '../settings/hub.js';
import { IMAGE_FLAGS, otherLinesManager } from '../settings/images.js';
import { partOf, type Remembered, type Setting, type SettingRecords, valueIn } from '../settings/setting.js';
import { shortList } from '../text.js';

export const SETTING_DEFINITIONS: SettingRecords = { ...CORE_SETTINGS, ...ADD_ON_SETTINGS };

// Every inventory has these keys, so one that lacks any is damaged. A default in their place could change the hubs.
const ALWAYS_STORED = [
  ...['release', 'imageRegistry', 'imagePullSecret', 'tunnel', 'tunnelServerAddress', 'serverAddr', 'hubArgs'],
  ...['bootstrapMode', 'cacheAgents', 'nodePool', 'poolFromLabel', 'autonomy'],
];

function storedFields(records: SettingRecords): v.ObjectEntries {
  return mapValues(records, ({ schema, initial }, key) =>
    ALWAYS_STORED.includes(key) ? schema : v.optional(schema, initial),
  );
}

export const settingsSchema = v.object({
  ...storedFields(SETTING_DEFINITIONS),
  images: v.record(v.string(), v.string()),
}) as v.GenericSchema as v.GenericSchema<unknown, Settings>;

/** The settings that decide what runs on a host. An empty image means the default. */
export type HubSettings = Remembered<typeof HUB_SETTINGS> & {
  imageRegistry: string;
  image: string;
  nodejsImage: string;
};

export const hubSettingsSchema = v.object({
  ...storedFields(HUB_SETTINGS),
  imageRegistry: v.string(),
  image: v.string(),
  nodejsImage: v.string(),
}) as v.GenericSchema as v.GenericSchema<unknown, HubSettings>;

export function hubSettingsOf(settings: Settings): HubSettings {
  const { imageRegistry, images } = settings;
  return {
    ...partOf(settings, HUB_SETTINGS),
    imageRegistry,
    image: images.yurthub ?? '',
    nodejsImage: images.nodejs ?? '',
  };
}

export function asSettings({ image, nodejsImage, ...rest }: HubSettings): Partial<Settings> {
  return { ...rest, images: { yurthub: image, nodejs: nodejsImage } };
}

/** What a first convert starts from. */
export function defaultSettings(release: Release): Settings {
  return {
    ...mapValues(SETTING_DEFINITIONS, (record) => record.initialIn?.(release) ?? record.initial),
    images: {},
  } as Settings;
}

export const DEFAULT_SETTINGS = defaultSettings(NEWEST_RELEASE);

/** The settings that the command line gives. */
export function readSettings(args: Arguments): Partial<Settings> {
  const given = { ...args.readGiven(SETTING_DEFINITIONS), images: args.readGiven(IMAGE_FLAGS) } as Partial<Settings>;
  for (const [{ name, excludes = '' }] of settingEntries(given)) {
    if (!(excludes in given)) continue;
    throw usageError(
      `--${name} and --${SETTING_DEFINITIONS[excludes]?.name ?? ''} exclude each other`,
      'Give only one of them.',
    );
  }
  return validateEvacuatorSettings(given);
}

/** The definition, value and key of each setting that has a value. */
export function settingEntries(settings: Partial<Settings>): [Setting, unknown, string][] {
  return Object.entries(SETTING_DEFINITIONS)
    .map(([key, record]): [Setting, unknown, string] => [record, valueIn(settings, key), key])
    .filter(([, chosen]) => chosen !== undefined);
}

/** Applies `given` to `base`. An omitted flag keeps the value that it had. */
export function mergeSettings(base: Settings, given: Partial<Settings>): Settings {
  const excluded = settingEntries(given).flatMap(([{ excludes, clears }]) => [excludes, clears]);
  const cleared = filterEntries(SETTING_DEFINITIONS, (_, key) => excluded.includes(key));
  return {
    ...base,
    ...mapValues(cleared, ({ initial }) => initial),
    ...filterEntries<unknown>(given, (chosen) => chosen !== undefined),
    images: filterEntries({ ...base.images, ...given.images }, (image) => image !== ''),
  };
}

/** The settings of a command that sees no cluster. */
export function offlineSettings(given: Partial<Settings>): Settings {
  const release = given.release === undefined ? NEWEST_RELEASE : releaseNamed(given.release);
  requireSupported(release, given);
  return mergeSettings(defaultSettings(release), given);
}

/** Refuses a flag that asks for something that the release lacks. */
export function requireSupported(release: Release, given: Partial<Settings>): void {
  const upgrade = `That needs OpenYurt ${NEWEST_RELEASE.version}, on Kubernetes 1.${NEWEST_RELEASE.kubernetes.oldest} or later.`;
  for (const [record, chosen] of settingEntries(given)) {
    const refusal = record.refusalIn?.(release, chosen);
    if (refusal) throw usageError(`OpenYurt ${release.version} ${refusal[0]}`, `${refusal[1]} ${upgrade}`);
  }
}

/** Drops flags that only the other OpenYurt release has, so that they are not recorded or counted as a change. */
export function applicableTo(release: Release, given: Partial<Settings>): Partial<Settings> {
  return {
    ...filterEntries<unknown>(given, (_, key) => SETTING_DEFINITIONS[key]?.isIn?.(release) ?? true),
    images: filterEntries(given.images ?? {}, (_, name) => name !== otherLinesManager(release)),
  };
}

/** Refuses settings of a newer yurtctl, which a hub or component rendered by this one would lose. Revert needs none. */
export function requireKnownSettings(settings: Settings): void {
  const isSet = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : Boolean(value));
  const unknown = [
    ...Object.entries(settings).flatMap(([key, value]) => (key in DEFAULT_SETTINGS || !isSet(value) ? [] : [key])),
    ...Object.keys(settings.images).filter((key) => !IMAGE_NAMES.some((name) => name === key)),
  ];
  if (unknown.length === 0) return;
  const message = `The cluster has settings that this yurtctl does not know: ${unknown.join(', ')}`;
  throw new Refusal('NewerFormat', message, 'Upgrade yurtctl.');
}

export function settingChanges(before: Settings, after: Settings): Change[] {
  const byFlag = (settings: Settings): Map<string, string> =>
    new Map([
      ...settingEntries(settings).map(
        ([{ name, joiner }, chosen]) => [`--${name}`, [chosen].flat().join(joiner)] as const,
      ),
      ...IMAGE_NAMES.map((name) => [`--${IMAGE_FLAGS[name].name}`, settings.images[name] ?? ''] as const),
    ]);
  const old = byFlag(before);
  return [...byFlag(after)]
    .map(([setting, to]) => ({ setting, from: old.get(setting), to }))
    .filter(({ from, to }) => from !== to)
    .map((change) => (LONG_LISTS.includes(change.setting) ? differingItems(change) : change));
}

const LONG_LISTS = Object.values(SETTING_DEFINITIONS).flatMap(({ name, isLongList }) =>
  isLongList ? [`--${name}`] : [],
);

function differingItems({ setting, from = '', to = '' }: Change): Change {
  const beyond = (some: string, others: string): string => {
    const known = new Set(others.split(' '));
    return shortList(some.split(' ').filter((item) => !known.has(item)));
  };
  return { setting, from: beyond(from, to), to: beyond(to, from) };
}
