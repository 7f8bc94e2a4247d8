// What a fleet file asks of a cluster: everything in it that no later command has overridden.
import { isDeepStrictEqual } from 'node:util';
import { filterEntries } from '../../collections.js';
import { describeDefaultsDue } from '../../engine/convergence.js';
import type { Facts } from '../../engine/facts.js';
import type { Inventory } from '../../engine/inventory.js';
import { NO_PACE, type Pace } from '../../engine/pace/recorded.js';
import { defaultSettings, SETTING_DEFINITIONS, settingChanges } from '../../engine/settings.js';
import { Refusal } from '../../errors.js';
import { releaseNamed } from '../../releases/index.js';
import type { ImageName } from '../../releases/release.js';
import type { Settings } from '../../settings/core.js';
import { IMAGE_FLAGS } from '../../settings/images.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { valueIn } from '../../settings/setting.js';
import { isMisspelling, shortList } from '../../text.js';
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

/** The part of a fleet file that one run is to apply. It is empty if there is no file. */
export class FleetFileRequest {
  /** The items in which the cluster differs from the file because a later command overrode them. They stay that way. */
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
   * Drops from `given` the file's settings that a command has overridden, or that only repeat a recorded value. A flag
   * that repeats one is kept, since it may undo a manual edit. So are the file's pools and autonomy, since a node that
   * was offline has yet to get them.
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
        SETTING_DEFINITIONS[key]?.name,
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

  /** This run's cloud nodes. One may be yet to join, but a likely typo is refused: the real node would be converted. */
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

  /** The item digests to record. An item that is left out, such as a rejected hub setting, is new to the next run. */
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
    Object.entries(SETTING_DEFINITIONS).some(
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
    absent.length > 0 && `The file names nodes that the cluster does not have: ${shortList(absent)}.`,
    left.length > 0 && `The file leaves out these, which keep their recorded values: ${left.join(' ')}.`,
  ].filter((warning) => warning !== false);
}
