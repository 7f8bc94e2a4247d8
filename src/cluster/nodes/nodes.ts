import { YurtctlError } from '../../errors.js';
import { shortHash } from '../../hash.js';
import { hasStatus, unlessStatus } from '../../kube/api-error.js';
import type { KubeClient, KubeReader } from '../../kube/client.js';
import { nodePath } from '../../kube/paths.js';
import { parseQuantity } from '../../kube/quantity.js';
import type { Labels, Node, Taint } from '../../kube/types.js';
import * as keys from '../../releases/keys.js';
import type { Release } from '../../releases/release.js';
import type { Problem } from '../../results.js';
import { distributionOf } from './distributions.js';
import {
  AUTONOMY_ANNOTATIONS,
  MANAGED_ANNOTATIONS,
  MANAGED_LABELS,
  NODE_RECORD_FORMAT,
  type NodeRecord,
  parseNodeRecord,
  printNodeRecord,
  type Prior,
} from './record.js';

export const NODES_PATH = '/api/v1/nodes';

// The annotations that a converted Node may have besides its record.
const NOTES = [
  keys.OFF_HUB,
  keys.CACHE_FAULT,
  keys.CERTIFICATES,
  keys.DRILL,
  keys.DRILL_REPORT,
  keys.LAST_FAILURE,
  keys.OUTAGES,
];

export const NODE_DELETED: Problem = {
  reason: 'NodeDeleted',
  message: 'the Node was deleted',
  hint: 'Run the same command again.',
};

/** A Node that is deleted and registers again has its old name, and is another Node. */
export interface NodeIdentity {
  name: string;
  uid: string;
}

/** The few fields of a Node that yurtctl needs. A whole Node runs to tens of kilobytes. */
export interface NodeInfo extends NodeIdentity {
  /** Digest of the hardware's UUID and the installation's machine ID, where the kubelet reports them. */
  machine?: string;
  labels: Labels;
  /** Only OpenYurt's annotations and yurtctl's. */
  annotations: Labels;
  addresses: string[];
  podRanges: string[];
  ready: boolean;
  /** Undefined while the node is Ready, and if it never reported. */
  offlineSince?: string;
  /** The node's kubelet has stopped reporting. */
  isSilent: boolean;
  controlPlane: boolean;
  os: string;
  architecture: string;
  /** The architecture and OS image. Nodes of one platform share a canary. */
  platform: string;
  /** The Kubernetes distribution. Set only if its nodes cannot be converted. */
  distribution?: string;
  maxPods: number;
  /** Allocatable millicores and bytes. */
  room: { cpu?: number; memory?: number };
  taints: Taint[];
  kubeletMinor: number;
  hasAutonomyCondition: boolean;
  /** The hub reports, in the Node's autonomy condition, that it cannot keep its cache. */
  hasCacheFault: boolean;
  /** The state of a stock yurt-manager's conversion of the node: the reason of its Node condition. */
  conversion?: string;
}

/** In a patch, null removes the key. */
export interface NodePatch {
  labels?: Record<string, string | null>;
  annotations?: Record<string, string | null>;
}

