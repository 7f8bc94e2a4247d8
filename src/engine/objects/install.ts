import { mapConcurrently } from '../../async.js';
import { deleteObject } from '../../cluster/objects/deletion.js';
import { applyObject, listPools, type LiveObjects, readObjects } from '../../cluster/objects/objects.js';
import { waitUntilReady } from '../../cluster/objects/readiness.js';
import { deletionRank, isWrite, objectResult, type ObjectStep } from '../../cluster/objects/steps.js';
import { COMPONENTS } from '../../components/index.js';
import { hasSavedHooks } from '../../components/manager/index.js';
import type { KubeReader } from '../../kube/client.js';
import { describeRef, refOf } from '../../kube/paths.js';
import type { Manifest, ObjectRef } from '../../kube/types.js';
import type { Release } from '../../releases/release.js';
import { count } from '../../text.js';
import type { Session } from '../change-cluster.js';
import { deleteStrayRevisions, EDGE_WORKLOADS } from './daemon-sets.js';

/** Reads the live components. All NodePools come from one list, because a fleet may have one for every site. */
export async function readComponents(
  reader: KubeReader,
  release: Release,
  refs: readonly ObjectRef[],
): Promise<LiveObjects> {
  const [objects, pools] = await Promise.all([
    readObjects(
      reader,
      refs.filter(({ kind }) => kind !== 'NodePool'),
    ),
    release.nodePoolApi === undefined ? [] : listPools(reader, release.nodePoolApi),
  ]);
  return new Map([...objects, ...pools.map((pool) => [describeRef(refOf(pool)), pool] as const)]);
}

/** Applies in three stages, each ready before the next: what workloads need, the workloads, and what calls them. */
export async function installComponents(
  session: Session,
  steps: readonly ObjectStep[],
  alsoAwaited: readonly ObjectRef[],
  timeoutMs: number,
): Promise<void> {
  const { client, emit, report, signal } = session;
  const patience = { timeoutMs, signal, emit };
  const stageOf = ({ ref, live }: ObjectStep): number =>
    COMPONENTS.some(({ isLate }) => isLate?.(ref, live)) ? 2 : ref.apiVersion === 'apps/v1' ? 1 : 0;
  const writes = steps.filter(isWrite).length;
  if (writes > 0) emit({ type: 'step', message: `Applying ${count(writes, 'object')}` });

  const write = async (step: ObjectStep): Promise<void> => {
    signal.throwIfAborted();
    if (step.live && isInTheWay(step.live)) await deleteObject(client, step.live, patience);
    if (step.desired) await applyObject(client, step.desired);
    report.setObject(objectResult(step, true));
  };

  for (const stage of [0, 1, 2]) {
    const staged = steps.filter((step) => stageOf(step) === stage);
    await mapConcurrently(staged.filter(isWrite), client.concurrency, write);
    for (const ref of [...staged.map((step) => step.ref), ...(stage === 1 ? alsoAwaited : [])]) {
      if (ref.kind === 'Deployment') emit({ type: 'step', message: `Waiting for ${ref.name}` });
      if (ref.kind === 'Deployment' || ref.kind === 'CustomResourceDefinition')
        await waitUntilReady(client, ref, patience);
    }
  }
}

function isInTheWay(live: Manifest): boolean {
  return live.metadata.deletionTimestamp !== undefined || hasSavedHooks(live);
}

export async function deleteComponents(
  session: Session,
  steps: readonly ObjectStep[],
  timeoutMs: number,
): Promise<void> {
  const { client, emit, report, signal } = session;
  const doomed = steps.filter(({ action }) => action === 'delete');
  if (doomed.length > 0) emit({ type: 'step', message: `Deleting ${count(doomed.length, 'object')}` });
  for (const step of steps.filter(({ action }) => action !== 'delete')) report.setObject(objectResult(step));

  for (const rank of new Set(doomed.map(({ ref }) => deletionRank(ref)))) {
    const ranked = doomed.filter(({ ref }) => deletionRank(ref) === rank);
    await mapConcurrently(ranked, client.concurrency, async (step) => {
      signal.throwIfAborted();
      if (step.live) await deleteObject(client, step.live, { timeoutMs, signal, emit }, step.leavesPods);
      report.setObject(objectResult(step, true));
    });
  }
  if (doomed.some(({ ref }) => EDGE_WORKLOADS.some(({ name }) => name === ref.name)))
    await deleteStrayRevisions(client);
}
