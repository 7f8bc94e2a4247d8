import * as v from 'valibot';
import { Refusal, usageError } from '../errors.js';
import { NEWEST_RELEASE, releaseNamed } from './index.js';
import { IMAGE_NAMES, type ImageName, type Release } from './release.js';

const NODEJS_IMAGE = 'node:22.20.0-alpine';

export const BOOTSTRAP_MODES = ['auto', 'kubeletcertificate', 'token'] as const;

/** What the operator chose for the whole cluster. It is stored in the inventory. Empty means "none". */
export const settingsSchema = v.object({
  release: v.string(),
  imageRegistry: v.string(),
  images: v.record(v.string(), v.string()),
  imagePullSecret: v.string(),
  tunnel: v.boolean(),
  tunnelServerAddress: v.string(),
  serverAddr: v.array(v.string()),
  hubArgs: v.array(v.string()),
  bootstrapMode: v.picklist(BOOTSTRAP_MODES),
  cacheAgents: v.array(v.string()),
  volumeGuard: v.optional(v.boolean(), false),
  cloudDrivers: v.optional(v.array(v.string()), []),
  terminationNotice: v.optional(v.string(), ''),
  noticeHeaders: v.optional(v.array(v.string()), []),
  evacuateArgs: v.optional(v.array(v.string()), []),
  readinessKeeper: v.optional(v.boolean(), true),
  /** Each is KEY[=VALUE][:EFFECT]. */
  tolerations: v.optional(v.array(v.string()), []),
  // The last three apply to nodes that have no pool or autonomy of their own yet.
  nodePool: v.string(),
  poolFromLabel: v.string(),
  autonomy: v.string(),
});

export type Settings = v.InferOutput<typeof settingsSchema>;

/** Those of them that decide what runs on a host. An empty image is the release's. */
export const hubSettingsSchema = v.object({
  ...v.pick(settingsSchema, ['imageRegistry', 'serverAddr', 'hubArgs', 'bootstrapMode']).entries,
  image: v.string(),
});

export type HubSettings = v.InferOutput<typeof hubSettingsSchema>;

export const DEFAULT_SETTINGS: Settings = {
  release: NEWEST_RELEASE.version,
  imageRegistry: 'openyurt',
  images: {},
  imagePullSecret: '',
  tunnel: false,
  tunnelServerAddress: '',
  serverAddr: [],
  hubArgs: [],
  bootstrapMode: 'auto',
  cacheAgents: [],
  volumeGuard: false,
  cloudDrivers: [],
  terminationNotice: '',
  noticeHeaders: [],
  evacuateArgs: [],
  readinessKeeper: true,
  tolerations: [],
  nodePool: 'edge',
  poolFromLabel: '',
  autonomy: 'forever',
};

/** For finding every object that some run may have made. */
export function withEveryAddOn(settings: Settings): Settings {
  return { ...settings, tunnel: true, volumeGuard: true, readinessKeeper: true, terminationNotice: '/any/file' };
}

/** A manager that replaces the node lifecycle controller leaves the keeper nothing to undo. */
export function hasReadinessKeeper({ readinessKeeper, release }: Settings): boolean {
  return readinessKeeper && !releaseNamed(release).replacesNodeController;
}

/** A hub or component that was made without a setting of a newer yurtctl would lose it. Revert needs none of them. */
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

/** What a first convert starts from. */
export function defaultSettings(release: Release): Settings {
  return {
    ...DEFAULT_SETTINGS,
    release: release.version,
    bootstrapMode: release.defaultBootstrapMode,
    nodePool: release.nodePoolApi === undefined ? '' : DEFAULT_SETTINGS.nodePool,
  };
}

/** Refuses a flag that asks for something that the release lacks. */
export function requireSupported(release: Release, { nodePool, poolFromLabel, autonomy }: Partial<Settings>): void {
  const upgrade = `That needs OpenYurt ${NEWEST_RELEASE.version}, on Kubernetes 1.${NEWEST_RELEASE.kubernetes.oldest} or later.`;
  if (release.nodePoolApi === undefined && (nodePool ?? poolFromLabel) !== undefined) {
    const flag = nodePool === undefined ? '--pool-from-label' : '--node-pool';
    throw usageError(`OpenYurt ${release.version} has no NodePools`, `Leave out ${flag}. ${upgrade}`);
  }
  if (!release.hasAutonomyDurations && ![undefined, 'forever', 'off'].includes(autonomy)) {
    throw usageError(
      `OpenYurt ${release.version} cannot limit autonomy to a duration`,
      `Give --autonomy-duration forever or off. ${upgrade}`,
    );
  }
}

/** The settings of a command that sees no cluster. */
export function offlineSettings(flags: Partial<Settings>): Settings {
  const release = flags.release === undefined ? NEWEST_RELEASE : releaseNamed(flags.release);
  requireSupported(release, flags);
  return mergeSettings(defaultSettings(release), flags);
}

/** An omitted flag keeps the value that it had. */
export function mergeSettings(base: Settings, flags: Partial<Settings>): Settings {
  const given = Object.fromEntries(Object.entries<unknown>(flags).filter(([, value]) => value !== undefined));
  const images = Object.entries({ ...base.images, ...flags.images }).filter(([, image]) => image !== '');
  return {
    ...base,
    ...(flags.nodePool === undefined ? {} : { poolFromLabel: '' }),
    ...given,
    images: Object.fromEntries(images),
  };
}

export function imageOf(settings: Settings, name: ImageName): string {
  const { images, imageRegistry: registry, release } = settings;
  if (name !== 'nodejs') return images[name] ?? `${registry}/${name}:${release}`;
  return images[name] ?? (registry === DEFAULT_SETTINGS.imageRegistry ? NODEJS_IMAGE : `${registry}/${NODEJS_IMAGE}`);
}
