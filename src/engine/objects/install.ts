import { mapInWindow } from '../../async.js';
import { deleteObject } from '../../cluster/objects/deletion.js';
import { applyObject, listPools, type LiveObjects, readObjects } from '../../cluster/objects/objects.js';
import { waitUntilReady } from '../../cluster/objects/readiness.js';
import { deletionRank, isWrite, objectResult, type ObjectStep } from '../../cluster/objects/steps.js';
import { explain, messageOf } from '../../errors.js';
import type { KubeReader } from '../../kube/client.js';
import { describeRef, refOf } from '../../kube/paths.js';
import type { Manifest, ObjectRef } from '../../kube/types.js';
import { OWN_WEBHOOKS, READINESS_KEEPER } from '../../releases/keys.js';
import type { Release } from '../../releases/release.js';
import { count } from '../../text.js';
import type { Session } from '../change-cluster.js';
import { withoutKeeper } from './health.js';

/** Pools come from one list, all of them, because a fleet may have one for every site. */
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

/** Applies in stages, each of which works before the next begins: what workloads need, workloads, what calls them. */
export async function installComponents(
  session: Session,
  steps: readonly ObjectStep[],
  alsoAwaited: readonly ObjectRef[],
  timeoutMs: number,
): Promise<void> {
  const { client, emit, report, signal } = session;
  const patience = { timeoutMs, signal, emit };
  // The manager's own hooks come first, because it fills them in as it starts.
  const isLast = ({ kind, name }: ObjectRef): boolean =>
    kind === 'NodePool' || (OWN_WEBHOOKS.includes(name) && kind.startsWith('Mutating'));
  // Hooks that it has filled in stay until the new manager works, and what takes their place is there.
  const stageOf = ({ ref, live }: ObjectStep): number =>
    isLast(ref) || (live && hasSavedHooks(live)) ? 2 : ref.apiVersion === 'apps/v1' ? 1 : 0;
  const writes = steps.filter(isWrite).length;
  if (writes > 0) emit({ type: 'step', message: `Applying ${count(writes, 'object')}` });

  for (const stage of [0, 1, 2]) {
    const staged = steps.filter((step) => stageOf(step) === stage);
    await mapInWindow(staged.filter(isWrite), client.width, async (step) => {
      signal.throwIfAborted();
      if (step.live && (step.live.metadata.deletionTimestamp || hasSavedHooks(step.live)))
        await deleteObject(client, step.live, patience);
      if (step.desired) await applyObject(client, step.desired);
      report.setObject(objectResult(step, true));
    });
    // The plan has warned of a keeper that stays as it is.
    const awaited = staged.filter((step) => isWrite(step) || step.ref.name !== READINESS_KEEPER);
    for (const ref of [...awaited.map((step) => step.ref), ...(stage === 1 ? alsoAwaited : [])]) {
      if (ref.kind === 'Deployment') emit({ type: 'step', message: `Waiting for ${ref.name}` });
      if (ref.kind !== 'Deployment' && ref.kind !== 'CustomResourceDefinition') continue;
      await waitUntilReady(client, ref, patience).catch((error: unknown) => {
        if (ref.name !== READINESS_KEEPER || explain(error).code !== 'ComponentNotReady') throw error;
        report.warn(withoutKeeper(messageOf(error)));
      });
    }
  }
}

/** The manager saves the first hooks that it sees in this annotation, and puts them back after any change. */
function hasSavedHooks({ metadata: { annotations = {} } }: Manifest): boolean {
  return 'yurt-manager-template' in annotations;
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
    await mapInWindow(ranked, client.width, async (step) => {
      signal.throwIfAborted();
      if (step.live) await deleteObject(client, step.live, { timeoutMs, signal, emit });
      report.setObject(objectResult(step, true));
    });
  }
}
