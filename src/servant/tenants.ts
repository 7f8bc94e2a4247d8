import { MOST_NODES_TO_ASK_ABOUT, type PodInfo, podName, PODS_PATH, podsOn, slimPod } from '../cluster/pods.js';
import type { KubeReader } from '../kube/client.js';
import { Mirror } from '../kube/mirror.js';
import type { Pod } from '../kube/types.js';
import { SERVANT_APP } from '../releases/keys.js';
import type { Board } from './board.js';
import { hasSucceeded } from './diagnosis.js';
import { type JobInfo, slimServantPod } from './observed.js';

const CATCH_UP_MS = 5000;

/** A servant that has succeeded names its Job. */
type Tenant = PodInfo & { finishedJob?: string };

/**
 * The pods on the nodes of a rollout. For more than a few nodes they come from one watch, because many servers
 * answer a list of one node's pods by reading every pod from etcd.
 */
export class Tenants {
  private readonly mirror: Mirror<Pod, Tenant> | undefined;
  private starting: Promise<void> | undefined;

  constructor(
    private readonly reader: KubeReader,
    private readonly board: Board,
    nodes: ReadonlySet<string>,
    private readonly signal: AbortSignal,
  ) {
    if (nodes.size <= MOST_NODES_TO_ASK_ABOUT) return;
    this.mirror = new Mirror(reader, {
      path: PODS_PATH,
      slim: (pod) => (nodes.has(pod.spec?.nodeName ?? '') ? slimTenant(pod) : undefined),
      keyOf: podName,
      groupOf: ({ node }) => node,
      onChange: ({ node, finishedJob }) => finishedJob && board.wake(node),
    });
  }

  /** With a Job that has succeeded, the answer is no older than that success. Servants are left out. */
  async on(node: string, after?: JobInfo): Promise<PodInfo[]> {
    const { mirror } = this;
    if (!mirror) return podsOn(this.reader, node);
    await (this.starting ??= mirror.start().catch((error: unknown) => {
      this.starting = undefined;
      throw error;
    }));
    // A watch keeps its order, so one that has shown the servant's end has shown all that came before.
    const ifCurrent = (): Tenant[] | undefined => {
      const pods = mirror.inGroup(node);
      return !after || pods.some(({ finishedJob }) => finishedJob === after.uid) ? pods : undefined;
    };
    const pods = await this.board.until(node, ifCurrent, Date.now() + CATCH_UP_MS, this.signal);
    return pods?.filter(({ app }) => app !== SERVANT_APP) ?? podsOn(this.reader, node);
  }

  stop(): void {
    this.mirror?.stop();
  }
}

function slimTenant(pod: Pod): Tenant {
  const info = slimPod(pod);
  const servant = info.app === SERVANT_APP ? slimServantPod(pod) : undefined;
  return servant && hasSucceeded(servant) ? { ...info, finishedJob: servant.jobUid } : info;
}
