import { pollUntil } from '../../async.js';
import type { KubeReader } from '../../kube/client.js';
import { collectionPath, describeRef, objectPath } from '../../kube/paths.js';
import type { DaemonSet, Event, Manifest, Node, ObjectRef, Pod, Taint } from '../../kube/types.js';
import { count } from '../../text.js';
import { explainWait, stuckDetector, type WaitOptions } from '../../waiting.js';
import { type NodeIdentity, type NodeInfo, NODES_PATH, slimNode } from '../nodes/nodes.js';
import { matchesNode, untoleratedTaints } from '../pods/placement.js';
import { listPodsOf, type PodInfo, requiredTermsOf, slimPod } from '../pods/pods.js';
import { cannotStart, describeTrouble, isReady } from '../pods/trouble.js';
import { whyNotReady } from './readiness.js';

const TEMPLATE_GENERATION = 'deprecated.daemonset.template.generation';
// A list of a large fleet's Nodes is costly.
const LIST_NODES_EVERY_MS = 5000;
const RECENT_MS = 60_000;

/** Why a node has no ready, up-to-date pod of a DaemonSet. */
interface Unreadiness {
  why: string;
  isInTrouble?: boolean;
  /** The node has a ready pod of an earlier version. */
  isServed?: boolean;
}

export interface DaemonPod {
  node: string;
  info: PodInfo;
  isCurrent?: boolean;
  generation?: string;
  revision?: string;
  /** Why the pod is not ready. Undefined if it is. */
  gap?: Unreadiness;
}

const NO_POD: Unreadiness = { why: 'it has no pod there' };
const OUTDATED: Unreadiness = { why: 'its pod is still of the earlier version' };

// The DaemonSet controller adds tolerations for these taints itself.
const ALWAYS_TOLERATED = /^node\.kubernetes\.io\/(not-ready|unreachable|unschedulable|[a-z]+-pressure)$/;

/** Returns the nodes that the DaemonSet selects, and whose taints it tolerates. */
export function hostsOf(daemonSet: Manifest, nodes: readonly NodeInfo[]): NodeInfo[] {
  const { spec = { containers: [] } } = (daemonSet as DaemonSet).spec?.template ?? {};
  const pod = slimPod({ metadata: daemonSet.metadata, spec });
  const isTolerated = ({ key }: Taint): boolean =>
    ALWAYS_TOLERATED.test(key) || (key === 'node.kubernetes.io/network-unavailable' && spec.hostNetwork === true);
  return nodes.filter((node) => matchesNode(pod, node) && untoleratedTaints(spec, node).every(isTolerated));
}

export type DaemonPods = (daemonSet: Manifest) => Promise<DaemonPod[]>;

export async function listDaemonPods(reader: KubeReader, object: Manifest): Promise<DaemonPod[]> {
  const { metadata, status } = object as DaemonSet;
  const pods = await listPodsOf(reader, object, slimDaemonPod);
  // After a change back to an earlier template, pods of that revision stay, with their old generation.
  const newest = pods.find(({ generation }) => generation === metadata.annotations?.[TEMPLATE_GENERATION]);
  const areAllCurrent = (status?.updatedNumberScheduled ?? 0) >= (status?.currentNumberScheduled ?? 0);
  return pods.map((pod) => ({ ...pod, isCurrent: newest ? pod.revision === newest.revision : areAllCurrent }));
}

/** Whether a DaemonSet's status shows that every pod is ready and up to date, so that none need be listed. */
export function isRolledOut(object: Manifest): boolean {
  const { status } = object as DaemonSet;
  const isBehind = (status?.updatedNumberScheduled ?? 0) < (status?.desiredNumberScheduled ?? 0);
  return !status?.numberUnavailable && !isBehind;
}

/** Returns the nodes, among `nodes`, that have no ready, up-to-date pod of the DaemonSet, each with the reason. */
export async function nodesMissingDaemonPod(
  podsOf: DaemonPods,
  object: Manifest,
  nodes: readonly string[],
): Promise<Map<string, Unreadiness>> {
  const unseen = whyNotReady(object);
  const gaps = new Map(nodes.map((node) => [node, unseen ? { why: unseen } : NO_POD]));
  if (unseen) return gaps;
  for (const { node, isCurrent, gap } of (await podsOf(object)).filter((pod) => gaps.has(pod.node))) {
    if (isCurrent && !gap) gaps.delete(node);
    else gaps.set(node, (isCurrent && gap) || { ...OUTDATED, isServed: !gap });
  }
  return gaps;
}

