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
  /** As its pods' label has it. */
  hash: string;
  /** As `kubectl rollout history` shows it. */
  number: number;
  images: string[];
}

export interface WorkloadPod extends PodInfo {
  /** What its successor will have too: a DaemonSet's node, or a StatefulSet's pod name. */
  slot: string;
  revision: string;
  restarts: number;
  createdAt: number;
  requests: Record<'cpu' | 'memory', number>;
  claims: string[];
  /** Why it is not ready. */
  trouble?: string;
  cannotStart: boolean;
}

export interface Workload {
  ref: Required<ObjectRef>;
  target: HintTarget;
  object: WorkloadObject;
  podSpec: PodSpec;
  /** That of its template. */
  wanted: Revision;
  /** The newest first. */
  revisions: Revision[];
  pods: Listing<WorkloadPod>;
}

export const isStateful = ({ kind }: ObjectRef): boolean => kind === 'StatefulSet';

export const isServing = ({ ready, terminating }: WorkloadPod): boolean => ready && !terminating;

export const describeRevision = ({ number }: Revision): string => `revision ${number}`;

/** It differs once someone has changed what is to be rolled out. */
export const templateOf = ({ metadata, spec }: WorkloadObject): string =>
  shortHash([metadata.uid, spec?.template, spec?.updateStrategy?.type]);

export async function readWorkload(reader: KubeReader, ref: Required<ObjectRef>, context: Context): Promise<Workload> {
  const { signal } = context;
  let object = (await getWorkload(reader, ref)) as WorkloadObject;
  // Right after `kubectl apply`, the controller has yet to store the new revision.
  const isSeen = (): boolean => (object.status?.observedGeneration ?? 0) >= (object.metadata.generation ?? 0);
  const readAgain = async (): Promise<boolean> => {
    object = await getWorkload(reader, ref);
    return isSeen();
  };
  const isCurrent = isSeen() || (await pollUntil(readAgain, CONTROLLER_LAG_MS, signal));
  const { path, query, slim } = podsOfWorkload(ref, object);
  const [revisions, pods] = await Promise.all([listRevisions(reader, ref, object), reader.list(path, query, slim)]);
  const [wanted] = revisions;
  if (isCurrent && wanted)
    return {
      ref,
      target: { ...ref, clusterFlags: clusterFlagsOf(context) },
      object,
      podSpec: object.spec?.template.spec ?? { containers: [] },
      wanted,
      revisions,
      pods,
    };
  signal.throwIfAborted();
  const message = `Its controller has not seen ${describeRef(ref)} as it now is`;
  throw new YurtctlError('ControllerBehind', message, 'See whether kube-controller-manager runs, and try again.');
}

export function podsOfWorkload(
  ref: Required<ObjectRef>,
  object: WorkloadObject,
): { path: string; query: Query; slim: (pod: Pod) => WorkloadPod | undefined } {
  const slim = (pod: Pod): WorkloadPod | undefined => {
    const { metadata, spec = { containers: [] }, status } = pod;
    if (!isOwnedBy(pod, object)) return undefined;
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
  };
  return { path: podsPathIn(ref.namespace), query: { labelSelector: selectorOf(object) }, slim };
}

async function listRevisions(
  reader: KubeReader,
  ref: Required<ObjectRef>,
  object: WorkloadObject,
): Promise<Revision[]> {
  const slim = (revision: ControllerRevision): Revision | undefined => {
    const { metadata } = revision;
    if (!isOwnedBy(revision, object)) return undefined;
    const containers = (revision.data as Partial<DaemonSet> | undefined)?.spec?.template.spec?.containers ?? [];
    return {
      hash: isStateful(ref) ? metadata.name : (metadata.labels?.[REVISION_LABEL] ?? ''),
      number: revision.revision,
      images: containers.map(({ image = '' }) => image),
    };
  };
  const path = collectionPath({ ...ref, kind: 'ControllerRevision' });
  return (await reader.list(path, { labelSelector: selectorOf(object) }, slim)).items.sort(
    (a, b) => b.number - a.number,
  );
}

function isOwnedBy({ metadata }: { metadata: Metadata }, owner: WorkloadObject): boolean {
  return metadata.ownerReferences?.some(({ uid, controller }) => controller && uid === owner.metadata.uid) ?? false;
}

/** For what is to go with the workload, and that its controller must not take for its own. */
export function ownedBy({ ref, object }: Workload): Pick<Metadata, 'ownerReferences'> {
  return {
    ownerReferences: [{ apiVersion: ref.apiVersion, kind: ref.kind, name: ref.name, uid: object.metadata.uid ?? '' }],
  };
}
