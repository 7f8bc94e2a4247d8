import { containersOf, hasFinished } from '../../cluster/pods/images.js';
import { hasPulled } from '../../cluster/pods/pre-pull.js';
import { PULL_FAILURES } from '../../cluster/pods/trouble.js';
import type { Node, Pod } from '../../kube/types.js';

// The kubelet repeats each report that the API server has not stored every 10 s.
const REPORT_LASTS_MS = 25_000;
const PRESSURES = ['DiskPressure', 'MemoryPressure', 'PIDPressure'];

/** The pods and the Node in the hub's cache. */
export interface Cached {
  pod(key: string): Pod | undefined;
  pods(): Pod[];
  node(): Node | undefined;
}

/**
 * The pods that the kubelet has given up offline: evicted, or waiting for an image that they have run before. A pod
 * counts only if the API server still sees it as alive, since any other has been replaced by its controller.
 */
export class StuckPods {
  /** By NAMESPACE/NAME: when each pod was last reported. */
  private readonly reported = new Map<string, number>();
  private nodePatch?: { status: Node['status']; at: number };

  constructor(
    private readonly cached: Cached,
    private readonly now = (): number => performance.now(),
  ) {}

  names(): string[] {
    for (const [key, at] of this.reported) if (this.now() - at > REPORT_LASTS_MS) this.reported.delete(key);
    return [...this.reported.keys()];
  }

  /** The conditions under which the kubelet would evict a pod again. */
  pressures(): string[] {
    const isRecent = this.nodePatch && this.now() - this.nodePatch.at <= REPORT_LASTS_MS;
    const conditions = [isRecent ? this.nodePatch?.status : {}, this.cached.node()?.status].flatMap(
      (status) => status?.conditions ?? [],
    );
    return PRESSURES.filter(
      (kind) => conditions.find(({ type, status }) => type === kind && status)?.status === 'True',
    );
  }

  /** Records a status patch that did not reach the API server. The patch is relative to the cached pod. */
  notePodPatch(key: string, body: string): void {
    const { status = {} } = JSON.parse(body) as Pod;
    const unpulled = [...(status.initContainerStatuses ?? []), ...(status.containerStatuses ?? [])]
      .filter(({ state }) => PULL_FAILURES.includes(state?.waiting?.reason ?? ''))
      .map(({ name }) => name);
    const isEvicted = status.reason === 'Evicted';
    const pod = isEvicted || unpulled.length > 0 ? this.cached.pod(key) : undefined;
    const isAlive = pod && !pod.metadata.deletionTimestamp && !hasFinished(pod);
    const wouldStart = (alive: Pod): boolean =>
      isEvicted
        ? alive.spec?.restartPolicy !== 'Never'
        : containersOf(alive).some(
            (container) => unpulled.includes(container.name) && hasPulled(alive, container, this.cached.pods()),
          );
    if (isAlive && wouldStart(pod)) this.reported.set(key, this.now());
    else this.reported.delete(key);
  }

  noteNodePatch(body: string): void {
    this.nodePatch = { status: (JSON.parse(body) as Node).status, at: this.now() };
  }

  /** Forgets the stuck pods, since online their controllers replace them. */
  noteOnline(): void {
    this.reported.clear();
  }
}