/** Every field that this function reads must also be in the schema of packed.ts. */
export function slimNode(node: Node): NodeInfo {
  const { name, uid = '', labels = {}, annotations = {} } = node.metadata;
  const { addresses = [], conditions = [], nodeInfo, allocatable } = node.status ?? {};
  const readiness = conditions.find(({ type }) => type === 'Ready');
  const machineIds = [nodeInfo?.systemUUID, nodeInfo?.machineID];
  return {
    name,
    uid,
    machine: machineIds.some(Boolean) ? shortHash(machineIds) : undefined,
    labels,
    annotations: pick(annotations, [...MANAGED_ANNOTATIONS, ...NOTES, keys.NODE_RECORD, keys.EVACUATION]),
    addresses: addresses.filter(({ type }) => type.endsWith('IP')).map(({ address }) => address),
    podRanges: node.spec?.podCIDRs ?? [],
    ready: readiness?.status === 'True',
    offlineSince: readiness?.status === 'True' ? undefined : readiness?.lastTransitionTime,
    isSilent: readiness?.status !== 'True' && readiness?.status !== 'False',
    controlPlane: keys.CONTROL_PLANE_LABELS.some((label) => label in labels),
    os: nodeInfo?.operatingSystem || labels['kubernetes.io/os'] || 'linux',
    architecture: nodeInfo?.architecture ?? '',
    platform: `${nodeInfo?.architecture ?? ''} ${nodeInfo?.osImage ?? ''}`,
    distribution: distributionOf(node),
    maxPods: parseQuantity(allocatable?.pods) || Infinity,
    room: { cpu: parseQuantity(allocatable?.cpu, 3), memory: parseQuantity(allocatable?.memory) },
    taints: node.spec?.taints ?? [],
    conversion: conditions.find(({ type }) => type === keys.CONVERSION_CONDITION)?.reason,
    hasAutonomyCondition: conditions.some(({ type }) => type === keys.AUTONOMY_CONDITION),
    hasCacheFault: conditions.some(({ type, status }) => type === keys.AUTONOMY_CONDITION && status === 'Unknown'),
    kubeletMinor: Number(/^v1\.(\d+)/.exec(nodeInfo?.kubeletVersion ?? '')?.[1] ?? 0),
  };
}

// A plan asks for each node's record many times.
const parsedRecords = new WeakMap<NodeInfo, NodeRecord>();

export function recordOf(node: NodeInfo): NodeRecord | undefined {
  const text = node.annotations[keys.NODE_RECORD];
  if (text !== undefined && !parsedRecords.has(node)) parsedRecords.set(node, parseNodeRecord(node.name, text));
  return parsedRecords.get(node);
}

/** Returns the labels and annotations that revert must restore. Once recorded, they never change. */
export function priorOf(node: NodeInfo): Prior {
  return (
    recordOf(node)?.prior ?? {
      labels: pick(node.labels, MANAGED_LABELS),
      annotations: pick(node.annotations, MANAGED_ANNOTATIONS),
    }
  );
}

export function withRecord(record: NodeRecord | undefined, patch: NodePatch = {}): NodePatch {
  return {
    ...patch,
    annotations: { ...patch.annotations, [keys.NODE_RECORD]: record ? printNodeRecord(record) : null },
  };
}

export function restorePatch({ labels, annotations }: Prior): NodePatch {
  return {
    labels: {
      ...Object.fromEntries(MANAGED_LABELS.map((key) => [key, labels[key] ?? null])),
      [keys.TRUSTED_LABEL]: null,
    },
    annotations: {
      ...Object.fromEntries(MANAGED_ANNOTATIONS.map((key) => [key, annotations[key] ?? null])),
      ...Object.fromEntries(NOTES.map((key) => [key, null])),
    },
  };
}

export function autonomyAnnotations(autonomy: string, release: Release): Record<string, string | null> {
  const cleared = Object.fromEntries(AUTONOMY_ANNOTATIONS.map((key) => [key, null]));
  if (autonomy === 'off') return cleared;
  if (!release.hasAutonomyDurations) return { ...cleared, [keys.AUTONOMY_FLAG]: 'true' };
  // AUTONOMY_FLAG means "never evict" and overrides any duration, so it is set for `forever` alone.
  if (autonomy === 'forever') return { ...cleared, [keys.AUTONOMY_DURATION]: '0s', [keys.AUTONOMY_FLAG]: 'true' };
  return { ...cleared, [keys.AUTONOMY_DURATION]: autonomy };
}

/** The autonomy that yurt-manager reads from the node's annotations, whoever set them. */
export function autonomyOf({ annotations }: NodeInfo): string {
  if (annotations[keys.AUTONOMY_FLAG] === 'true' || annotations[keys.AUTONOMY_BINDING] === 'true') return 'forever';
  const duration = annotations[keys.AUTONOMY_DURATION];
  if (duration === undefined) return 'off';
  return /^(-.*|0[a-z]*)$/.test(duration) ? 'forever' : duration;
}

