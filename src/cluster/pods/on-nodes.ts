import { mapConcurrently } from '../../async.js';
import type { KubeReader } from '../../kube/client.js';
import type { Pod } from '../../kube/types.js';
import type { PodFields } from './every-pod.js';
import { lastSeenOn, PODS_PATH } from './pods.js';

// Above both limits, one list for each node would fetch most of the cluster's pods, in many more requests.
const LISTED_ONE_BY_ONE = { nodes: 20, share: 0.5 };

/**
 * The pods on these nodes, from the server's cache, so they may be a moment old and cost it no more than their number.
 * `slim` may read only those `fields`.
 */
export async function listPodsOn<S>(
  reader: KubeReader,
  nodes: readonly string[],
  fleetSize: number,
  slim: (pod: Pod) => S | undefined,
  fields?: PodFields,
): Promise<S[]> {
  if (nodes.length > Math.max(LISTED_ONE_BY_ONE.nodes, LISTED_ONE_BY_ONE.share * fleetSize)) {
    const wanted = new Set(nodes);
    const { listEveryPod } = await import('./every-pod.js');
    const ifWanted = (pod: Pod): S | undefined => (wanted.has(pod.spec?.nodeName ?? '') ? slim(pod) : undefined);
    return (await listEveryPod(reader, ifWanted, fields)).items;
  }
  const listOn = async (node: string): Promise<S[]> => (await reader.list(PODS_PATH, lastSeenOn(node), slim)).items;
  return (await mapConcurrently(nodes, reader.concurrency, listOn)).flat();
}
