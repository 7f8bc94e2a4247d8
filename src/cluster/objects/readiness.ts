import { pollUntil } from '../../async.js';
import { formatDuration } from '../../duration.js';
import { YurtctlError } from '../../errors.js';
import type { KubeReader } from '../../kube/client.js';
import { describeRef, objectPath } from '../../kube/paths.js';
import type { CustomResourceDefinition, DaemonSet, Deployment, Manifest, ObjectRef, Pod } from '../../kube/types.js';
import { explainWait, stuckDetector, type WaitOptions } from '../../waiting.js';
import { listPodsOf } from '../pods/pods.js';
import { cannotStart, describeTrouble, isReady, PULL_FAILURES, troubleOf } from '../pods/trouble.js';

/** Returns why an object is not ready, or undefined if it is. */
export function whyNotReady(object: Manifest): string | undefined {
  if (object.kind === 'CustomResourceDefinition') {
    const { status } = object as unknown as CustomResourceDefinition;
    const established = status?.conditions?.some((c) => c.type === 'Established' && c.status === 'True');
    return established ? undefined : 'it is not established';
  }
  if (object.kind !== 'Deployment' && object.kind !== 'DaemonSet') return undefined;
  const { metadata, status } = object as Deployment | DaemonSet;
  if ((status?.observedGeneration ?? 0) < (metadata.generation ?? 0)) return 'its controller has not seen it';
  if (object.kind === 'DaemonSet') return undefined;

  const { replicas = 0, updatedReplicas = 0, availableReplicas = 0 } = (object as Deployment).status ?? {};
  // One pod of the new version is enough to work: the second may be waiting for a cloud node that is down.
  if (availableReplicas > replicas - updatedReplicas) return undefined;
  return refusalOfPods(object) ?? 'it has no ready pod';
}

export async function waitUntilReady(
  reader: KubeReader,
  ref: ObjectRef,
  { timeoutMs, signal, emit }: WaitOptions,
): Promise<void> {
  const [tell, isStuck] = [explainWait(emit, describeRef(ref)), stuckDetector()];
  let why: string | undefined;
  const isDecided = async (): Promise<boolean> => {
    const object = await reader.get<Manifest>(objectPath(ref));
    why = whyNotReady(object);
    if (why === undefined) return true;
    const pods = ref.kind === 'Deployment' ? await listPodsOf(reader, object, ifUnready) : [];
    const [examplePod] = [...pods.filter(troubleOf), ...pods];
    if (examplePod) why = describeTrouble(examplePod);
    tell(why);
    return isStuck(examplePod ? pods.every(cannotStart) : refusalOfPods(object) !== undefined);
  };
  const decided = await pollUntil(isDecided, timeoutMs, signal);
  if (why === undefined) return;
  signal.throwIfAborted();
  throw new YurtctlError(
    'ComponentNotReady',
    `${describeRef(ref)} is not ready${decided ? '' : ` after ${formatDuration(timeoutMs)}`}: ${why}`,
    `${remedyFor(why, decided)}, then run the same command again. No host was changed.`,
  );
}

function ifUnready(pod: Pod): Pod | undefined {
  return pod.metadata.deletionTimestamp || isReady(pod) ? undefined : pod;
}

function remedyFor(why: string, isStuck: boolean): string {
  if (!isStuck) return 'Look at its pods and their logs, or raise --wait-ready-timeout';
  if (PULL_FAILURES.some((reason) => why.startsWith(reason)))
    return 'Check the image name, --image-registry and --image-pull-secret';
  return why.startsWith('Unschedulable')
    ? 'Make room for it on a cloud node, or give its taints to --toleration'
    : 'Remove the cause that is named';
}

function refusalOfPods(object: Manifest): string | undefined {
  const { status: observed } = object as Deployment;
  return observed?.conditions?.find(({ type, status }) => type === 'ReplicaFailure' && status === 'True')?.message;
}
