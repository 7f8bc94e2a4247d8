import { pollUntil } from '../../async.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient, KubeReader } from '../../kube/client.js';
import { collectionPath, podPath } from '../../kube/paths.js';
import type { Pod, PodDisruptionBudget } from '../../kube/types.js';
import { explainWait, stuckDetector, type WaitOptions } from '../../waiting.js';
import { evict } from './changes.js';
import { matchesLabels } from './placement.js';
import { type PodInfo, podName } from './pods.js';

/** Evicts the pods of one node, and returns those that a disruption budget kept protecting. */
export async function evictPods(
  client: KubeClient,
  pods: readonly PodInfo[],
  { timeoutMs, signal, emit }: WaitOptions,
  mayGoOn = (): boolean => true,
): Promise<PodInfo[]> {
  const [tell, isStuck] = [explainWait(emit, `the eviction of pods on ${pods[0]?.node ?? ''}`), stuckDetector()];
  let remaining = [...pods];
  const isDecided = async (): Promise<boolean> => {
    if (!mayGoOn()) return true;
    const refused: { pod: PodInfo; why: string; isFinal: boolean }[] = [];
    for (const pod of remaining) {
      const why = await evict(client, pod);
      const budget = why === undefined ? undefined : await unyieldingBudgetOf(client, pod);
      if (why !== undefined)
        refused.push({
          pod,
          why: budget ? `its disruption budget ${budget} needs every pod` : why,
          isFinal: Boolean(budget),
        });
    }
    remaining = refused.map(({ pod }) => pod);
    const [first] = refused;
    if (!first) return true;
    tell(`${podName(first.pod)} stays: ${first.why}`);
    return isStuck(refused.every(({ isFinal }) => isFinal));
  };
  await pollUntil(isDecided, timeoutMs, signal);
  return remaining;
}

/** Returns the name of the pod's disruption budget, if that would allow no eviction even with all its pods healthy. */
async function unyieldingBudgetOf(reader: KubeReader, pod: PodInfo): Promise<string | undefined> {
  const path = collectionPath({ apiVersion: 'policy/v1', kind: 'PodDisruptionBudget', namespace: pod.namespace });
  const ifUnyielding = (budget: PodDisruptionBudget): PodDisruptionBudget | undefined =>
    budget.status && budget.status.desiredHealthy >= budget.status.expectedPods ? budget : undefined;
  const budgets = (await unlessStatus(reader.list(path, {}, ifUnyielding), 403, 404))?.items ?? [];
  if (budgets.length === 0) return undefined;
  const labels = (await unlessStatus(reader.get<Pod>(podPath(pod)), 403, 404))?.metadata.labels ?? {};
  return budgets.find(({ spec }) => spec?.selector && matchesLabels(spec.selector, labels))?.metadata.name;
}
