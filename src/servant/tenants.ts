import { mapInWindow } from '../async.js';
import { listPodsOn } from '../cluster/pods/on-nodes.js';
import { type PackedPod, packer, unpack } from '../cluster/pods/packed.js';
import { type PodInfo, PODS_PATH, podsOn, slimPod } from '../cluster/pods/pods.js';
import { memoized } from '../collections.js';
import { type KubeReader, type Listing, SIDE_WIDTH } from '../kube/client.js';
import { Mirror } from '../kube/mirror.js';
import type { Pod } from '../kube/types.js';
import { APP_NAME, NAMESPACE, SERVANT_APP } from '../releases/keys.js';
import type { Board, OnServantPod, SharedPods } from './board.js';
import { hasSucceeded } from './diagnosis.js';
import { inNamespace, type JobInfo, type ServantPod, SERVANTS, slimServantPod } from './observed.js';

const MOST_NODES_TO_ASK_ABOUT = 4;
const CATCH_UP_MS = 5000;

type Tenant = PackedPod | (ServantPod & { uid: string });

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
  private onServant: OnServantPod | undefined;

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
    this.mirror?.stop();
    const slim = (pod: Pod): Tenant | undefined =>
      wanted.has(pod.spec?.nodeName ?? '') && !isServant(pod) ? this.pack(slimPod(pod)) : undefined;
    const mirror = (this.mirror = new Mirror<Pod, Tenant>(reader, {
      path: PODS_PATH,
      slim: (pod) => (isServant(pod) ? asServant(pod) : slim(pod)),
      list: () => afterServants(reader, () => listPodsOn(reader, nodes, fleetSize, slim)),
      keyOf: ({ uid }) => uid,
      groupOf: ({ node }) => node,
      onChange: (pod, isGone) => 'traits' in pod || this.onServant?.(pod, isGone),
    }));
    await mirror.start();
    this.planned = new Map(nodes.map((node) => [node, mirror.inGroup(node)]));
    return asPlanned;
  }

  /** So that no change of a servant is sent twice. */
  readonly servants: SharedPods = (onChange) => {
    const { mirror } = this;
    if (!mirror) return undefined;
    const values = (): ServantPod[] => servantsAmong(mirror.values());
    return {
      values,
      inGroup: (node) => servantsAmong(mirror.inGroup(node)),
      start: () => {
        this.onServant = onChange;
        for (const pod of values()) onChange(pod, false);
        return Promise.resolve();
      },
      stop: () => (this.onServant = undefined),
    };
  };

  /** Gives each node's pods as they are when it is asked. */
  forRollout(reader: KubeReader, board: Board, signal: AbortSignal): PodsOn {
    return async (node, after) => {
      const { mirror } = this;
      if (!mirror || !this.planned.has(node)) return podsOn(reader, node);
      // A watch keeps its order, so one that has shown the servant's end has shown all that came before.
      const ifCurrent = (): Tenant[] | undefined => {
        const pods = mirror.inGroup(node);
        return !after || servantsAmong(pods).some((pod) => pod.jobUid === after.uid && hasSucceeded(pod))
          ? pods
          : undefined;
      };
      const pods = await board.until(node, ifCurrent, Date.now() + CATCH_UP_MS, signal);
      return pods ? podsAmong(pods, unpackForRollout) : podsOn(reader, node);
    };
  }
}

function isServant({ metadata }: Pod): boolean {
  return metadata.labels?.[APP_NAME] === SERVANT_APP;
}

function asServant(pod: Pod): Tenant | undefined {
  const { namespace, uid = '' } = pod.metadata;
  return namespace === NAMESPACE ? { uid, ...slimServantPod(pod) } : undefined;
}

/** The servants are listed first, and the watch goes on from that oldest list, so it misses no change of any pod. */
async function afterServants(reader: KubeReader, listOthers: () => Promise<Tenant[]>): Promise<Listing<Tenant>> {
  const servants = await reader.list(inNamespace('Pod'), { ...SERVANTS, resourceVersion: '0' }, asServant);
  return { ...servants, items: servants.items.concat(await listOthers()) };
}

function servantsAmong(tenants: readonly Tenant[]): ServantPod[] {
  return tenants.filter((tenant) => 'createdAt' in tenant);
}

function podsAmong(tenants: readonly Tenant[], open = unpack): PodInfo[] {
  return tenants.filter((tenant) => 'traits' in tenant).map(open);
}

const unpackOnce = memoized(unpack);

/** restoreTolerations knows a pod that the watch has no news of by its being the very same object. */
function unpackForRollout(pod: PackedPod): PodInfo {
  return (pod.traits.savedTolerations ? unpackOnce : unpack)(pod);
}
