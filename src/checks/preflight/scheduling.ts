import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { firstDifference } from '../../cluster/objects/difference.js';
import { whyNotReady } from '../../cluster/objects/readiness.js';
import { isWrite, type ObjectStep } from '../../cluster/objects/steps.js';
import { matchesNode, requestOf, untoleratedTaints } from '../../cluster/pods/placement.js';
import { lastSeenOn, PODS_PATH, requiredTermsOf, slimPod } from '../../cluster/pods/pods.js';
import type { Check, Finding } from '../../findings/check.js';
import type { KubeReader } from '../../kube/client.js';
import type { Deployment, Pod, PodSpec } from '../../kube/types.js';
import { EDGE_LABEL, TRUSTED_LABEL } from '../../releases/keys.js';
import { printTaint } from '../../settings/tolerations.js';
import { shellLine, shortList } from '../../text.js';
import type { PreflightInput } from './input.js';

/** A workload for which Kubernetes will have to admit and place a pod. */
export interface NewPod {
  kind: string;
  name: string;
  template: NonNullable<Deployment['spec']>['template'] & { spec: PodSpec };
  /** A rolling update starts the new pod before it stops the ready one, so the node needs room for both. */
  isBesideOld: boolean;
}

// The node controller removes these taints a moment after a node turns Ready.
const TRANSIENT_TAINT = /^node\.kubernetes\.io\/(not-ready|unreachable)$/;

export function newPodsOf(steps: readonly ObjectStep[]): NewPod[] {
  return steps.flatMap((step) => {
    const { ref, desired, live } = step;
    if (ref.apiVersion !== 'apps/v1') return [];
    const [before, after] = [live, isWrite(step) ? desired : live].map(
      (it) => (it as Deployment | undefined)?.spec?.template,
    );
    const isReady = live !== undefined && whyNotReady(live) === undefined;
    if (!after?.spec || (isReady && firstDifference(after, before, '') === undefined)) return [];
    const isBesideOld = isReady && (live as Deployment).spec?.strategy?.type !== 'Recreate';
    return [{ ...ref, template: { ...after, spec: after.spec }, isBesideOld }];
  });
}

export const cloudNodesCheck: Check<PreflightInput> = {
  name: 'cloud-nodes',
  title: 'the components have a cloud node to run on',
  problem: 'some components may have no cloud node to run on',
  async test(input) {
    const lack = lackOfCloudNodes(input);
    if (lack?.severity === 'error') return lack;
    const { nodes, cloud, applies, toTrust } = input;
    const labelled = cloud.map((node) => ({
      ...node,
      labels: { ...node.labels, [EDGE_LABEL]: 'false', ...(toTrust.has(node.name) && { [TRUSTED_LABEL]: 'true' }) },
    }));
    const candidates = (cloud.length > 0 ? labelled : nodes).filter(({ ready }) => ready);
    const findings = [lack];
    const placed: Placed = new Map();
    for (const pod of newPodsOf(applies).filter(({ kind }) => kind === 'Deployment'))
      findings.push(await place(input, pod, candidates, placed));
    return findings;
  },
};

function lackOfCloudNodes({
  nodes,
  cloud,
  toConvert,
  foreignManager,
  release: { manager },
}: PreflightInput): Finding | undefined {
  if (foreignManager || cloud.some(({ ready, os }) => ready && os === 'linux')) return undefined;
  if (cloud.length > 0) {
    const message = `no cloud node is a Ready Linux node, so ${manager} cannot run: ${shortList(cloud.map(({ name }) => name))}`;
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

/** By node: the pods that it has, and those that this run adds. */
type Placed = Map<string, PlacedPod[]>;

interface PlacedPod {
  app?: string;
  spec: PodSpec;
}

/** Simulates scheduling: adds the pod to the first node that fits, or returns a finding that says why none does. */
async function place(
  { reader, settings }: PreflightInput,
  pod: NewPod,
  nodes: readonly NodeInfo[],
  placed: Placed,
): Promise<Finding | undefined> {
  const { spec } = pod.template;
  const rejections: string[] = [];
  let toTolerate: string[] | undefined;
  const constraints = { nodeSelector: spec.nodeSelector, nodeAffinity: requiredTermsOf(spec) };
  for (const node of nodes.filter((candidate) => matchesNode(constraints, candidate))) {
    const taints = untoleratedTaints(spec, node).filter(({ key }) => !TRANSIENT_TAINT.test(key));
    if (taints.length > 0) {
      rejections.push(`${node.name} has the taint ${taints.map(printTaint).join(' and ')}`);
      if (!taints.some(({ key }) => key.startsWith('node.kubernetes.io/'))) toTolerate ??= taints.map(printTaint);
      continue;
    }
    const present = placed.get(node.name) ?? (await podsWithSpecs(reader, node.name));
    const lack = lackOfRoom(pod, node, present);
    placed.set(node.name, lack ? present : [...present, { spec }]);
    if (!lack) return undefined;
    rejections.push(`${node.name} ${lack}`);
  }
  // --toleration replaces the stored list, so the remedy repeats it.
  const flags = toTolerate && [...settings.tolerations, ...toTolerate].flatMap((taint) => ['--toleration', taint]);
  return {
    severity: 'error',
    message: `${pod.name} could not be scheduled: ${shortList(rejections, 3) || 'no Ready cloud node matches its node selector'}`,
    remedy: `${flags ? `Add ${shellLine(...flags)}` : 'Make room on a cloud node'}, or name another node with --cloud-nodes.`,
  };
}

async function podsWithSpecs(reader: KubeReader, node: string): Promise<PlacedPod[]> {
  const ifLasting = (pod: Pod): PlacedPod | undefined => {
    const { finished, terminating, app } = slimPod(pod);
    return finished || terminating || !pod.spec ? undefined : { app, spec: pod.spec };
  };
  return (await reader.list(PODS_PATH, lastSeenOn(node), ifLasting)).items;
}

function lackOfRoom(
  { name, template, isBesideOld }: NewPod,
  node: NodeInfo,
  present: readonly PlacedPod[],
): string | undefined {
  // A pod with a priority class can preempt others.
  if (template.spec.priorityClassName) return undefined;
  const specs = [template.spec, ...present.filter(({ app }) => isBesideOld || app !== name).map(({ spec }) => spec)];
  if (specs.length > node.maxPods) return 'has no free pod slot';
  const scarce = (['cpu', 'memory'] as const).find(
    (resource) => specs.reduce((sum, spec) => sum + requestOf(spec, resource), 0) > (node.room[resource] ?? Infinity),
  );
  return scarce && `has too little ${scarce} left`;
}