/** Until a DaemonSet's pod is scheduled, only its affinity names its node. */
export function nodeOfDaemonPod({ spec }: Pod): string {
  return spec?.nodeName ?? requiredTermsOf(spec)?.[0]?.matchFields?.[0]?.values?.[0] ?? '';
}

export function slimDaemonPod(pod: Pod): DaemonPod | undefined {
  const { metadata } = pod;
  if (metadata.deletionTimestamp) return undefined;
  return {
    node: nodeOfDaemonPod(pod),
    info: slimPod(pod),
    generation: metadata.labels?.['pod-template-generation'],
    revision: metadata.labels?.['controller-revision-hash'],
    gap: isReady(pod) ? undefined : { why: describeTrouble(pod), isInTrouble: cannotStart(pod) },
  };
}

/**
 * Waits for the DaemonSet's pods. Returns the nodes left without one, with the reason (undefined for a deleted Node).
 */
export async function waitForDaemonPods(
  reader: KubeReader,
  ref: ObjectRef,
  nodes: readonly NodeIdentity[],
  { timeoutMs, signal, emit }: WaitOptions,
): Promise<Map<string, string | undefined>> {
  const [tell, isStuck] = [explainWait(emit, describeRef(ref)), stuckDetector()];
  const startedAt = reader.serverNow();
  const uids = new Map(nodes.map(({ name, uid }) => [name, uid]));
  let [isOnline, listedAt] = [new Map(nodes.map(({ name }) => [name, true])), Date.now()];
  const ifSame = (node: Node): [string, boolean] | undefined =>
    uids.get(node.metadata.name) === node.metadata.uid ? [node.metadata.name, slimNode(node).ready] : undefined;
  let missing = new Map<string, string | undefined>();

  const isDecided = async (): Promise<boolean> => {
    const object = await reader.get<Manifest>(objectPath(ref));
    const gaps = [...(await nodesMissingDaemonPod((one) => listDaemonPods(reader, one), object, [...uids.keys()]))];
    if (gaps.length > 0 && Date.now() - listedAt > LIST_NODES_EVERY_MS)
      [isOnline, listedAt] = [new Map((await reader.list(NODES_PATH, {}, ifSame)).items), Date.now()];
    const refusal = gaps.some(([, gap]) => gap === NO_POD) ? await lastRefusal(reader, object, startedAt) : undefined;
    const awaited = gaps
      .filter(([node]) => isOnline.get(node))
      .map(([node, gap]) => ({ node, ...(gap === NO_POD && refusal ? { why: refusal, isInTrouble: true } : gap) }));
    missing = new Map(gaps.map(([node]) => [node, isOnline.has(node) ? 'the node went offline' : undefined]));
    for (const { node, why } of awaited) missing.set(node, why);

    const [first] = awaited;
    if (!first) return true;
    tell(`${count(awaited.length, 'node')} to go; on ${first.node}, ${first.why}`);
    return isStuck(awaited.every(({ isInTrouble }) => isInTrouble));
  };
  await pollUntil(isDecided, timeoutMs, signal);
  return missing;
}

/** A DaemonSet has no condition for a pod that admission refuses, only an Event. */
async function lastRefusal(reader: KubeReader, { metadata }: Manifest, since: number): Promise<string | undefined> {
  const path = collectionPath({ apiVersion: 'v1', kind: 'Event', namespace: metadata.namespace });
  const fieldSelector = `reason=FailedCreate,involvedObject.uid=${metadata.uid ?? ''}`;
  const ifRecent = ({ lastTimestamp = '', message }: Event): string | undefined =>
    Date.parse(lastTimestamp) > since - RECENT_MS ? message : undefined;
  return (await reader.list(path, { fieldSelector }, ifRecent)).items.at(-1);
}
