import { pollUntil } from '../../async.js';
import { formatDuration } from '../../duration.js';
import { YurtctlError } from '../../errors.js';
import { type ApiError, hasStatus } from '../../kube/api-error.js';
import type { KubeClient } from '../../kube/client.js';
import { findPath } from '../../kube/discovery.js';
import { describeRef, objectPath, refOf } from '../../kube/paths.js';
import type { Manifest } from '../../kube/types.js';
import { shortList } from '../../text.js';
import { explainWait, type WaitOptions } from '../../waiting.js';
import { readyNodeNames } from '../nodes/nodes.js';
import { listPodsOf } from '../pods/pods.js';

const POOL_WEBHOOK_LAG_MS = 15_000;
// Most pods go sooner, and a list of a large fleet's pods and Nodes is costly.
const LOOK_AT_PODS_EVERY_MS = 3000;
const WAITS_FOR_PODS = 'foregroundDeletion';

/** Deletes the object by uid, and waits until it is gone, along with a workload's pods on the nodes that are online. */
export async function deleteObject(
  client: KubeClient,
  object: Manifest,
  patience: WaitOptions,
  leavesPods = false,
): Promise<void> {
  const { timeoutMs, signal, emit } = patience;
  const ref = refOf(object);
  const { uid } = object.metadata;
  const tell = explainWait(emit, `${describeRef(ref)} to go`);
  const path = await findPath(client, ref);
  if (path === undefined || (await askForDeletion(client, path, object, { ...patience, leavesPods }, tell))) return;

  let lookedAt = Date.now();
  let why = '';
  const isGone = async (): Promise<boolean> => {
    const now = await client.find<Manifest>(path);
    if (now === undefined || now.metadata.uid !== uid) return true;
    const { finalizers = [] } = now.metadata;
    if (!finalizers.includes(WAITS_FOR_PODS)) why = `it has the finalizers ${finalizers.join(', ')}`;
    else if (Date.now() - lookedAt > LOOK_AT_PODS_EVERY_MS) {
      why = await letGoOfOfflinePods(client, now);
      lookedAt = Date.now();
    }
    if (why) tell(why);
    return false;
  };
  if (await pollUntil(isGone, timeoutMs, signal)) return;
  signal.throwIfAborted();
  throw new YurtctlError(
    'DeleteTimeout',
    `${describeRef(ref)} was still there ${formatDuration(timeoutMs)} after its deletion${why && `: ${why}`}`,
    'Look at its finalizers and its pods, then run the same command again.',
  );
}

/** Returns true if the object was gone at once. */
async function askForDeletion(
  client: KubeClient,
  path: string,
  object: Manifest,
  { timeoutMs, signal, leavesPods }: WaitOptions & { leavesPods: boolean },
  tell: (why: string) => void,
): Promise<boolean> {
  const options =
    object.apiVersion === 'apps/v1' ? ({ propagationPolicy: leavesPods ? 'Orphan' : 'Foreground' } as const) : {};
  let answer = false as boolean | ApiError;
  const isAccepted = async (): Promise<boolean> => {
    try {
      answer = await client.delete(path, { uid: object.metadata.uid }, options);
      return true;
    } catch (error) {
      // A pool's webhook counts members from a cache, which may not have seen the last label go.
      if (object.kind !== 'NodePool' || !hasStatus(error, 400, 403, 422)) throw error;
      answer = error;
      tell(error.detail);
      return false;
    }
  };
  await pollUntil(isAccepted, Math.min(timeoutMs, POOL_WEBHOOK_LAG_MS), signal);
  if (typeof answer !== 'boolean') throw answer;
  return answer;
}

/** Stops waiting for pods on offline nodes, which only their kubelets can end. Returns what is still awaited. */
async function letGoOfOfflinePods(client: KubeClient, workload: Manifest): Promise<string> {
  const [hosts, online] = await Promise.all([
    listPodsOf(client, workload, ({ spec }) => spec?.nodeName),
    readyNodeNames(client),
  ]);
  const stopping = hosts.filter((node) => online.has(node));
  if (stopping.length > 0) return `its pods are stopping on ${shortList(stopping.sort(), 3)}`;
  if (hosts.length === 0) return "kube-controller-manager's garbage collector has not finished with it";
  // Deleting again, with background propagation, removes the finalizer.
  await client.delete(objectPath(refOf(workload)), { uid: workload.metadata.uid });
  return '';
}
