import { mapConcurrently } from '../async.js';
import { listPodsOn } from '../cluster/pods/on-nodes.js';
import { type PackedPod, packer, unpack } from '../cluster/pods/packed.js';
import { type PodInfo, PODS_PATH, podsOn, slimPod } from '../cluster/pods/pods.js';
import { memoized } from '../collections.js';
import { type KubeReader, type Listing, SIDE_WIDTH } from '../kube/client.js';
import { Informer } from '../kube/informer.js';
import type { Pod } from '../kube/types.js';
import { APP_NAME, NAMESPACE, SERVANT_APP } from '../releases/keys.js';
import { hasSucceeded } from './diagnosis.js';
import type { OnServantPod, ServantInformers, SharedPods } from './informers.js';
import { inNamespace, type JobInfo, type ServantPod, SERVANTS, slimServantPod } from './observed.js';

const MOST_NODES_TO_ASK_ABOUT = 4;
const CATCH_UP_MS = 5000;

type CachedPod = PackedPod | (ServantPod & { uid: string });

export type PodsByNode = Pick<ReadonlyMap<string, readonly PodInfo[]>, 'get'>;

/** Returns a node's pods. Given a Job that has succeeded, the answer is no older than that success. */
export type PodsOn = (node: string, after?: JobInfo) => Promise<PodInfo[]>;

/**
 * The pods on the nodes of a run, servants aside. For more than a few nodes they are listed once and then watched,
 * because many servers answer a current list of one node's pods by reading every pod from etcd.
 */
export class PodCache {
  private informer: Informer<Pod, CachedPod> | undefined;
  /** The nodes that are watched, with their pods as first listed. */
  private planned: ReadonlyMap<string, CachedPod[]> = new Map();
  private readonly pack = packer();
  private onServant: OnServantPod | undefined;

  static async during<T>(work: (podCache: PodCache) => Promise<T>): Promise<T> {
    const podCache = new PodCache();
    return work(podCache).finally(() => podCache.informer?.stop());
  }

  /** The pods to plan from. A second plan gets the same answer, since in a large fleet some pod has always changed. */
  async forPlan(reader: KubeReader, nodes: readonly string[], fleetSize: number): Promise<PodsByNode> {
    const asPlanned = { get: (node: string) => podsAmong(this.planned.get(node) ?? []) };
    if (nodes.every((node) => this.planned.has(node))) return asPlanned;
    if (nodes.length <= MOST_NODES_TO_ASK_ABOUT) {
      return new Map(
        await mapConcurrently(nodes, SIDE_WIDTH, async (node) => [node, await podsOn(reader, node)] as const),
      );
    }
    const wanted = new Set(nodes);
    this.informer?.stop();
    const slim = (pod: Pod): CachedPod | undefined =>
      wanted.has(pod.spec?.nodeName ?? '') && !isServant(pod) ? this.pack(slimPod(pod)) : undefined;
    const informer = (this.informer = new Informer<Pod, CachedPod>(reader, {
      path: PODS_PATH,
      slim: (pod) => (isServant(pod) ? asServant(pod) : slim(pod)),
      list: () => afterServants(reader, () => listPodsOn(reader, nodes, fleetSize, slim)),
      keyOf: ({ uid }) => uid,
      groupOf: ({ node }) => node,
      onChange: (pod, isGone) => 'traits' in pod || this.onServant?.(pod, isGone),
    }));
    await informer.start();
    this.planned = new Map(nodes.map((node) => [node, informer.inGroup(node)]));
    return asPlanned;
  }

  /** Shares this watch with ServantInformers, so that the server sends no change of a servant pod twice. */
  readonly servants: SharedPods = (onChange) => {
    const { informer } = this;
    if (!informer) return undefined;
    const values = (): ServantPod[] => servantsAmong(informer.values());
    return {
      values,
      inGroup: (node) => servantsAmong(informer.inGroup(node)),
      start: () => {
        this.onServant = onChange;
        for (const pod of values()) onChange(pod, false);
        return Promise.resolve();
      },
      stop: () => (this.onServant = undefined),
    };
  };

  /** Returns a function that reads a node's current pods. */
  forRollout(reader: KubeReader, informers: ServantInformers, signal: AbortSignal): PodsOn {
    return async (node, after) => {
      const { informer } = this;
      if (!informer || !this.planned.has(node)) return podsOn(reader, node);
      // A watch keeps its order, so one that has shown the servant's end has shown all that came before.
      const ifCurrent = (): CachedPod[] | undefined => {
        const pods = informer.inGroup(node);
        return !after || servantsAmong(pods).some((pod) => pod.jobUid === after.uid && hasSucceeded(pod))
          ? pods
          : undefined;
      };
      const pods = await informers.until(node, ifCurrent, Date.now() + CATCH_UP_MS, signal);
      return pods ? podsAmong(pods, unpackForRollout) : podsOn(reader, node);
    };
  }
}

function isServant({ metadata }: Pod): boolean {
  return metadata.labels?.[APP_NAME] === SERVANT_APP;
}

function asServant(pod: Pod): CachedPod | undefined {
  const { namespace, uid = '' } = pod.metadata;
  return namespace === NAMESPACE ? { uid, ...slimServantPod(pod) } : undefined;
}

/** The servants are listed first, and the watch goes on from that oldest list, so it misses no change of any pod. */
async function afterServants(reader: KubeReader, listOthers: () => Promise<CachedPod[]>): Promise<Listing<CachedPod>> {
  const servants = await reader.list(inNamespace('Pod'), { ...SERVANTS, resourceVersion: '0' }, asServant);
  return { ...servants, items: servants.items.concat(await listOthers()) };
}

function servantsAmong(cached: readonly CachedPod[]): ServantPod[] {
  return cached.filter((cachedPod) => 'createdAt' in cachedPod);
}

function podsAmong(cached: readonly CachedPod[], open = unpack): PodInfo[] {
  return cached.filter((cachedPod) => 'traits' in cachedPod).map(open);
}

const unpackOnce = memoized(unpack);

/** Memoizes pods with saved tolerations, since restoreTolerations detects an unchanged pod by object identity. */
function unpackForRollout(pod: PackedPod): PodInfo {
  return (pod.traits.savedTolerations ? unpackOnce : unpack)(pod);
}
