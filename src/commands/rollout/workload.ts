import { pollUntil } from '../../async.js';
import { nodeOfDaemonPod } from '../../cluster/objects/daemon-pods.js';
import { requestOf } from '../../cluster/pods/placement.js';
import { type PodInfo, podsPathIn, selectorOf, slimPod } from '../../cluster/pods/pods.js';
import { cannotStart, describeTrouble } from '../../cluster/pods/trouble.js';
import { clusterFlagsOf, type Context } from '../../engine/connect.js';
import { getWorkload, type HintTarget } from '../../engine/objects/named-workload.js';
import { YurtctlError } from '../../errors.js';
import { shortHash } from '../../hash.js';
import { KubeReader, type Listing } from '../../kube/client.js';
import { collectionPath, describeRef } from '../../kube/paths.js';
import type { Query } from '../../kube/transport.js';
import type {
  ControllerRevision,
  DaemonSet,
  Metadata,
  ObjectRef,
  Pod,
  PodSpec,
  StatefulSet,
} from '../../kube/types.js';

export const ROLLOUT_KINDS = ['DaemonSet', 'StatefulSet'] as const;
const REVISION_LABEL = 'controller-revision-hash';
const CONTROLLER_LAG_MS = 30_000;

export type WorkloadObject = DaemonSet | StatefulSet;

export interface Revision {
  /** The value of its pods' label controller-revision-hash. */
  hash: string;
  /** The revision's number in `kubectl rollout history`. */
  number: number;
  images: string[];
}

export interface WorkloadPod extends PodInfo {
  /** What the pod shares with its replacement: the node for a DaemonSet, the pod's name for a StatefulSet. */
  slot: string;
  revision: string;
  restarts: number;
  createdAt: number;
  requests: Record<'cpu' | 'memory', number>;
  claims: string[];
  /** Why the pod is not ready. */
  trouble?: string;
  cannotStart: boolean;
}

export interface Workload {
  ref: Required<ObjectRef>;
  target: HintTarget;
  object: WorkloadObject;
  podSpec: PodSpec;
  /** The revision of the workload's current template. */
  wanted: Revision;
  /** All revisions, the newest first. */
  revisions: Revision[];
  pods: Listing<WorkloadPod>;
}

export const isStateful = ({ kind }: ObjectRef): boolean => kind === 'StatefulSet';

export const isServing = ({ ready, terminating }: WorkloadPod): boolean => ready && !terminating;

export const describeRevision = ({ number }: Revision): string => `revision ${number}`;

/** Returns a hash that changes when someone changes what is to be rolled out. */
export const templateOf = ({ metadata, spec }: WorkloadObject): string =>
  shortHash([metadata.uid, spec?.template, spec?.updateStrategy?.type]);

export async function readWorkload(reader: KubeReader, ref: Required<ObjectRef>, context: Context): Promise<Workload> {
  const { signal } = context;
  let object = (await getWorkload(reader, ref)) as WorkloadObject;
  const readAgain = async (): Promise<boolean> => {
    object = await getWorkload(reader, ref);
    return isSeen(object);
  };
  if (!isSeen(object)) await pollUntil(readAgain, CONTROLLER_LAG_MS, signal);
  const { path, query, slim } = podsOfWorkload(ref, object);
  const ifOwn = (revision: ControllerRevision): Revision | undefined =>
    isOwnedBy(revision, object) ? slimRevision(ref, revision) : undefined;
  const [revisions, pods] = await Promise.all([
    reader.list(revisionsPathIn(ref.namespace), query, ifOwn),
    reader.list(path, query, slim),
  ]);
  const workload = workloadOf({ ref, object, revisions: revisions.items, pods }, context);
  if (workload) return workload;
  signal.throwIfAborted();
  const message = `Its controller has not seen ${describeRef(ref)} as it now is`;
  throw new YurtctlError('ControllerBehind', message, 'See whether kube-controller-manager runs, and try again.');
}

/** Right after `kubectl apply`, the controller has yet to store the new revision. */
function isSeen({ metadata, status }: WorkloadObject): boolean {
  return (status?.observedGeneration ?? 0) >= (metadata.generation ?? 0);
}

/** Returns undefined while the workload's controller has not stored the current revision. */
export function workloadOf(
  { ref, object, pods, ...parts }: Pick<Workload, 'ref' | 'object' | 'revisions' | 'pods'>,
  context: Context,
): Workload | undefined {
  const revisions = parts.revisions.toSorted((a, b) => b.number - a.number);
  const [wanted] = revisions;
  if (!wanted || !isSeen(object)) return undefined;
  const target = { ...ref, clusterFlags: clusterFlagsOf(context) };
  return { ref, target, object, podSpec: object.spec?.template.spec ?? { containers: [] }, wanted, revisions, pods };
}

export function podsOfWorkload(
  ref: Required<ObjectRef>,
  object: WorkloadObject,
): { path: string; query: Query; slim: (pod: Pod) => WorkloadPod | undefined } {
  const slim = (pod: Pod): WorkloadPod | undefined => (isOwnedBy(pod, object) ? slimWorkloadPod(ref, pod) : undefined);
  return { path: podsPathIn(ref.namespace), query: { labelSelector: selectorOf(object) }, slim };
}

export function slimWorkloadPod(ref: ObjectRef, pod: Pod): WorkloadPod {
  const { metadata, spec = { containers: [] }, status } = pod;
  const [info, node] = [slimPod(pod), nodeOfDaemonPod(pod)];
  return {
    ...info,
    ...(isStateful(ref) ? { slot: metadata.name } : { slot: node, node }),
    revision: metadata.labels?.[REVISION_LABEL] ?? '',
    restarts: (status?.containerStatuses ?? []).reduce((sum, { restartCount }) => sum + restartCount, 0),
    createdAt: Date.parse(metadata.creationTimestamp ?? ''),
    requests: { cpu: requestOf(spec, 'cpu'), memory: requestOf(spec, 'memory') },
    claims: (spec.volumes ?? []).flatMap(({ persistentVolumeClaim }) => persistentVolumeClaim?.claimName ?? []),
    trouble: info.ready ? undefined : describeTrouble(pod),
    cannotStart: cannotStart(pod),
  };
}

export function revisionsPathIn(namespace: string): string {
  return collectionPath({ apiVersion: 'apps/v1', kind: 'ControllerRevision', namespace });
}

export function slimRevision(ref: ObjectRef, { metadata, data, revision }: ControllerRevision): Revision {
  const containers = (data as Partial<DaemonSet> | undefined)?.spec?.template.spec?.containers ?? [];
  return {
    hash: isStateful(ref) ? metadata.name : (metadata.labels?.[REVISION_LABEL] ?? ''),
    number: revision,
    images: containers.map(({ image = '' }) => image),
  };
}

export function controllerUidOf({ metadata }: { metadata: Metadata }): string {
  return metadata.ownerReferences?.find(({ controller }) => controller)?.uid ?? '';
}

function isOwnedBy(owned: { metadata: Metadata }, owner: WorkloadObject): boolean {
  return controllerUidOf(owned) === owner.metadata.uid;
}

/** An owner reference that has an object deleted with the workload, but does not make the workload its controller. */
export function ownedBy({ ref, object }: Workload): Pick<Metadata, 'ownerReferences'> {
  return {
    ownerReferences: [{ apiVersion: ref.apiVersion, kind: ref.kind, name: ref.name, uid: object.metadata.uid ?? '' }],
  };
}
