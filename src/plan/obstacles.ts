import type { NodeInfo } from '../cluster/nodes.js';
import { type PodInfo, podName } from '../cluster/pods.js';
import type { NodeSelectorTerm } from '../kube/types.js';
import { EDGE_LABEL } from '../releases/keys.js';
import type { Problem } from '../results.js';
import { sample } from '../text.js';

export const NOT_READY: Problem = {
  reason: 'NotReady',
  message: 'the node is not Ready',
  hint: 'Run the same command again when it is back. With --skip-unready this is no failure.',
};

export const NOT_LINUX: Problem = {
  reason: 'NotLinux',
  message: 'YurtHub runs only on Linux',
  hint: 'Nothing needs doing.',
};

export const FOREIGN_CONVERSION: Problem = {
  reason: 'ForeignConversion',
  message: `it has the label ${EDGE_LABEL}=true, but yurtctl did not convert it`,
  hint: '`yurtctl revert --edge-nodes` undoes the conversions that it recognises. If the node has no hub, remove the label.',
};

/** Why a servant could not run on this node, or could not restart its kubelet without harm. */
export function obstacleOn(node: NodeInfo, pods: readonly PodInfo[]): Problem | undefined {
  if (!node.ready) return NOT_READY;
  const live = pods.filter(({ finished }) => !finished);
  if (live.length >= node.maxPods) {
    return {
      reason: 'NodeFull',
      message: `all of its ${node.maxPods} pod slots are taken, and the servant needs one`,
      hint: 'Move a pod off the node, then run the same command again.',
    };
  }
  const doomed = live.filter((pod) => !pod.terminating && !fits(pod, node));
  if (doomed.length === 0) return undefined;
  return {
    reason: 'PodWouldBeRejected',
    message: `a restarted kubelet would kill ${sample(doomed.map(podName))}, whose node selector no longer matches`,
    hint: "Restore the node's labels or move those pods, then run the same command again.",
  };
}

function fits({ nodeSelector = {}, nodeAffinity }: PodInfo, node: NodeInfo): boolean {
  return (
    Object.entries(nodeSelector).every(([key, value]) => node.labels[key] === value) &&
    (nodeAffinity?.some((term) => matchesTerm(term, node)) ?? true)
  );
}

function matchesTerm({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm, node: NodeInfo): boolean {
  const labelOf = (key: string): string | undefined => (Object.hasOwn(node.labels, key) ? node.labels[key] : undefined);
  return (
    matchExpressions.length + matchFields.length > 0 &&
    matchExpressions.every(({ key, operator, values }) => holds(labelOf(key), operator, values)) &&
    matchFields.every(({ operator, values }) => holds(node.name, operator, values))
  );
}

function holds(actual: string | undefined, operator: string, values: readonly string[] = []): boolean {
  if (actual === undefined) return operator === 'NotIn' || operator === 'DoesNotExist';
  switch (operator) {
    case 'In':
      return values.includes(actual);
    case 'NotIn':
      return !values.includes(actual);
    case 'Gt':
      return Number(actual) > Number(values[0]);
    case 'Lt':
      return Number(actual) < Number(values[0]);
    default:
      return operator === 'Exists';
  }
}
