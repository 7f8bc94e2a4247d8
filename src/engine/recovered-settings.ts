import { edgeRecordOf } from '../cluster/nodes/conversion.js';
import type { NodeInfo } from '../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../cluster/nodes/record.js';
import { groupBy } from '../collections.js';
import { COMPONENTS, workloadsOf } from '../components/index.js';
import { podOf } from '../components/pods.js';
import type { Manifest } from '../kube/types.js';
import { POOL_LABEL } from '../releases/keys.js';
import type { ImageName, Release } from '../releases/release.js';
import type { Settings } from '../settings/core.js';
import { BOOTSTRAP_MODES, hubConfigHash } from '../settings/hub.js';
import { imageOf } from '../settings/images.js';
import { printTaint } from '../settings/tolerations.js';
import { defaultSettings } from './settings.js';

// The templates' own.
const BUILT_IN_TOLERATION =
  /^(node-role\.kubernetes\.io\/(control-plane|master):NoSchedule|node\.kubernetes\.io\/[a-z-]+)$/;

/** Reads the settings back from yurtctl's objects and records. Those leave --server-addr and --hub-arg unknown. */
export function recoverSettings(release: Release, objects: readonly Manifest[], nodes: readonly NodeInfo[]): Settings {
  const pods = workloadsOf(COMPONENTS, release).flatMap((workload) => {
    const pod = podOf(objects, workload.name);
    return pod ? [{ ...workload, pod }] : [];
  });
  const inCloud = pods.find(({ on }) => on === 'cloud')?.pod;
  const converted = nodes.flatMap((node) => {
    const record = edgeRecordOf(node);
    return record && !record.convertedBy ? [{ labels: node.labels, ...record }] : [];
  });

  const settings: Settings = {
    ...withImages(defaultSettings(release), [
      ...pods.flatMap(({ image, pod }) => (image ? [[image, pod.containers[0]?.image] as const] : [])),
      ['yurthub', commonest(converted.map(({ image }) => image))],
    ]),
    imagePullSecret: (inCloud ?? pods[0]?.pod)?.imagePullSecrets?.[0]?.name ?? '',
    tolerations: (inCloud?.tolerations ?? []).map(printTaint).filter((text) => !BUILT_IN_TOLERATION.test(text)),
    ...COMPONENTS.reduce((found, { recover }) => ({ ...found, ...recover?.(objects, release) }), {}),
    ...poolRuleOf(converted),
    autonomy: commonest(converted.filter(({ optedOut }) => !optedOut).map(({ autonomy }) => autonomy)) ?? 'forever',
  };
  const hash = commonest(converted.map((record) => record.hash));
  const candidates = BOOTSTRAP_MODES.map((bootstrapMode) => ({ ...settings, bootstrapMode }));
  return candidates.find((candidate) => hubConfigHash(candidate) === hash) ?? settings;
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

/** How new nodes get their pool. A label that pools follow wins, since one pool for all would merge sites. */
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
