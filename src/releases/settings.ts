import * as v from 'valibot';
import { NEWEST_RELEASE } from './index.js';
import { IMAGE_NAMES, type ImageName } from './release.js';

export const BOOTSTRAP_MODES = ['auto', 'kubeletcertificate', 'token'] as const;

/** What the operator chose for the whole cluster. It is stored in the inventory. Empty means "none". */
export const settingsSchema = v.object({
  release: v.string(),
  imageRegistry: v.string(),
  images: v.record(v.picklist(IMAGE_NAMES), v.string()),
  imagePullSecret: v.string(),
  tunnel: v.boolean(),
  tunnelServerAddress: v.string(),
  serverAddr: v.array(v.string()),
  hubArgs: v.array(v.string()),
  bootstrapMode: v.picklist(BOOTSTRAP_MODES),
  cacheAgents: v.array(v.string()),
  // The last three apply to nodes that have no pool or autonomy of their own yet.
  nodePool: v.string(),
  poolFromLabel: v.string(),
  autonomy: v.string(),
});

export type Settings = v.InferOutput<typeof settingsSchema>;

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
  nodePool: 'edge',
  poolFromLabel: '',
  autonomy: 'forever',
};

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
  return settings.images[name] ?? `${settings.imageRegistry}/${name}:${settings.release}`;
}
