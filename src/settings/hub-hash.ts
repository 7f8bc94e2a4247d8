import { memoized } from '../collections.js';
import { shortHash } from '../hash.js';
import { formerHubConfigHash } from '../migrations.js';
import type { Settings } from './core.js';
import { HUB_SETTINGS } from './hub.js';
import { imageOf } from './images.js';
import { partOf } from './setting.js';
import { agentImageOf } from './site.js';

/** A host is reconfigured when this changes. */
export function hubConfigHash(settings: Settings): string {
  return shortHash([
    settings.release,
    imageOf(settings, 'yurthub'),
    agentImageOf(settings),
    // Records and verdicts hold this digest, so a setting that is newer than they are counts only where it is on.
    { ...partOf(settings, HUB_SETTINGS), isolatedSites: settings.isolatedSites || undefined },
  ]);
}

const hashesOf = memoized((settings: Settings) => [
  hubConfigHash(settings),
  formerHubConfigHash(settings, imageOf(settings, 'yurthub')),
]);

/** Whether a node's record is of a hub with these settings. */
export function hasHubSettings(record: { hash: string } | undefined, settings: Settings): boolean {
  return record !== undefined && hashesOf(settings).includes(record.hash);
}
