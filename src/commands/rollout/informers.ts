import { nodeInformer } from '../../cluster/nodes/every-node.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { KubeReader } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import { collectionPath } from '../../kube/paths.js';
import type { Node, Pod } from '../../kube/types.js';
import { Wakeups } from '../../waiting.js';
import type { Observed } from './observe.js';
import { type PrePullPod, prePullPodsOf } from './pre-pull-pod.js';
import { podsOfWorkload, templateOf, type WorkloadObject, type WorkloadPod } from './workload.js';

/** The informers that a rollout waits on, one watch each however large the fleet is. Tasks wait by node name. */
export class Informers extends Wakeups {
  readonly nodes: Informer<Node, NodeInfo>;
  /** The workload's pods, grouped by `WorkloadPod.slot`. */
  readonly pods: Informer<Pod, WorkloadPod>;
  readonly prePullPods: Informer<Pod, PrePullPod>;
  private readonly workloads: Informer<WorkloadObject, { name: string; template: string }>;
  private readonly template: string;

  constructor(
    reader: KubeReader,
    private readonly observed: Observed,
  ) {
    super();
    const { workload } = observed;
    const onChange = ({ node }: { node: string }): void => this.wake(node);
    this.template = templateOf(workload.object);
    this.nodes = nodeInformer(reader, { onChange: ({ name }) => this.wake(name) });
    this.pods = new Informer(reader, {
      ...podsOfWorkload(workload.ref, workload.object),
      groupOf: ({ slot }) => slot,
      onChange,
    });
    this.prePullPods = new Informer(reader, { ...prePullPodsOf(workload), onChange });
    this.workloads = new Informer(reader, {
      path: collectionPath(workload.ref),
      query: { fieldSelector: `metadata.name=${workload.ref.name}` },
      slim: (object) => ({ name: object.metadata.name, template: templateOf(object) }),
      onChange: () => undefined,
    });
  }

  async during<T>(work: () => Promise<T>): Promise<T> {
    const { facts, workload, prePullPods } = this.observed;
    try {
      await Promise.all([
        this.nodes.start(facts.nodes),
        this.pods.start(workload.pods),
        this.prePullPods.start(prePullPods),
        this.workloads.start(),
      ]);
      return await work();
    } finally {
      for (const informer of [this.nodes, this.pods, this.prePullPods, this.workloads]) informer.stop();
    }
  }

  /** Whether the pod template changed during the run. New pods would then be of an unfetched, untried revision. */
  get hasTemplateChanged(): boolean {
    return this.workloads.get(this.observed.workload.ref.name)?.template !== this.template;
  }

  isOnline(node: string): boolean {
    return this.nodes.get(node)?.ready === true;
  }

  successorIn(slot: string, oldUid: string | undefined): WorkloadPod | undefined {
    return this.pods.inGroup(slot).find(({ uid, terminating }) => uid !== oldUid && !terminating);
  }
}
