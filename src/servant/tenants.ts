import { mapInWindow } from '../async.js';
import { type PackedPod, packer, unpack } from '../cluster/pods/packed.js';
import { lastSeenOn, type PodInfo, PODS_PATH, podsOn, slimPod } from '../cluster/pods/pods.js';
import { memoized } from '../collections.js';
import { type KubeReader, type Listing, SIDE_WIDTH } from '../kube/client.js';
import { Mirror } from '../kube/mirror.js';
import type { Pod } from '../kube/types.js';
import { SERVANT_APP } from '../releases/keys.js';
import type { Board } from './board.js';
import { hasSucceeded } from './diagnosis.js';
import { type JobInfo, slimServantPod } from './observed.js';

const MOST_NODES_TO_ASK_ABOUT = 4;
// Beyond both of these, a list for each node would bring most of the cluster's pods, in many more requests.
const LISTED_ONE_BY_ONE = { nodes: 20, share: 0.5 };
const CATCH_UP_MS = 5000;

/** Of a servant, all that matters is whether it has succeeded, and for which Job. */
type Tenant = PackedPod | (Pick<PodInfo, 'name' | 'uid' | 'node'> & { finishedJob: string | undefined });

export type PodsByNode = Pick<ReadonlyMap<string, readonly PodInfo[]>, 'get'>;

/** With a Job that has succeeded, the answer is no older than that success. */
export type PodsOn = (node: string, after?: JobInfo) => Promise<PodInfo[]>;

/**
 * The pods on the nodes of a run, servants aside. For more than a few nodes they are listed once and then watched,
 * because many servers answer a current list of one node's pods by reading every pod from etcd.
 */
export class Tenants {
  private mirror: Mirror<Pod, Tenant> | undefined;
  /** The nodes that are watched, with their pods as first listed. */
  private planned: ReadonlyMap<string, Tenant[]> = new Map();
  private readonly pack = packer();
  private board: Board | undefined;

  static async during<T>(work: (tenants: Tenants) => Promise<T>): Promise<T> {
    const tenants = new Tenants();
    return work(tenants).finally(() => tenants.mirror?.stop());
  }

  /** A second plan gets the same answer, since in a large fleet some pod has always changed. */
  async forPlan(reader: KubeReader, nodes: readonly string[], fleetSize: number): Promise<PodsByNode> {
    const asPlanned = { get: (node: string) => podsAmong(this.planned.get(node) ?? []) };
    if (nodes.every((node) => this.planned.has(node))) return asPlanned;
    if (nodes.length <= MOST_NODES_TO_ASK_ABOUT) {
      return new Map(await mapInWindow(nodes, SIDE_WIDTH, async (node) => [node, await podsOn(reader, node)] as const));
    }
    const wanted = new Set(nodes);
    const isMostOfFleet = nodes.length > Math.max(LISTED_ONE_BY_ONE.nodes, LISTED_ONE_BY_ONE.share * fleetSize);
    this.mirror?.stop();
    const slim = (pod: Pod): Tenant | undefined => (wanted.has(pod.spec?.nodeName ?? '') ? this.slim(pod) : undefined);
    const listAll = async (): Promise<Listing<Tenant>> =>
      (await import('../cluster/pods/every-pod.js')).listEveryPod(reader, slim);
    const mirror = (this.mirror = new Mirror(reader, {
      path: PODS_PATH,
      slim,
      list: isMostOfFleet ? listAll : () => listByNode(reader, nodes, slim),
      keyOf: ({ uid }) => uid,
      groupOf: ({ node }) => node,
      onChange: (pod) => finishedJobOf(pod) && this.board?.wake(pod.node),
    }));
    await mirror.start();
    this.planned = new Map(nodes.map((node) => [node, mirror.inGroup(node)]));
    return asPlanned;
  }

  /** Gives each node's pods as they are when it is asked. */
  forRollout(reader: KubeReader, board: Board, signal: AbortSignal): PodsOn {
    this.board = board;
    return async (node, after) => {
      const { mirror } = this;
      if (!mirror || !this.planned.has(node)) return podsOn(reader, node);
      // A watch keeps its order, so one that has shown the servant's end has shown all that came before.
      const ifCurrent = (): Tenant[] | undefined => {
        const pods = mirror.inGroup(node);
        return !after || pods.some((pod) => finishedJobOf(pod) === after.uid) ? pods : undefined;
      };
      const pods = await board.until(node, ifCurrent, Date.now() + CATCH_UP_MS, signal);
      return pods ? podsAmong(pods, unpackForRollout) : podsOn(reader, node);
    };
  }

  private slim(pod: Pod): Tenant {
    const info = slimPod(pod);
    if (info.app !== SERVANT_APP) return this.pack(info);
    const [{ name, uid, node }, servant] = [info, slimServantPod(pod)];
    return { name, uid, node, finishedJob: hasSucceeded(servant) ? servant.jobUid : undefined };
  }
}

/** The watch goes on from the first answer, which is the oldest. */
async function listByNode(
  reader: KubeReader,
  [first = '', ...others]: readonly string[],
  slim: (pod: Pod) => Tenant | undefined,
): Promise<Listing<Tenant>> {
  const cachedOn = (node: string): Promise<Listing<Tenant>> => reader.list(PODS_PATH, lastSeenOn(node), slim);
  const oldest = await cachedOn(first);
  const rest = await mapInWindow(others, reader.width, cachedOn);
  return { ...oldest, items: [oldest, ...rest].flatMap(({ items }) => items) };
}

function podsAmong(tenants: readonly Tenant[], open = unpack): PodInfo[] {
  return tenants.filter((tenant) => 'traits' in tenant).map(open);
}

const unpackOnce = memoized(unpack);

/** restoreTolerations knows a pod that the watch has no news of by its being the very same object. */
function unpackForRollout(pod: PackedPod): PodInfo {
  return (pod.traits.savedTolerations ? unpackOnce : unpack)(pod);
}

function finishedJobOf(tenant: Tenant): string | undefined {
  return 'finishedJob' in tenant ? tenant.finishedJob : undefined;
}
