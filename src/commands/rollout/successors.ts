// Predicts whether a pod's controller would create its replacement (its successor), and on which nodes.

import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { hostsOf } from '../../cluster/objects/daemon-pods.js';
import { matchesNode, untoleratedTaints } from '../../cluster/pods/placement.js';
import { requiredTermsOf } from '../../cluster/pods/pods.js';
import type { Manifest, StatefulSet } from '../../kube/types.js';
import type { Problem } from '../../results.js';
import type { Observed } from './observe.js';
import { isServing, isStateful, type Workload, type WorkloadPod } from './workload.js';

const NO_HOST: Problem = {
  reason: 'NoSuccessor',
  message: "a taint, a cordon or the template's selector would leave its pod without a successor",
  hint: 'Remove that, or have the template tolerate it. Then run the same command again.',
};

export const ordinalOf = ({ name }: WorkloadPod): number => Number(/-(\d+)$/.exec(name)?.[1] ?? 0);

/** The nodes that a StatefulSet's pod could come back on, were they Ready and without taints. */
export function eligibleNodesOf(pod: WorkloadPod, { workload, facts, volumeTerms }: Observed): NodeInfo[] {
  const own = { nodeSelector: workload.podSpec.nodeSelector, nodeAffinity: requiredTermsOf(workload.podSpec) };
  const demands = [own, ...pod.claims.map((claim) => ({ nodeAffinity: volumeTerms.get(claim) }))];
  return facts.nodes.items.filter((node) => demands.every((demand) => matchesNode(demand, node)));
}

export function whyNoHost({ ref, object, podSpec }: Workload, homes: readonly NodeInfo[]): Problem | undefined {
  const hosts = isStateful(ref)
    ? homes.filter((node) => node.ready && untoleratedTaints(podSpec, node).length === 0)
    : hostsOf(object as Manifest, homes);
  return hosts.length > 0 ? undefined : NO_HOST;
}

/** By default, a StatefulSet's controller makes no pod while one before it is not ready. */
export function whyOutOfOrder(
  { ref, object }: Workload,
  pod: WorkloadPod,
  all: () => readonly WorkloadPod[],
): Problem | undefined {
  if (!isStateful(ref) || (object as StatefulSet).spec?.podManagementPolicy === 'Parallel') return undefined;
  const awaited = all().find((other) => ordinalOf(other) < ordinalOf(pod) && !isServing(other));
  return (
    awaited && {
      reason: 'EarlierPodNotReady',
      message: `${awaited.name} is not ready, so the StatefulSet would make no successor`,
      hint: 'Run the same command again when it is. With podManagementPolicy: Parallel, no pod waits for another.',
    }
  );
}
