import { groupBy, memoized } from '../../collections.js';
import { parseQuantity } from '../../kube/quantity.js';
import type { Labels, LabelSelector, NodeSelectorTerm, PodSpec, Taint } from '../../kube/types.js';
import type { NodeInfo } from '../nodes/nodes.js';
import type { PodInfo } from './pods.js';

// What the scheduler and the kubelet ask of a pod and a node.

export function untoleratedTaints({ tolerations = [] }: PodSpec, { taints }: NodeInfo): Taint[] {
  const isTolerated = (taint: Taint): boolean =>
    tolerations.some(
      ({ key, operator, value = '', effect }) =>
        (!key || key === taint.key) &&
        (!effect || effect === taint.effect) &&
        (operator === 'Exists' || value === (taint.value ?? '')),
    );
  return taints.filter((taint) => taint.effect !== 'PreferNoSchedule' && !isTolerated(taint));
}

/**
 * Returns a pod's request in millicores or bytes. Init containers are left out, so it never exceeds the scheduler's.
 */
export function requestOf({ containers }: PodSpec, resource: 'cpu' | 'memory'): number {
  const decimals = resource === 'cpu' ? 3 : 0;
  return containers.reduce(
    (sum, { resources }) => sum + (parseQuantity(resources?.requests?.[resource], decimals) ?? 0),
    0,
  );
}

export function matchesLabels({ matchLabels = {}, matchExpressions = [] }: LabelSelector, labels: Labels): boolean {
  const labelOf = (key: string): string | undefined => (Object.hasOwn(labels, key) ? labels[key] : undefined);
  return (
    Object.entries(matchLabels).every(([key, value]) => labelOf(key) === value) &&
    matchExpressions.every(({ key, operator, values }) => holds(labelOf(key), operator, values))
  );
}

export function matchesNode(
  { nodeSelector = {}, nodeAffinity }: Pick<PodInfo, 'nodeSelector' | 'nodeAffinity'>,
  node: NodeInfo,
): boolean {
  return (
    Object.entries(nodeSelector).every(([key, value]) => node.labels[key] === value) &&
    (nodeAffinity?.some((term) => matchesTerm(term, node)) ?? true)
  );
}

/**
 * Returns the matching nodes, in no order. Uses an index of labels, since every site may have a workload of its own.
 */
export function nodesMatching(
  demand: Pick<PodInfo, 'nodeSelector' | 'nodeAffinity'>,
  nodes: readonly NodeInfo[],
): NodeInfo[] {
  const having = (key: string, values: readonly string[]): (readonly NodeInfo[])[] =>
    values.map((value) => nodesByLabel(nodes).get(`${key}=${value}`) ?? []);
  const sizeOf = (lists: readonly (readonly NodeInfo[])[]): number =>
    lists.reduce((sum, { length }) => sum + length, 0);
  const narrowest = (choices: (readonly NodeInfo[])[][]): (readonly NodeInfo[])[] =>
    choices.reduce((best, choice) => (sizeOf(choice) < sizeOf(best) ? choice : best), [nodes]);
  const bySelector = Object.entries(demand.nodeSelector ?? {}).map(([key, value]) => having(key, [value]));
  const byAffinity = demand.nodeAffinity?.flatMap(({ matchExpressions = [] }) =>
    narrowest(
      matchExpressions.filter(({ operator }) => operator === 'In').map(({ key, values = [] }) => having(key, values)),
    ),
  );
  const candidates = narrowest([...bySelector, ...(byAffinity ? [byAffinity] : [])]).flat();
  return [...new Set(candidates)].filter((node) => matchesNode(demand, node));
}

const nodesByLabel = memoized((nodes: readonly NodeInfo[]): ReadonlyMap<string, readonly NodeInfo[]> => {
  const labelled = nodes.flatMap((node) =>
    Object.entries(node.labels).map((label) => ({ label: label.join('='), node })),
  );
  return new Map(groupBy(labelled, ({ label }) => label).map(([label, same]) => [label, same.map(({ node }) => node)]));
});

function matchesTerm({ matchExpressions = [], matchFields = [] }: NodeSelectorTerm, node: NodeInfo): boolean {
  return (
    matchExpressions.length + matchFields.length > 0 &&
    matchesLabels({ matchExpressions }, node.labels) &&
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
