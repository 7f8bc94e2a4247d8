import { pause } from '../../async.js';
import { readLock } from '../../cluster/lock.js';
import type { Session } from '../../engine/change-cluster.js';
import { HOLDS_LAG_MS } from '../../engine/nodes/later-holds.js';
import { collectionPath, objectPath } from '../../kube/paths.js';
import { JOBS, listServantPods, SERVANTS, slimJob } from '../../servant/observed.js';
import { shortList } from '../../text.js';

const CHANGING = ['convert', 'revert', 'renew'];

/** Deletes these nodes' servant Jobs that have not started. A started Job is left to finish, or to undo its work. */
export async function cancelJobs({ client, report, signal }: Session, nodes: ReadonlySet<string>): Promise<void> {
  // Wait until a run in progress has seen the hold, and has created the Job of any node that it had already begun.
  if ((await readLock(client))?.isLive) await pause(2 * HOLDS_LAG_MS, signal);
  const { items } = await client.list(collectionPath(JOBS), SERVANTS, slimJob);
  const jobs = items.filter(
    ({ node, state, action = '' }) => nodes.has(node) && state === 'running' && CHANGING.includes(action),
  );
  const pods = jobs.length > 0 ? await listServantPods(client) : [];
  const started = new Set(pods.filter(({ phase }) => phase !== 'Pending').map(({ jobUid }) => jobUid));
  for (const { name, uid } of jobs.filter(({ uid }) => !started.has(uid))) {
    await client.delete(objectPath({ ...JOBS, name }), { uid });
    report.setObject({
      kind: JOBS.kind,
      namespace: JOBS.namespace,
      name,
      action: 'delete',
      done: true,
      message: 'it had not started',
    });
  }
  const atWork = jobs.filter(({ uid }) => started.has(uid)).map(({ node }) => node);
  if (atWork.length > 0) report.warn(`A servant is already at work on these, and will finish: ${shortList(atWork)}.`);
}
