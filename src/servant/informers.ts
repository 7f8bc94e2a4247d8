import { nodeInformer } from '../cluster/nodes/every-node.js';
import type { NodeIdentity, NodeInfo } from '../cluster/nodes/nodes.js';
import type { KubeReader, Listing } from '../kube/client.js';
import { Informer } from '../kube/informer.js';
import { collectionPath } from '../kube/paths.js';
import type { Event, Job, Node, Pod } from '../kube/types.js';
import { Wakeups } from '../waiting.js';
import {
  type CreateFailure,
  inNamespace,
  type JobInfo,
  JOBS,
  type ServantPod,
  SERVANTS,
  slimCreateFailure,
  slimJob,
  slimServantPod,
} from './observed.js';

export type ServantPods = Pick<Informer<Pod, ServantPod>, 'values' | 'inGroup' | 'start' | 'stop'>;
export type OnServantPod = (pod: ServantPod, isGone: boolean) => void;
/** Returns the servants' pods from a watch that is open anyway, or undefined if there is none. */
export type SharedPods = (onChange: OnServantPod) => ServantPods | undefined;

/** The nodes, the servant Jobs and their pods, each from one watch however large the fleet is. */
export class ServantInformers extends Wakeups {
  readonly nodes: Informer<Node, NodeInfo>;
  readonly jobs: Informer<Job, JobInfo>;
  readonly pods: ServantPods;
  readonly createFailures: Informer<Event, CreateFailure>;
  /** The uids of the Jobs that have been deleted. */
  readonly deletedJobs = new Set<string>();
  /** When a servant pod last came or went, which shows that the Job controller is at work. */
  podsChangedAt = 0;

  constructor(reader: KubeReader, sharedPods?: SharedPods) {
    super();
    const knownPods = new Set<string>();
    this.nodes = nodeInformer(reader, { onChange: ({ name }) => this.wake(name) });
    this.jobs = new Informer(reader, {
      path: collectionPath(JOBS),
      query: SERVANTS,
      slim: slimJob,
      async *unpack(chunks) {
        yield* (await import('./packed.js')).jobEvents(chunks);
      },
      onChange: ({ node, uid }, gone) => {
        if (gone) this.deletedJobs.add(uid);
        this.wake(node);
      },
    });
    const onPod: OnServantPod = ({ node, name }, gone) => {
      if (gone || !knownPods.has(name)) this.podsChangedAt = Date.now();
      knownPods.add(name);
      this.wake(node);
    };
    this.pods =
      sharedPods?.(onPod) ??
      new Informer(reader, {
        path: inNamespace('Pod'),
        query: SERVANTS,
        slim: slimServantPod,
        groupOf: ({ node }) => node,
        onChange: onPod,
      });
    this.createFailures = new Informer(reader, {
      path: inNamespace('Event'),
      query: { fieldSelector: 'reason=FailedCreate,involvedObject.kind=Job' },
      slim: slimCreateFailure,
      onChange: () => undefined,
    });
  }

  async start(nodes: Listing<NodeInfo>): Promise<void> {
    await Promise.all([this.nodes.start(nodes), this.jobs.start(), this.pods.start(), this.createFailures.start()]);
  }

  stop(): void {
    for (const informer of [this.nodes, this.jobs, this.pods, this.createFailures]) informer.stop();
  }

  /** The current state of the Node with this name and uid. Returns undefined if it was deleted or replaced. */
  current({ name, uid }: NodeIdentity): NodeInfo | undefined {
    const node = this.nodes.get(name);
    return node?.uid === uid ? node : undefined;
  }
}
