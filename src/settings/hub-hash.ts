import { memoized } from '../collections.js';
import { shortHash } from '../hash.js';
import { formerHubConfigHash } from '../migrations.js';
import type { Settings } from './core.js';
import { HUB_SETTINGS } from './hub.js';
import { imageOf } from './images.js';
import { partOf } from './setting.js';
import { agentImageOf } from './site.js';

/** Digest of the settings that affect a host. A host is reconfigured when the digest changes. */
export function hubConfigHash(settings: Settings): string {
  return shortHash([
    settings.release,
    imageOf(settings, 'yurthub'),
    agentImageOf(settings),
    // Node records and canary verdicts store this digest, so a new key reconfigures every host, unless it is left out while off, as isolatedSites is.
    { ...partOf(settings, HUB_SETTINGS), isolatedSites: settings.isolatedSites || undefined },
  ]);
}

const hashesOf = memoized((settings: Settings) => [
  hubConfigHash(settings),
  formerHubConfigHash(settings, imageOf(settings, 'yurthub')),
]);

/** Whether a node's record shows that its hub was configured with these settings. */
export function hasHubSettings(record: { hash: string } | undefined, settings: Settings): boolean {
  return record !== undefined && hashesOf(settings).includes(record.hash);
}
