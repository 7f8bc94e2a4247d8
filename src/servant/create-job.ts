import { pause } from '../async.js';
import { hasStatus } from '../kube/api-error.js';
import type { KubeClient } from '../kube/client.js';
import { collectionPath, objectPath } from '../kube/paths.js';
import { backoffMs } from '../kube/retries.js';
import type { Job, Manifest } from '../kube/types.js';
import { JOBS } from './observed.js';

const MOST_CONFLICTS = 8;

/** Creates a Job, or returns the existing one. A 409 is a resent request whose reply was lost, or a quota race. */
export async function createOrFind(client: KubeClient, manifest: Manifest, signal: AbortSignal): Promise<Job> {
  for (let conflicts = 0; ; conflicts++) {
    try {
      return await client.create<Job>(collectionPath(JOBS), manifest);
    } catch (error) {
      if (!hasStatus(error, 409) || conflicts === MOST_CONFLICTS) throw error;
    }
    const found = await client.find<Job>(objectPath({ ...JOBS, name: manifest.metadata.name }));
    if (found) return found;
    await pause(backoffMs(conflicts), signal);
  }
}