/** A merge patch of named keys, so what others do to the Node meanwhile is kept. */
export async function patchNode(client: KubeClient, node: NodeIdentity, metadata: NodePatch): Promise<void> {
  await sendPatch(client, node, metadata, true);
}

/** Uses a strategic merge patch: for labels and annotations it equals a JSON merge patch, and costs the server less. */
function sendPatch(
  client: KubeClient,
  node: NodeIdentity,
  metadata: NodePatch,
  isAnswerUnread: boolean,
): Promise<Node> {
  const patch = { metadata: { ...metadata, uid: node.uid } };
  const options = { type: 'strategic-merge', isAnswerUnread } as const;
  return writeTo(client, node, client.patch<Node>(nodePath(node.name), patch, options));
}

export async function patchNodeStatus(
  client: KubeClient,
  node: NodeIdentity,
  status: object,
  metadata: NodePatch = {},
): Promise<void> {
  const patch = { metadata: { ...metadata, uid: node.uid }, status };
  await writeTo(
    client,
    node,
    client.patch(`${nodePath(node.name)}/status`, patch, { type: 'strategic-merge', isAnswerUnread: true }),
  );
}

/**
 * Reports a write to a deleted Node as such. A uid is immutable, so the server refuses a patch with an old Node's uid.
 */
async function writeTo<T>(reader: KubeReader, node: NodeIdentity, write: Promise<T>): Promise<T> {
  try {
    return await write;
  } catch (error) {
    if (!hasStatus(error, 404, 409, 422) || !(await hasGone(reader, node))) throw error;
    throw new YurtctlError(NODE_DELETED.reason, `Node ${node.name} was deleted`, NODE_DELETED.hint);
  }
}

export async function readyNodeNames(reader: KubeReader): Promise<Set<string>> {
  const ifReady = (node: Node): string | undefined => (slimNode(node).ready ? node.metadata.name : undefined);
  return new Set((await reader.list(NODES_PATH, {}, ifReady)).items);
}

export async function hasGone(reader: KubeReader, { name, uid }: NodeIdentity): Promise<boolean> {
  return (await unlessStatus(reader.get<Node>(nodePath(name), { once: true }), 404))?.metadata.uid !== uid;
}

/** Returns false instead of throwing if the Node was deleted, so that the other nodes still get their turn. */
export async function unlessGone(write: Promise<unknown>): Promise<boolean> {
  try {
    await write;
    return true;
  } catch (error) {
    if (error instanceof YurtctlError && error.code === NODE_DELETED.reason) return false;
    throw error;
  }
}

export async function labelAsCloud(client: KubeClient, node: NodeInfo, more: Labels = {}): Promise<void> {
  const record = { format: NODE_RECORD_FORMAT, role: 'cloud', prior: priorOf(node) } as const;
  await patchNode(client, node, withRecord(record, { labels: { ...more, [keys.EDGE_LABEL]: 'false' } }));
}

/** The status subresource takes labels and annotations too, which saves a request where there are conditions to remove. */
export async function patchNodeAndDropConditions(
  client: KubeClient,
  node: NodeInfo,
  metadata: NodePatch,
): Promise<void> {
  const hasConditions = ({ hasAutonomyCondition, conversion }: NodeInfo): boolean =>
    hasAutonomyCondition || conversion !== undefined;
  if (!hasConditions(node) && !hasConditions(slimNode(await sendPatch(client, node, metadata, false)))) return;
  const conditions = [keys.AUTONOMY_CONDITION, keys.CONVERSION_CONDITION].map((type) => ({ type, $patch: 'delete' }));
  await patchNodeStatus(client, node, { conditions }, metadata);
}

function pick(source: Labels, wanted: readonly string[]): Labels {
  return Object.fromEntries(Object.entries(source).filter(([key]) => wanted.includes(key)));
}
