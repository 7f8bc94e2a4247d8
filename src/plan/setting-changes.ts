import type { ObjectStep } from '../cluster/objects/steps.js';
import { uncachedAmong } from '../components/hub/network-agents.js';
import { listImages } from '../components/render.js';
import type { ConfigMap } from '../kube/types.js';
import { releaseNamed } from '../releases/index.js';
import { HUB_CONFIG } from '../releases/keys.js';
import { IMAGE_NAMES, type Release } from '../releases/release.js';
import type { Settings } from '../releases/settings.js';
import type { Change } from '../results.js';

function byFlag(settings: Settings): Record<string, string> {
  return {
    '--openyurt-version': settings.release,
    '--image-registry': settings.imageRegistry,
    ...Object.fromEntries(IMAGE_NAMES.map((name) => [`--${name}-image`, settings.images[name] ?? ''])),
    '--image-pull-secret': settings.imagePullSecret,
    '--deploy-yurttunnel': String(settings.tunnel),
    '--yurt-tunnel-server-address': settings.tunnelServerAddress,
    '--server-addr': settings.serverAddr.join(','),
    '--hub-arg': settings.hubArgs.join(' '),
    '--bootstrap-mode': settings.bootstrapMode,
    '--cache-agents': settings.cacheAgents.join(','),
    '--volume-guard': String(settings.volumeGuard),
    '--cloud-drivers': settings.cloudDrivers.join(','),
    '--termination-notice': settings.terminationNotice,
    '--notice-header': settings.noticeHeaders.join(', '),
    '--evacuate-arg': settings.evacuateArgs.join(' '),
    '--readiness-keeper': String(settings.readinessKeeper),
    '--toleration': settings.tolerations.join(' '),
    '--node-pool': settings.nodePool,
    '--pool-from-label': settings.poolFromLabel,
    '--autonomy-duration': settings.autonomy,
  };
}

export function settingChanges(before: Settings, after: Settings): Change[] {
  const old = byFlag(before);
  return Object.entries(byFlag(after))
    .map(([setting, to]) => ({ setting, from: old[setting], to }))
    .filter(({ from, to }) => from !== to);
}

function otherLinesManager({ manager }: Release): string {
  return manager === 'yurt-manager' ? 'yurt-controller-manager' : 'yurt-manager';
}

/** A flag for the other release line changes nothing here, so it must not be recorded, or count as a change. */
export function ofThisLine(release: Release, flags: Partial<Settings>): Partial<Settings> {
  const images = Object.entries(flags.images ?? {}).filter(([name]) => name !== otherLinesManager(release));
  const readinessKeeper = release.replacesNodeController ? undefined : flags.readinessKeeper;
  return { ...flags, images: Object.fromEntries(images), readinessKeeper };
}

/** yurtctl changes no object that someone else created, so a setting that lives in one is theirs to apply. */
export function settingsWithoutEffect(
  steps: readonly ObjectStep[],
  settings: Settings,
  given: Partial<Settings>,
  hasForeignManager: boolean,
): string[] {
  const hubConfig = steps.find(({ ref, action }) => action === 'keep' && ref.name === HUB_CONFIG)?.live as
    ConfigMap | undefined;
  const uncached = hubConfig ? uncachedAmong(settings.cacheAgents, hubConfig.data?.cache_agents) : [];
  const release = releaseNamed(settings.release);
  const [manager, unusedManager] = [release.manager, otherLinesManager(release)];
  const inUse = new Set(listImages(settings).map(({ name }) => name));
  return [
    uncached.length > 0 &&
      `ConfigMap kube-system/yurt-hub-cfg is someone else's, so add ${uncached.join(',')} to its cache_agents yourself.`,
    settings.cloudDrivers.length > 0 &&
      !settings.volumeGuard &&
      '--cloud-drivers has no effect without --volume-guard.',
    settings.evacuateArgs.length > 0 &&
      !settings.terminationNotice &&
      '--evacuate-arg has no effect without --termination-notice.',
    Boolean(given.tunnelServerAddress) &&
      !settings.tunnel &&
      '--yurt-tunnel-server-address has no effect without --deploy-yurttunnel.',
    ...Object.entries(given.images ?? {}).map(
      ([name, image]) =>
        image !== '' &&
        name !== unusedManager &&
        !inUse.has(name) &&
        `--${name}-image has no effect until a component that runs in it is turned on.`,
    ),
    given.readinessKeeper !== undefined &&
      release.replacesNodeController &&
      `--readiness-keeper has no effect on OpenYurt ${settings.release}.`,
    hasForeignManager &&
      Boolean(given.images?.['yurt-manager']) &&
      "--yurt-manager-image has no effect, because the yurt-manager here is someone else's.",
    Boolean(given.images?.[unusedManager]) &&
      `--${unusedManager}-image has no effect on OpenYurt ${settings.release}, which runs ${manager}: see --${manager}-image.`,
    ...Object.entries(settings.images).map(
      ([name, image]) =>
        ![unusedManager, 'nodejs'].includes(name) &&
        mayBeOfAnotherRelease(image, settings.release) &&
        `--${name}-image is ${image}, which may not be of OpenYurt ${settings.release}. Pin a tag of that release, or pass --${name}-image= for the default.`,
    ),
  ].filter((warning) => warning !== false);
}

function mayBeOfAnotherRelease(image: string, release: string): boolean {
  const [name = '', digest] = image.split('@');
  // With neither a tag nor a digest, the runtime pulls `latest`.
  const tag = /:([^:/]+)$/.exec(name)?.[1] ?? (digest === undefined ? 'latest' : '');
  const line = /^v?(\d+\.\d+\.)\d/.exec(tag)?.[1];
  return tag === 'latest' || (line !== undefined && !release.startsWith(`v${line}`));
}
