import { TRUSTED_NODES } from '../cluster/nodes/trust.js';
import { refOf } from '../kube/paths.js';
import type { Manifest, ObjectRef } from '../kube/types.js';
import { releaseNamed } from '../releases/index.js';
import { IMAGE_NAMES } from '../releases/release.js';
import { render } from '../releases/render.js';
import type { Settings } from '../settings/core.js';
import { imageOf } from '../settings/images.js';
import { parseToleration } from '../settings/tolerations.js';
import type { Component, Layout } from './component.js';
import { COMPONENTS, wantedComponents } from './index.js';

const MOST_MANAGERS = 2;
const FIRST_MINOR_WITH_MATCH_CONDITIONS = 28;
const FIRST_MINOR_WITH_SECCOMP_FIELD = 19;
const PLAIN_LAYOUT: Layout = { cloudNodeCount: 1, pools: [], installManager: true, serverMinor: Infinity };

/** What each component's `observe` returned. */
export type Observations = ReadonlyMap<Component, unknown>;

/** Every shared object, in the order to apply them. */
export function renderComponents(
  settings: Settings,
  known: Partial<Layout> & { seen?: Observations } = {},
  components: readonly Component[] = wantedComponents(settings),
): Manifest[] {
  const [release, layout] = [releaseNamed(settings.release), { ...PLAIN_LAYOUT, ...known }];
  const common = {
    ...settings,
    images: Object.fromEntries(IMAGE_NAMES.map((name) => [name, imageOf(settings, name)])),
    tolerations: settings.tolerations.flatMap((text) => parseToleration(text) ?? []),
    hasCloudNodes: layout.cloudNodeCount > 0,
    managerReplicas: Math.min(Math.max(layout.cloudNodeCount, 1), MOST_MANAGERS),
    hasMatchConditions: layout.serverMinor >= FIRST_MINOR_WITH_MATCH_CONDITIONS,
    // Uses labels that no kubelet can set. Otherwise a stolen node could attract the pod, and get its token.
    trustedNodes: settings.confineNodes && layout.cloudNodeCount > 0 && TRUSTED_NODES,
    hasSeccompField: layout.serverMinor >= FIRST_MINOR_WITH_SECCOMP_FIELD,
    hasPools: release.nodePoolApi !== undefined,
    ...release.templateValues,
  };
  const templates = (paths: readonly string[], values?: object): Manifest[] =>
    paths.flatMap((path) => render(path, { ...common, ...values }));
  return components.flatMap((one) => one.render({ settings, release, layout, seen: known.seen?.get(one), templates }));
}

/** Every object that these components could have in a cluster, whoever made it. */
export function possibleRefs(settings: Settings, components: readonly Component[] = COMPONENTS): ObjectRef[] {
  return renderComponents(settings, { isForNames: true }, components).map(refOf);
}
