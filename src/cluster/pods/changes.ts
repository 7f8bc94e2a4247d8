import { pollUntil } from '../../async.js';
import { messageOf } from '../../errors.js';
import { ApiError, hasStatus, unlessStatus } from '../../kube/api-error.js';
import type { KubeClient } from '../../kube/client.js';
import { podPath } from '../../kube/paths.js';
import { SAVED_TOLERATIONS } from '../../releases/keys.js';
import { type PodInfo, podsOn } from './pods.js';

const CATCH_UP_MS = 5000;
const RESTORE_FOR_MS = 25_000;

/** Returns why the eviction failed if a retry may work, or undefined once the pod is on its way out. */
export async function evict(
  client: KubeClient,
  pod: PodInfo,
  gracePeriodSeconds?: number,
): Promise<string | undefined> {
  // With no apiVersion, each server reads it as the version that it has: policy/v1 came with 1.22.
  const eviction = {
    metadata: { namespace: pod.namespace, name: pod.name },
    // A StatefulSet reuses names, and its new pod must not be evicted too.
    deleteOptions: { preconditions: { uid: pod.uid }, gracePeriodSeconds },
  };
  try {
    // A budget's refusal is a 429 too, so the caller does the retrying.
    await unlessStatus(client.create(`${podPath(pod)}/eviction`, eviction, { once: true }), 404, 409);
    return undefined;
  } catch (error) {
    // A namespace that is being deleted takes no eviction, even of a pod that has gone. It removes its pods itself.
    if (hasStatus(error, 403) && error.detail.includes('because it is being terminated')) {
      const isStaying = (await podsOn(client, pod.node)).some(
        ({ uid, terminating }) => uid === pod.uid && !terminating,
      );
      return isStaying ? error.detail : undefined;
    }
    if (hasStatus(error, 400, 403, 422)) throw error;
    return error instanceof ApiError ? error.detail : messageOf(error);
  }
}

/**
 * Undoes what yurt-manager did to the pods of an autonomous node. The manager would restore the tolerations
 * but never removes its annotations, and it may be down. It may also still be at work, so look until none is left.
 */
export async function restoreTolerations(
  client: KubeClient,
  node: string,
  podsNow: (node: string) => Promise<PodInfo[]>,
  signal: AbortSignal,
): Promise<boolean> {
  const annotations = Object.fromEntries(Object.values(SAVED_TOLERATIONS).map((key) => [key, null]));
  // A watch that has not caught up returns the same objects again.
  const patched = new WeakSet<PodInfo>();
  const restoreAll = async (pods: readonly PodInfo[]): Promise<boolean> => {
    const changed = pods.filter((pod) => pod.savedTolerations && !pod.terminating);
    for (const pod of changed.filter((pod) => !patched.has(pod))) {
      const patch = { metadata: { annotations, uid: pod.uid }, spec: { tolerations: pod.savedTolerations } };
      // 422 is for a pod that has gained a toleration since it was read.
      await unlessStatus(client.patch(podPath(pod), patch), 404, 409, 422);
      patched.add(pod);
    }
    return changed.length === 0;
  };
  return (
    (await pollUntil(async () => restoreAll(await podsNow(node)), CATCH_UP_MS, signal)) ||
    pollUntil(async () => restoreAll(await podsOn(client, node)), RESTORE_FOR_MS, signal)
  );
}
