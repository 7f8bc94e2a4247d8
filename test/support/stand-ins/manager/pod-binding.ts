import { isDeepStrictEqual } from 'node:util';
import type { Api, Json } from '../../control-plane/api.js';
import { parseDuration } from '../common/flags.js';
import { log } from '../common/program.js';
import { inform, keyOf, WorkQueue } from './controller.js';

const DURATION = 'node.openyurt.io/autonomy-duration';
const FOREVER = 'node.beta.openyurt.io/autonomy';
const BINDING = 'apps.openyurt.io/binding';

/** By taint, the pod annotation that keeps its toleration's original seconds. */
const ORIGINALS = new Map([
  ['node.kubernetes.io/not-ready', 'apps.openyurt.io/original-not-ready-toleration-duration'],
  ['node.kubernetes.io/unreachable', 'apps.openyurt.io/original-unreachable-toleration-duration'],
]);

const annotation = (object: Json, name: string): string | undefined => object.metadata.annotations?.[name];
const isEdge = (node: Json) => node?.metadata.labels?.['openyurt.io/is-edge-worker'] === 'true';
const isTiedToNode = (pod: Json) =>
  annotation(pod, 'kubernetes.io/config.mirror') ||
  pod.metadata.ownerReferences?.some(({ kind }: Json) => kind === 'DaemonSet');
const bindingOf = (pod: Json) => [
  pod.spec.nodeName,
  pod.spec.tolerations,
  [...ORIGINALS.values()].map((name) => annotation(pod, name)),
];

/** Wakes on the same events as the real controller and no others, since the order of a node's changes matters to it. */
export async function runPodBinding(reader: Api, writer: Api): Promise<void> {
  const queue = new WorkQueue();
  const pods = await inform(reader, '/api/v1/pods', (pod, previous) => {
    if (pod && !(previous && isDeepStrictEqual(bindingOf(pod), bindingOf(previous)))) queue.add(keyOf(pod));
  });
  const nodes = await inform(reader, '/api/v1/nodes', (node, previous) => {
    if (!previous || !isEdge(node)) return;
    if ([DURATION, FOREVER].every((name) => (annotation(node, name) ?? '') === (annotation(previous, name) ?? '')))
      return;
    for (const [key, pod] of pods) if (pod.spec.nodeName === node.metadata.name) queue.add(key);
  });

  queue.start(async (key) => {
    const pod = pods.get(key);
    const node = nodes.get(pod?.spec.nodeName);
    if (!isEdge(node) || isTiedToNode(pod)) return;
    const bound = rebind(structuredClone(pod), autonomySeconds(node));
    if (!bound)
      return log(`${key} tolerates a lost node with no time limit, which makes the real controller give up on it`);
    if (isDeepStrictEqual(bound, pod)) return;
    await writer.put(`/api/v1/namespaces/${pod.metadata.namespace}/pods/${pod.metadata.name}`, bound);
  });
}

/** What the endpoint hooks go by. To them any duration counts, even one that cannot be read. */
export const hasAutonomyMark = (node: Json): boolean =>
  autonomySeconds(node) !== undefined || Boolean(annotation(node, DURATION));

/** Infinity for ever; undefined if the node is not autonomous. */
function autonomySeconds(node: Json): number | undefined {
  if (annotation(node, FOREVER) === 'true' || annotation(node, BINDING) === 'true') return Infinity;
  const seconds = parseDuration(annotation(node, DURATION) ?? '');
  if (seconds === undefined) return undefined;
  return seconds > 0 ? Math.floor(seconds) : Infinity;
}

/** The saved annotations are never removed. */
function rebind(pod: Json, seconds: number | undefined): Json {
  for (const toleration of pod.spec.tolerations ?? []) {
    const name = ORIGINALS.get(toleration.key);
    if (!name || toleration.effect !== 'NoExecute') continue;
    const original = annotation(pod, name);
    if (seconds === undefined) {
      if (/^-?\d+$/.test(original ?? '')) toleration.tolerationSeconds = Number(original);
      continue;
    }
    if (original === undefined) {
      if (toleration.tolerationSeconds === undefined) return undefined;
      pod.metadata.annotations = { ...pod.metadata.annotations, [name]: String(toleration.tolerationSeconds) };
    }
    if (seconds === Infinity) delete toleration.tolerationSeconds;
    else toleration.tolerationSeconds = seconds;
  }
  return pod;
}
