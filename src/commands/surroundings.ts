import { readInventory } from '../cluster/inventory.js';
import { readLock } from '../cluster/lock.js';
import { groupBy } from '../collections.js';
import { unlessStatus } from '../kube/api-error.js';
import type { KubeReader } from '../kube/client.js';
import type { Surroundings } from '../plan/standing.js';
import { diagnose } from '../servant/diagnosis.js';
import { listServantJobs, listServantPods } from '../servant/observed.js';

/** With `isBestEffort`, a caller who may read only Nodes gets what Nodes alone can tell. */
export async function readSurroundings(reader: KubeReader, { isBestEffort = false } = {}): Promise<Surroundings> {
  const ifAllowed = <T>(request: Promise<T>): Promise<T | undefined> =>
    isBestEffort ? unlessStatus(request, 403) : request;
  const [inventory, lock, jobs = [], pods = []] = await Promise.all([
    ifAllowed(readInventory(reader)),
    ifAllowed(readLock(reader)),
    ifAllowed(listServantJobs(reader)),
    ifAllowed(listServantPods(reader)),
  ]);
  const podsByJob = new Map(groupBy(pods, ({ jobUid = '' }) => jobUid));
  const diagnosed = jobs
    .filter(({ deleting }) => !deleting)
    .map((job) => {
      const diagnosis = diagnose(job, podsByJob.get(job.uid) ?? [], undefined);
      const hasFailed = diagnosis.kind === 'failed' && job.action !== 'check';
      return [job.node, { ...job, trouble: hasFailed ? diagnosis : undefined }] as const;
    });
  return { inventory, lock, jobs: new Map(diagnosed) };
}
