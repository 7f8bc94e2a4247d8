import { readLock } from '../../cluster/lock.js';
import { readHoldsIfAllowed } from '../../cluster/nodes/holds.js';
import { groupBy } from '../../collections.js';
import { toYurtctlError } from '../../errors.js';
import type { KubeReader } from '../../kube/client.js';
import { actionNamed } from '../../servant/actions.js';
import { diagnose } from '../../servant/diagnosis.js';
import type { ServantInformers } from '../../servant/informers.js';
import { listServantJobs, listServantPods } from '../../servant/observed.js';
import { readInventory } from '../inventory.js';
import type { ClusterSnapshot } from './node-status.js';

interface Sources {
  /** Tolerate forbidden or damaged records, and return what the Nodes alone can tell. */
  isBestEffort?: boolean;
  /** Running informers, which save listing the Jobs and their pods. */
  informers?: ServantInformers;
}

export async function readClusterSnapshot(
  reader: KubeReader,
  { isBestEffort, informers }: Sources = {},
): Promise<ClusterSnapshot> {
  const ifReadable = <T>(request: Promise<T>): Promise<T | undefined> =>
    request.catch((error: unknown) => {
      if (isBestEffort && ['Forbidden', 'DamagedRecord', 'NewerFormat'].includes(toYurtctlError(error).code))
        return undefined;
      throw error;
    });
  const [inventory, holds, lock, jobs = []] = await Promise.all([
    ifReadable(readInventory(reader)),
    ifReadable(readHoldsIfAllowed(reader)),
    ifReadable(readLock(reader)),
    informers?.jobs.values() ?? ifReadable(listServantJobs(reader)),
  ]);
  const pods = jobs.length === 0 ? [] : (informers?.pods.values() ?? (await ifReadable(listServantPods(reader))) ?? []);
  const podsByJob = new Map(groupBy(pods, ({ jobUid = '' }) => jobUid));
  const diagnosed = jobs
    .filter(({ deleting, isInspection }) => !deleting && !isInspection)
    .map((job) => {
      const diagnosis = diagnose(job, podsByJob.get(job.uid) ?? [], undefined);
      const hasFailed = diagnosis.kind === 'failed' && !actionNamed(job.action).isReadOnly;
      return [job.node, { ...job, trouble: hasFailed ? diagnosis : undefined }] as const;
    });
  return { inventory, holds: holds ?? [], areHoldsUnread: !holds, lock, jobs: new Map(diagnosed) };
}
