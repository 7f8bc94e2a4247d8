// The way in for unit/pinned.test.ts, so that moving code never means editing that file.
import { offlineSettings, readSettings } from '../../src/engine/settings.js';
import { convertTask } from '../../src/servant/actions.js';
import { jobManifest } from '../../src/servant/job.js';
import { parseRun } from './commands.js';
import type { Json } from './control-plane/index.js';

export { drillOf } from '../../src/cluster/nodes/drill-record.js';
export { readHolds } from '../../src/cluster/nodes/holds.js';
export { horizonIn } from '../../src/cluster/nodes/horizon.js';
export { lastFailureOf } from '../../src/cluster/nodes/last-failure.js';
export { parseNodeRecord, printNodeRecord } from '../../src/cluster/nodes/record.js';
export { setMark } from '../../src/components/evacuator/marks.js';
export { readInventory, writeInventory } from '../../src/engine/inventory.js';
export { hostRecordSchema } from '../../src/host/record.js';
export { hasHubSettings, hubConfigHash } from '../../src/settings/hub-hash.js';

/** What convert records for these flags, with the site features and security settings off unless they are given. */
export async function settingsOf(flags: string): Promise<Json> {
  const { args } = await parseRun(`convert ${flags}`.trim().split(/\s+/));
  const open = { confineNodes: false, privateHub: false, hubNamespace: 'kube-system' };
  return offlineSettings({ localDns: false, keepPodIps: false, offlineStart: false, ...open, ...readSettings(args) });
}

export const convertJob = (settings: Json, node: string, pool: string): Json =>
  jobManifest(convertTask(settings, node, pool), { serverMinor: 34, timeoutMs: 300_000, now: 0 });
