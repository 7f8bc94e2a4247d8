import { listImages, renderComponents } from '../components/render.js';
import type { Manifest } from '../kube/types.js';
import { offlineSettings, type Settings } from '../releases/settings.js';

/** The shared components as convert would install them in a cluster with one cloud node. */
export function manifests(flags: Partial<Settings>): Manifest[] {
  // The keeper has a private key, so convert makes it.
  const settings = { ...offlineSettings(flags), readinessKeeper: false };
  return renderComponents(settings, { cloudNodeCount: 1, pools: [settings.nodePool], installManager: true });
}

export function images(flags: Partial<Settings>): { name: string; image: string }[] {
  return listImages(offlineSettings(flags));
}
