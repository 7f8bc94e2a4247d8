import { firstDifference } from '../cluster/difference.js';
import type { NodeInfo } from '../cluster/nodes.js';
import { matchesNode, requestOf, untoleratedTaints } from '../cluster/placement.js';
import { PODS_PATH, slimPod } from '../cluster/pods.js';
import { whyNotReady } from '../cluster/readiness.js';
import type { KubeReader } from '../kube/client.js';
import type { Deployment, Pod, PodSpec } from '../kube/types.js';
import { isWrite, type ObjectStep } from '../plan/objects.js';
import { EDGE_LABEL, READINESS_KEEPER } from '../releases/keys.js';
import { printTaint } from '../releases/tolerations.js';
import { sample, shellLine } from '../text.js';
import type { Check, Finding } from './check.js';
import type { ConvertInput } from './convert.js';

/** A workload for which Kubernetes will have to admit and place a pod. */
export interface NewPod {
  kind: string;
  name: string;
  template: NonNullable<Deployment['spec']>['template'] & { spec: PodSpec };
}

export function newPodsOf(steps: readonly ObjectStep[]): NewPod[] {
  return steps.flatMap((step) => {
    const { ref, desired, live } = step;
    if (ref.apiVersion !== 'apps/v1') return [];
    const [before, after] = [live, isWrite(step) ? desired : live].map(
      (it) => (it as Deployment | undefined)?.spec?.template,
    );
    const runsAlready = live && whyNotReady(live) === undefined && firstDifference(after, before, '') === undefined;
    return runsAlready || !after?.spec ? [] : [{ ...ref, template: { ...after, spec: after.spec } }];
  });
}

export const cloudNodesCheck: Check<ConvertInput> = {
  name: 'cloud-nodes',
  title: 'the components have a cloud node to run on',
  async test(input) {
    const lack = lackOfCloudNodes(input);
    if (lack?.severity === 'error') return lack;
    const { reader, nodes, cloud, applies } = input;
    const labelled = cloud.map((node) => ({ ...node, labels: { ...node.labels, [EDGE_LABEL]: 'false' } }));
    const candidates = (cloud.length > 0 ? labelled : nodes).filter(({ ready }) => ready);
    const pods = newPodsOf(applies).filter(({ kind }) => kind === 'Deployment');
    return [lack, ...(await Promise.all(pods.map((pod) => whyUnschedulable(reader, pod, candidates))))];
  },
};

function lackOfCloudNodes({
  nodes,
  cloud,
  toConvert,
  foreignManager,
  release: { manager },
}: ConvertInput): Finding | undefined {
  if (foreignManager || cloud.some(({ ready, os }) => ready && os === 'linux')) return undefined;
  if (cloud.length > 0) {
    const message = `no cloud node is a Ready Linux node, so ${manager} cannot run: ${sample(cloud.map(({ name }) => name))}`;
    return { severity: 'error', message, remedy: 'Repair one, or name another with --cloud-nodes.' };
  }
  if (nodes.length === 1 || nodes.some(({ controlPlane }) => controlPlane)) {
    if (toConvert.length === 0) return undefined;
    const message = `there is no cloud node, so ${manager} runs on an edge node`;
    return { severity: 'warning', message, remedy: 'That suits a trial, not a fleet.' };
  }
  const message =
    nodes.length === 0
      ? 'the cluster has no nodes'
      : `no node is a control plane, so ${manager} has no cloud node to run on`;
  return { severity: 'error', message, remedy: 'Name at least one node with --cloud-nodes.' };
}

async function whyUnschedulable(
  reader: KubeReader,
  pod: NewPod,
  nodes: readonly NodeInfo[],
): Promise<Finding | undefined> {
  const { spec } = pod.template;
  const obstacles: string[] = [];
  const tolerable: string[][] = [];
  for (const node of nodes.filter((candidate) => matchesNode(spec, candidate))) {
    // The node controller takes these off a moment after a node turns Ready.
    const taints = untoleratedTaints(spec, node).filter(
      ({ key }) => !/^node\.kubernetes\.io\/(not-ready|unreachable)$/.test(key),
    );
    const obstacle = taints[0]
      ? `has the taint ${taints.map(printTaint).join(' and ')}`
      : await lackOfRoom(reader, pod, node);
    if (obstacle === undefined) return undefined;
    obstacles.push(`${node.name} ${obstacle}`);
    if (taints[0] && !taints.some(({ key }) => key.startsWith('node.kubernetes.io/')))
      tolerable.push(taints.map(printTaint));
  }
  const flags = tolerable[0] && shellLine(...tolerable[0].flatMap((taint) => ['--toleration', taint]));
  return {
    severity: pod.name === READINESS_KEEPER ? 'warning' : 'error',
    message: `${pod.name} could not be scheduled: ${sample(obstacles, 3) || 'no Ready cloud node matches its node selector'}`,
    remedy: `${flags ? `Add ${flags}` : 'Make room on a cloud node'}, or name another node with --cloud-nodes.`,
  };
}

async function lackOfRoom(
  reader: KubeReader,
  { name, template: { spec } }: NewPod,
  node: NodeInfo,
): Promise<string | undefined> {
  // A pod with a priority makes its own room.
  if (spec.priorityClassName) return undefined;
  const ifRival = (pod: Pod): PodSpec | undefined => {
    const { finished, terminating, app } = slimPod(pod);
    return finished || terminating || app === name ? undefined : pod.spec;
  };
  const { items } = await reader.list(PODS_PATH, { fieldSelector: `spec.nodeName=${node.name}` }, ifRival);
  if (items.length >= node.maxPods) return 'has no free pod slot';
  const scarce = (['cpu', 'memory'] as const).find(
    (resource) =>
      [spec, ...items].reduce((sum, each) => sum + requestOf(each, resource), 0) > (node.room[resource] ?? Infinity),
  );
  return scarce && `has too little ${scarce} left`;
}
