import type { Manifest } from '../kube/types.js';
import { listImages, renderComponents } from '../releases/components.js';
import { DEFAULT_SETTINGS, mergeSettings, type Settings } from '../releases/settings.js';

/** The shared components as convert would install them in a cluster with one cloud node. */
export function manifests(flags: Partial<Settings>): Manifest[] {
  const settings = mergeSettings(DEFAULT_SETTINGS, flags);
  return renderComponents(settings, { cloudNodeCount: 1, pools: [settings.nodePool], installManager: true });
}

export function images(flags: Partial<Settings>): { name: string; image: string }[] {
  return listImages(mergeSettings(DEFAULT_SETTINGS, flags));
}
