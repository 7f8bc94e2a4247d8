import { pollUntil } from '../async.js';
import { formatDuration } from '../duration.js';
import { YurtctlError } from '../errors.js';
import type { KubeReader } from '../kube/client.js';
import { collectionPath, describeRef, objectPath } from '../kube/paths.js';
import type { CustomResourceDefinition, DaemonSet, Deployment, Manifest, ObjectRef, Pod } from '../kube/types.js';
import type { Patience } from './objects.js';
import { PULL_FAILURES, troubleOf } from './pod-trouble.js';

const PULL_GRACE_MS = 15_000;

/** Says what an object still lacks, or nothing if it works. */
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

  const deployment = object as Deployment;
  const { replicas = 0, updatedReplicas = 0, availableReplicas = 0, conditions = [] } = deployment.status ?? {};
  // One pod of the new version is enough to work: the second may be waiting for a cloud node that is down.
  if (availableReplicas > replicas - updatedReplicas) return undefined;
  const failure = conditions.find(({ type, status }) => type === 'ReplicaFailure' && status === 'True');
  return failure?.message ?? 'it has no ready pod';
}

export async function waitUntilReady(
  reader: KubeReader,
  ref: ObjectRef,
  { timeoutMs, signal }: Patience,
): Promise<void> {
  let why: string | undefined;
  let pullFailingSince: number | undefined;
  const isDecided = async (): Promise<boolean> => {
    const object = await reader.get<Manifest>(objectPath(ref));
    why = whyNotReady(object);
    if (why === undefined || ref.kind !== 'Deployment') return why === undefined;
    const trouble = (await podsOf(reader, object)).map(troubleOf).find(Boolean);
    if (trouble) why = `${trouble.reason}: ${trouble.message}`;
    pullFailingSince = PULL_FAILURES.includes(trouble?.reason ?? '') ? (pullFailingSince ?? Date.now()) : undefined;
    return pullFailingSince !== undefined && Date.now() - pullFailingSince > PULL_GRACE_MS;
  };
  const decided = await pollUntil(isDecided, timeoutMs, signal);
  if (why === undefined) return;
  signal.throwIfAborted();
  throw new YurtctlError(
    'ComponentNotReady',
    `${describeRef(ref)} is not ready${decided ? '' : ` after ${formatDuration(timeoutMs)}`}: ${why}`,
    decided
      ? 'Check the image name, --image-registry and --image-pull-secret, then run convert again. No host was changed.'
      : 'Look at its pods and their logs, or raise --wait-ready-timeout, then run convert again. No host was changed.',
  );
}

/** Gives the nodes, of those named, on which the DaemonSet had no ready pod in time, each with the reason. */
export async function waitForDaemonPods(
  reader: KubeReader,
  daemonSet: Manifest,
  nodes: readonly string[],
  { timeoutMs, signal }: Patience,
): Promise<Map<string, string>> {
  const image = (daemonSet as DaemonSet).spec?.template.spec?.containers[0]?.image;
  let missing = new Map<string, string>();
  const allReady = async (): Promise<boolean> => {
    missing = new Map(nodes.map((node) => [node, 'its pod is not ready']));
    for (const pod of await podsOf(reader, daemonSet)) {
      const node = pod.spec?.nodeName ?? '';
      const trouble = troubleOf(pod);
      const ready = pod.status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True');
      if (ready && pod.spec?.containers[0]?.image === image) missing.delete(node);
      else if (trouble && missing.has(node)) missing.set(node, `${trouble.reason}: ${trouble.message}`);
    }
    return missing.size === 0;
  };
  await pollUntil(allReady, timeoutMs, signal);
  return missing;
}

async function podsOf(reader: KubeReader, workload: Manifest): Promise<Pod[]> {
  const { metadata, spec } = workload as Deployment;
  const labelSelector = Object.entries(spec?.selector.matchLabels ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
  const path = collectionPath({ apiVersion: 'v1', kind: 'Pod', namespace: metadata.namespace });
  const live = (pod: Pod): Pod | undefined =>
    pod.metadata.deletionTimestamp ? undefined : { ...pod, metadata: { name: pod.metadata.name } };
  return (await reader.list(path, { labelSelector }, live)).items;
}
