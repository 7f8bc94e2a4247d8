import { pollUntil } from '../../async.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeReader } from '../../kube/client.js';
import { objectPath, podPath } from '../../kube/paths.js';
import type { Manifest, Pod } from '../../kube/types.js';
import { explainWait, stuckDetector, type WaitOptions } from '../../waiting.js';
import type { NodeInfo } from '../nodes/nodes.js';
import { type AwaitedPods, CONTROLLERS } from '../nodes/record.js';
import { hostsOf } from '../objects/daemon-pods.js';
import { listPodsOf, type PodInfo, podName, slimPod } from './pods.js';
import { cannotStart, describeTrouble } from './trouble.js';

// Most pods are back within this time, so until then only the pod watch is used, with no request for each pod.
const ASK_AFTER_MS = 3000;

type Evicted = AwaitedPods['pods'][number];

interface Restart extends AwaitedPods {
  /** The node, with the labels that it has now. */
  node: NodeInfo;
  podsNow: () => Promise<PodInfo[]>;
}

interface Absence {
  why: string;
  isInTrouble?: boolean;
}

/** Adds to `earlier` the evicted pods to wait for: system pods that were ready and have a known kind of controller. */
export function toAwait(evicted: readonly PodInfo[], now: number, earlier?: AwaitedPods): AwaitedPods | undefined {
  const added = evicted.flatMap(({ namespace, name, uid, ownerName = '', system, ready, ...pod }) => {
    const owner = CONTROLLERS.find((kind) => kind === pod.owner);
    return system && ready && owner ? [{ namespace, name, uid, owner, ownerName }] : [];
  });
  const pods = [...(earlier?.pods ?? []), ...added];
  return pods.length > 0 ? { since: earlier?.since ?? Math.floor(now), pods } : undefined;
}

/** Drops the pods that are still there. A run records pods before evicting them, so a killed run may list too many. */
export function withoutPresent(recorded: AwaitedPods, present: readonly PodInfo[]): AwaitedPods {
  const isPresent = ({ uid }: Evicted): boolean => present.some((pod) => pod.uid === uid && !pod.terminating);
  return { ...recorded, pods: recorded.pods.filter((pod) => !isPresent(pod)) };
}

/** Waits until each evicted pod has a ready successor. Returns undefined then, or else which pod has none, and why. */
export async function awaitSuccessors(
  reader: KubeReader,
  restart: Restart,
  { timeoutMs, signal, emit }: WaitOptions,
): Promise<string | undefined> {
  const [tell, isStuck] = [explainWait(emit, `the restarted pods of ${restart.node.name}`), stuckDetector()];
  let awaited = restart.pods;
  let why: string | undefined;
  const askAt = Date.now() + ASK_AFTER_MS;
  const isDecided = async (): Promise<boolean> => {
    const here = await restart.podsNow();
    const absent: (Absence & { pod: Evicted })[] = [];
    for (const pod of awaited) {
      const absence = await (pod.owner === 'DaemonSet'
        ? absenceHere(reader, pod, here, restart, Date.now() >= askAt)
        : absenceAnywhere(reader, pod, restart));
      if (absence) absent.push({ ...absence, pod });
    }
    awaited = absent.map(({ pod }) => pod);
    why = absent[0] && `${podName(absent[0].pod)} has no ready successor: ${absent[0].why}`;
    if (why === undefined) return true;
    tell(why);
    return isStuck(absent.every(({ isInTrouble }) => isInTrouble));
  };
  await pollUntil(isDecided, timeoutMs, signal);
  signal.throwIfAborted();
  return why;
}

const NO_POD: Absence = { why: 'its controller has made none' };

const absenceOf = (pod: Pod): Absence => ({ why: describeTrouble(pod), isInTrouble: cannotStart(pod) });

function follows(evicted: Evicted, pod: PodInfo): boolean {
  const { namespace, owner, ownerName, uid, terminating } = pod;
  const isSibling = namespace === evicted.namespace && owner === evicted.owner && ownerName === evicted.ownerName;
  return isSibling && uid !== evicted.uid && !terminating;
}

/** Returns undefined if the controller is gone, or may not be read, as when a node converts itself. */
function controllerOf(reader: KubeReader, { namespace, owner, ownerName }: Evicted): Promise<Manifest | undefined> {
  const path = objectPath(
    { apiVersion: 'apps/v1', kind: owner, namespace, name: ownerName },
    `${owner.toLowerCase()}s`,
  );
  return unlessStatus(reader.get<Manifest>(path), 403, 404);
}

async function absenceHere(
  reader: KubeReader,
  evicted: Evicted,
  here: readonly PodInfo[],
  { node }: Restart,
  mayAsk: boolean,
): Promise<Absence | undefined> {
  const successor = here.find((pod) => follows(evicted, pod));
  if (successor?.ready) return undefined;
  if (!mayAsk) return NO_POD;
  if (successor) {
    const pod = await reader.find<Pod>(podPath(successor));
    return pod ? absenceOf(pod) : NO_POD;
  }
  // A DaemonSet that keeps off edge nodes does not come back.
  const daemonSet = await controllerOf(reader, evicted);
  return daemonSet && hostsOf(daemonSet, [node]).length > 0 ? NO_POD : undefined;
}

async function absenceAnywhere(reader: KubeReader, evicted: Evicted, { since }: Restart): Promise<Absence | undefined> {
  const controller = await controllerOf(reader, evicted);
  if (!controller || (controller.spec as { replicas?: number }).replicas === 0) return undefined;
  const isNew = ({ metadata }: Pod): boolean => Date.parse(metadata.creationTimestamp ?? '') >= since - 1000;
  const ifSuccessor = (pod: Pod): Pod | undefined => (isNew(pod) && follows(evicted, slimPod(pod)) ? pod : undefined);
  const successors = await listPodsOf(reader, controller, ifSuccessor);
  if (successors.length === 0) return NO_POD;
  const unready = successors.find((pod) => !slimPod(pod).ready);
  return unready && absenceOf(unready);
}
