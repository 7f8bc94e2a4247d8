// What a fleet file asks of a cluster: whatever it says that no command has overruled since.
import { isDeepStrictEqual } from 'node:util';
import { filterEntries } from '../../collections.js';
import { describeDefaultsDue } from '../../engine/convergence.js';
import type { Facts } from '../../engine/facts.js';
import type { Inventory } from '../../engine/inventory.js';
import { NO_PACE, type Pace } from '../../engine/pace/recorded.js';
import { defaultSettings, RECORDS, settingChanges } from '../../engine/settings.js';
import { Refusal } from '../../errors.js';
import { releaseNamed } from '../../releases/index.js';
import type { ImageName } from '../../releases/release.js';
import type { Settings } from '../../settings/core.js';
import { IMAGE_FLAGS } from '../../settings/images.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { valueIn } from '../../settings/setting.js';
import { isMisspelling, sample } from '../../text.js';
import { CLOUD_NODES, type ConvertOptions } from '../options.js';
import {
  agrees,
  agreesInPace,
  cloudItem,
  type Digests,
  digestsOf,
  pacePartsOf,
  partsOf,
  withPacePart,
} from './last-applied.js';

/** A fleet file as one run is to take it. Without a file it asks for nothing. */
export class Wishes {
  /** The items in which the cluster differs from the file, and is to go on differing. */
  readonly overruled: string[] = [];
  private readonly digests: Digests;

  constructor(
    private readonly options: ConvertOptions,
    private readonly found: Inventory | undefined,
  ) {
    this.digests = options.file ? digestsOf(options.file) : {};
  }

  isUnchanged(item: string): boolean {
    return !this.options.overwrite && item in this.digests && this.found?.file?.[item] === this.digests[item];
  }

  /**
   * A flag that repeats a recorded value asks for something, such as undoing an edit. A file that does so does not.
   * Pools and autonomy count all the same, since a node that was offline has yet to get them.
   */
  settingsAmong(given: Partial<Settings>): Partial<Settings> {
    const [{ file }, recorded] = [this.options, this.found?.settings];
    if (!file || !recorded) return given;
    const stale = [...partsOf(file.settings)].filter(
      ([item, part]) => this.isUnchanged(item) && !agrees(recorded, part),
    );
    this.overruled.push(...stale.map(([item]) => item));
    const isAsked = (flag = '', isStale: (part: Partial<Settings>) => boolean, isRestated: boolean): boolean =>
      !file.flags.has(flag) || !(isRestated || stale.some(([, part]) => isStale(part)));
    const images = filterEntries(given.images ?? {}, (image, name) =>
      isAsked(
        IMAGE_FLAGS[name as ImageName].name,
        (part) => name in (part.images ?? {}),
        image === (recorded.images[name] ?? ''),
      ),
    );
    const others = filterEntries<unknown>(given, (value, key) =>
      isAsked(
        RECORDS[key]?.name,
        (part) => key in part,
        !(key in NODE_SETTINGS) && isDeepStrictEqual(value, valueIn(recorded, key)),
      ),
    );
    return { ...others, images };
  }

  /** The recorded pace, with the file's laid over it. */
  pace(): Pace {
    const recorded = this.found?.pace ?? NO_PACE;
    const parts = [...pacePartsOf(this.options.file?.pace ?? { flags: {} })].filter(
      ([, part]) => !agreesInPace(part, recorded),
    );
    this.overruled.push(...parts.map(([item]) => item).filter((item) => this.isUnchanged(item)));
    return parts.reduce((pace, [item, part]) => (this.isUnchanged(item) ? pace : withPacePart(pace, part)), recorded);
  }

  /** A file may name a node that is yet to come. One that is misspelt would leave the real one to be converted. */
  cloudNodes({ places }: Facts): string[] {
    const { file, cloudNodes } = this.options;
    if (!file?.flags.has(CLOUD_NODES.name)) return cloudNodes;
    const added = cloudNodes.filter((name) => !this.isUnchanged(cloudItem(name)) && !places.has(name));
    for (const name of added) {
      const meant = [...places.keys()].find((other) => isMisspelling(name, other) && !cloudNodes.includes(other));
      if (meant)
        throw new Refusal(
          'UnknownNode',
          `The file has the cloud node ${name}, which is not there`,
          `Did you mean ${meant}?`,
        );
    }
    const converted = cloudNodes.filter(
      (name) => this.isUnchanged(cloudItem(name)) && places.get(name)?.role === 'edge',
    );
    this.overruled.push(...converted.map(cloudItem));
    return cloudNodes.filter((name) => places.has(name) && !converted.includes(name));
  }

  /** For the inventory. An item that this run leaves out, as a rejected hub, counts as new for the next. */
  applied(settings: Settings, leftOut: readonly string[]): Digests | undefined {
    const { file } = this.options;
    if (!file) return this.found?.file;
    const typed = partsOf(this.options.typedSettings);
    const lacking = [...partsOf(file.settings)]
      .filter(([item, part]) => !agrees(settings, part) && !typed.has(item) && !this.overruled.includes(item))
      .map(([item]) => item);
    return filterEntries(this.digests, (_, item) => !lacking.includes(item) && !leftOut.includes(item));
  }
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
  const keptPace = Object.entries(inventory?.pace?.flags ?? {}).filter(([name]) => !(name in file.pace.flags));
  const left = [
    ...kept.map(({ setting, to = '' }) => `${setting}=${to}`),
    ...keptPace.map(([name, typed]) => `--${name}=${typed.join()}`),
  ];
  return [
    absent.length > 0 && `The file names nodes that the cluster does not have: ${sample(absent)}.`,
    left.length > 0 && `The file leaves out these, which keep their recorded values: ${left.join(' ')}.`,
  ].filter((warning) => warning !== false);
}
