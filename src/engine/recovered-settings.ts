import { edgeRecordOf } from '../cluster/nodes/conversion.js';
import type { NodeInfo } from '../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../cluster/nodes/record.js';
import { groupBy } from '../collections.js';
import { COMPONENTS, workloadsOf } from '../components/index.js';
import type { Manifest } from '../kube/types.js';
import { POOL_LABEL } from '../releases/keys.js';
import type { ImageName, Release } from '../releases/release.js';
import type { Settings } from '../settings/core.js';
import { hasHubSettings } from '../settings/hub-hash.js';
import { BOOTSTRAP_MODES } from '../settings/hub.js';
import { imageOf } from '../settings/images.js';
import { podOf } from '../settings/recovery.js';
import { FEATURES } from '../settings/site.js';
import { defaultSettings, settingEntries } from './settings.js';

/** Reads the settings back from yurtctl's objects and node records. --server-addr and --hub-arg cannot be recovered. */
export function recoverSettings(release: Release, objects: readonly Manifest[], nodes: readonly NodeInfo[]): Settings {
  const defaults = defaultSettings(release);
  const images = workloadsOf(COMPONENTS, release).flatMap(({ name, image }) =>
    image ? [[image, podOf(objects, name)?.containers[0]?.image] as const] : [],
  );
  const recovered = settingEntries(defaults).map(
    ([record, initial, key]) => [key, record.recover?.(objects, release) ?? initial] as const,
  );
  const converted = nodes.flatMap((node) => {
    const record = edgeRecordOf(node);
    return record && !record.convertedBy ? [{ labels: node.labels, ...record }] : [];
  });

  const latest = latestAmong(converted, (record) => record);
  const settings: Settings = {
    ...withImages({ ...defaults, ...Object.fromEntries(recovered) }, [
      ...images,
      ['yurthub', commonest(latest.map(({ image }) => image))],
    ]),
    ...poolRuleOf(converted),
    ...featuresOf(latest),
    autonomy: commonest(converted.filter(({ optedOut }) => !optedOut).map(({ autonomy }) => autonomy)) ?? 'forever',
  };
  const hash = commonest(latest.map((record) => record.hash)) ?? '';
  const candidates = BOOTSTRAP_MODES.map((bootstrapMode) => ({ ...settings, bootstrapMode }));
  return candidates.find((candidate) => hasHubSettings({ hash }, candidate)) ?? settings;
}

/** The hosts that record their programs, or all if none does. In mid-upgrade, those have the current settings. */
export function latestAmong<T>(hosts: readonly T[], recordOf: (host: T) => EdgeRecord): readonly T[] {
  const reached = hosts.filter((host) => recordOf(host).programs);
  return reached.length > 0 ? reached : hosts;
}

function withImages(defaults: Settings, found: readonly (readonly [ImageName, string | undefined])[]): Settings {
  const registries = found.flatMap(([name, image]) => {
    const suffix = `/${name}:${defaults.release}`;
    return image?.endsWith(suffix) ? [image.slice(0, -suffix.length)] : [];
  });
  const settings = { ...defaults, imageRegistry: commonest(registries) ?? defaults.imageRegistry };
  const others = found.flatMap(([name, image]) =>
    image && image !== imageOf(settings, name) ? [[name, image] as const] : [],
  );
  return { ...settings, images: Object.fromEntries(others) };
}

function featuresOf(converted: readonly EdgeRecord[]): Partial<Settings> {
  const had = commonest(converted.map(({ features = {} }) => Object.keys(features).join()))?.split(',');
  // A host from before the site agent says nothing about the readiness keeper, which was then a webhook.
  const told = FEATURES.filter((key) => key !== 'readinessKeeper' || converted.some(({ programs }) => programs));
  return had ? Object.fromEntries(told.map((key) => [key, had.includes(key)])) : {};
}

/** Guesses how new nodes get their pool. A label that matches the pools wins: one pool for all would merge sites. */
function poolRuleOf(converted: readonly (EdgeRecord & Pick<NodeInfo, 'labels'>)[]): Partial<Settings> {
  const followed = converted.flatMap(({ labels, pool }) =>
    Object.keys(labels).filter((key) => key !== POOL_LABEL && pool !== '' && labels[key] === pool),
  );
  const [poolFromLabel, [only, another]] = [commonest(followed), new Set(converted.map(({ pool }) => pool))];
  if (poolFromLabel !== undefined) return { poolFromLabel };
  return only === undefined || another !== undefined ? {} : { nodePool: only };
}

function commonest(values: readonly string[]): string | undefined {
  return groupBy(values, (value) => value).sort(([, a], [, b]) => b.length - a.length)[0]?.[0];
}
