import { mapConcurrently } from '../../async.js';
import { podsPathIn } from '../../cluster/pods/pods.js';
import { groupBy } from '../../collections.js';
import type { Context } from '../../engine/connect.js';
import { type KubeReader, type Listing, SIDE_WIDTH } from '../../kube/client.js';
import { collectionPath } from '../../kube/paths.js';
import type { Metadata, ObjectRef } from '../../kube/types.js';
import {
  controllerUidOf,
  readWorkload,
  revisionsPathIn,
  ROLLOUT_KINDS,
  slimRevision,
  slimWorkloadPod,
  type Workload,
  type WorkloadObject,
  workloadOf,
} from './workload.js';

/**
 * Every DaemonSet and StatefulSet of a namespace, which may have one for each site. Their pods and revisions come from
 * one list each, since a list with one workload's selector has the server read those of all the others too.
 */
export async function readEveryWorkload(reader: KubeReader, namespace: string, context: Context): Promise<Workload[]> {
  const lists = ROLLOUT_KINDS.map((kind) => {
    const type = { apiVersion: 'apps/v1', kind, namespace };
    const withRef = (object: WorkloadObject): Pick<Workload, 'ref' | 'object'> => ({
      ref: { ...type, name: object.metadata.name },
      object,
    });
    return reader.list(collectionPath(type), {}, withRef);
  });
  const all = (await Promise.all(lists)).flatMap(({ items }) => items);
  if (all.length === 0) return [];
  const refs = new Map(all.map(({ ref, object }) => [object.metadata.uid ?? '', ref]));
  const [podsOf, revisionsOf] = await Promise.all([
    listByOwner(reader, podsPathIn(namespace), refs, slimWorkloadPod),
    listByOwner(reader, revisionsPathIn(namespace), refs, slimRevision),
  ]);
  return mapConcurrently(all, SIDE_WIDTH, async ({ ref, object }) => {
    const { uid = '' } = object.metadata;
    const listed = workloadOf({ ref, object, pods: podsOf(uid), revisions: revisionsOf(uid).items }, context);
    return listed ?? readWorkload(reader, ref, context);
  });
}

/** Lists once, and returns a function that looks up the items that a workload controls, by the workload's uid. */
// eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- T names what the path serves
async function listByOwner<T extends { metadata: Metadata }, S>(
  reader: KubeReader,
  path: string,
  owners: ReadonlyMap<string, ObjectRef>,
  slim: (owner: ObjectRef, owned: T) => S,
): Promise<(uid: string) => Listing<S>> {
  const { items, resourceVersion } = await reader.list(path, {}, (owned: T) => {
    const uid = controllerUidOf(owned);
    const owner = owners.get(uid);
    return owner && { uid, item: slim(owner, owned) };
  });
  const byOwner = new Map(groupBy(items, ({ uid }) => uid));
  return (uid) => ({ resourceVersion, items: byOwner.get(uid)?.map(({ item }) => item) ?? [] });
}
