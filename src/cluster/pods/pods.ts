import type { KubeReader } from '../../kube/client.js';
import { collectionPath } from '../../kube/paths.js';
import type { Query } from '../../kube/transport.js';
import type { Deployment, Labels, LabelSelector, Manifest, NodeSelectorTerm, Pod, PodSpec } from '../../kube/types.js';
import * as keys from '../../releases/keys.js';
import { hasFinished } from './images.js';
import { isReady } from './trouble.js';

export const PODS_PATH = '/api/v1/pods';
const TOKEN_MOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

/** The few fields of a Pod that yurtctl needs. */
export interface PodInfo {
  namespace: string;
  name: string;
  uid: string;
  node: string;
  app?: string;
  /** The kind of its controller: `Node` for a static pod. */
  owner?: string;
  ownerName?: string;
  /** Finished pods hold no slot and need no restart. */
  finished: boolean;
  terminating: boolean;
  system: boolean;
  hostNetwork: boolean;
  mountsToken: boolean;
  ready: boolean;
  /** Unix seconds by the node's clock, for the oldest and the youngest running container. */
  started?: { first: number; last: number };
  nodeSelector?: Labels;
  nodeAffinity?: NodeSelectorTerm[];
  /** The pod's original tolerations, if yurt-manager has changed them. */
  savedTolerations?: Tolerations;
}

/** Every field that this function reads must also be in the schema of every-pod.ts. */
export function slimPod(pod: Pod): PodInfo {
  const { metadata, spec, status } = pod;
  const { annotations = {}, namespace = '' } = metadata;
  const containers = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])];
  const starts = [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])]
    .map(({ state }) => Date.parse(state?.running?.startedAt ?? '') / 1000)
    .filter((time) => !Number.isNaN(time));
  const isStatic = 'kubernetes.io/config.mirror' in annotations;
  const controller = metadata.ownerReferences?.find(({ controller }) => controller);
  return {
    namespace,
    name: metadata.name,
    uid: metadata.uid ?? '',
    node: spec?.nodeName ?? '',
    app: metadata.labels?.[keys.APP_NAME],
    owner: isStatic ? 'Node' : controller?.kind,
    ownerName: controller?.name,
    finished: hasFinished(pod),
    terminating: metadata.deletionTimestamp !== undefined,
    system: namespace === keys.NAMESPACE || (spec?.priorityClassName ?? '').startsWith('system-'),
    hostNetwork: spec?.hostNetwork === true,
    ready: isReady(pod),
    mountsToken: containers.some(({ volumeMounts }) => volumeMounts?.some((m) => m.mountPath === TOKEN_MOUNT)),
    started: starts.length > 0 ? { first: Math.min(...starts), last: Math.max(...starts) } : undefined,
    nodeSelector: spec?.nodeSelector,
    nodeAffinity: requiredTermsOf(spec),
    savedTolerations: savedTolerationsOf(annotations, spec?.tolerations),
  };
}

export function requiredTermsOf(spec: PodSpec | undefined): NodeSelectorTerm[] | undefined {
  return spec?.affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms;
}

type Tolerations = NonNullable<PodSpec['tolerations']>;

// A fleet's pods have few distinct lists of tolerations, so sharing them saves memory.
const knownTolerations = new Map<string, Tolerations>();

function savedTolerationsOf(annotations: Labels, tolerations: Tolerations = []): Tolerations | undefined {
  if (!Object.values(keys.SAVED_TOLERATIONS).some((key) => key in annotations)) return undefined;
  const restored = tolerations.map((toleration) => {
    const saved = annotations[keys.SAVED_TOLERATIONS[toleration.key ?? ''] ?? ''] ?? '';
    const applies = toleration.effect === 'NoExecute' && /^-?\d+$/.test(saved);
    return applies ? { ...toleration, tolerationSeconds: Number(saved) } : toleration;
  });
  const key = JSON.stringify(restored);
  if (!knownTolerations.has(key)) knownTolerations.set(key, restored);
  return knownTolerations.get(key);
}

export function podName({ namespace, name }: Pick<PodInfo, 'namespace' | 'name'>): string {
  return `${namespace}/${name}`;
}

/**
 * The query for a node's pods from the server's cache, which is indexed by node. For a consistent list, many servers
 * read every pod from etcd.
 */
export function lastSeenOn(node: string): Query {
  return { fieldSelector: `spec.nodeName=${node}`, resourceVersion: '0' };
}

export async function podsOn(reader: KubeReader, node: string): Promise<PodInfo[]> {
  const { items } = await reader.list(PODS_PATH, { fieldSelector: `spec.nodeName=${node}` }, slimPod);
  return items.filter(({ app }) => app !== keys.SERVANT_APP);
}

/** The pods of a Deployment or DaemonSet. */
export async function listPodsOf<S>(
  reader: KubeReader,
  workload: Manifest,
  slim: (pod: Pod) => S | undefined,
): Promise<S[]> {
  const labelSelector = selectorOf(workload as Deployment);
  return (await reader.list(podsPathIn(workload.metadata.namespace), { labelSelector }, slim)).items;
}

export function podsPathIn(namespace: string | undefined): string {
  return collectionPath({ apiVersion: 'v1', kind: 'Pod', namespace });
}

/** Returns a workload's selector without its matchExpressions, so it may select more pods than the workload owns. */
export function selectorOf({ spec }: { spec?: { selector: LabelSelector } }): string {
  return Object.entries(spec?.selector.matchLabels ?? {})
    .map(([key, value]) => `${key}=${value}`)
    .join(',');
}

/**
 * Returns how long a pod may stay on an unreachable or not-ready node. As in the taint manager, the first matching
 * toleration counts, and with none the pod goes at once.
 */
export function secondsTolerated({ spec }: Pod): number {
  const seconds = Object.keys(keys.SAVED_TOLERATIONS).map((taint) => {
    const toleration = spec?.tolerations?.find(
      ({ key, effect }) => (!key || key === taint) && (!effect || effect === 'NoExecute'),
    );
    return toleration ? (toleration.tolerationSeconds ?? Infinity) : 0;
  });
  return Math.min(...seconds);
}

export const nodesOf = (pods: readonly PodInfo[]): { name: string }[] =>
  [...new Set(pods.map(({ node }) => node))].map((name) => ({ name }));
