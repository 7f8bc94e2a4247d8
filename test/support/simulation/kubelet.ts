import { setImmediate as nextTurn } from 'node:timers/promises';
import { type Api, hasCode, type Json } from '../control-plane/api.js';
import { isFinished, isReady, podStatus, type Verdict } from './pod-status.js';
import { asServantRun, type ServantRun } from './servant.js';

const CRITICAL_PRIORITY = 2_000_000_000;
const TERMINATED: Verdict = { exitCode: 143 };

interface PodWorker {
  pod: Json;
  started?: boolean;
  verdict?: Verdict;
  /** One pod's writes never overlap. */
  queue: Promise<void>;
}

export interface KubeletContext {
  api: Api;
  runServant(run: ServantRun): Promise<Verdict>;
  /** For a pod that is no servant. Without one, it runs and is ready. */
  verdictOn(pod: Json): Verdict | undefined;
  onError(error: unknown): void;
}

/** Moves one node's pods through their lives by writing their status. It runs nothing. */
export class SimulatedKubelet {
  private readonly workers = new Map<string, PodWorker>();
  private ready = false;

  constructor(
    private readonly context: KubeletContext,
    private readonly maxPods: number,
  ) {}

  setReady(ready: boolean): void {
    this.ready = ready;
    for (const worker of this.workers.values()) this.enqueue(worker);
  }

  observe(pod: Json): void {
    const worker = this.workers.get(pod.metadata.uid) ?? { pod, queue: Promise.resolve() };
    this.workers.set(pod.metadata.uid, worker);
    remember(worker, pod);
    this.enqueue(worker);
  }

  forget(pod: Json): void {
    this.workers.delete(pod.metadata.uid);
  }

  /** For the servants that are still waiting to start. */
  changeVerdict(verdict: Verdict): void {
    for (const worker of this.workers.values()) {
      if (!worker.verdict || !('waiting' in worker.verdict)) continue;
      worker.verdict = verdict;
      this.enqueue(worker);
    }
  }

  /** Stops acting, and waits for the writes under way. */
  async halt(): Promise<void> {
    this.ready = false;
    await Promise.all([...this.workers.values()].map(({ queue }) => queue));
  }

  private enqueue(worker: PodWorker): void {
    worker.queue = worker.queue
      .then(() => this.sync(worker))
      .catch((error) => {
        // The pod has changed or gone, and the watch is about to say so.
        if (!hasCode(error, 404, 409)) this.context.onError(error);
      });
  }

  private async sync(worker: PodWorker): Promise<void> {
    if (!this.ready || !this.workers.has(worker.pod.metadata.uid)) return;
    if (worker.pod.metadata.deletionTimestamp) return this.finalize(worker);
    if (isFinished(worker.pod)) return;
    if (!worker.started) await this.start(worker);
    if (!isReported(worker)) await this.report(worker, worker.verdict);
  }

  private async start(worker: PodWorker): Promise<void> {
    const used = [...this.workers.values()].filter((other) => other.started && holdsSlot(other)).length;
    worker.started = true;
    // A real kubelet makes room for a critical pod by evicting another; this one only lets it in.
    if (used >= this.maxPods && !(worker.pod.spec.priority >= CRITICAL_PRIORITY)) {
      const message = `Pod was rejected: Node didn't have enough resource: pods, requested: 1, used: ${used}, capacity: ${this.maxPods}`;
      worker.verdict = { rejected: { reason: 'OutOfpods', message } };
      return;
    }
    worker.verdict = this.context.verdictOn(worker.pod);
    const run = asServantRun(worker.pod);
    if (!run) return;
    const judged = this.context.runServant(run).then((verdict) => {
      worker.verdict = verdict;
      this.enqueue(worker);
    });
    // A pod whose verdict comes at once, such as a failed pull, must never show as Running.
    await Promise.race([judged, nextTurn()]);
  }

  private async finalize(worker: PodWorker): Promise<void> {
    if (!isFinished(worker.pod)) await this.report(worker, TERMINATED);
    const { uid, deletionGracePeriodSeconds } = worker.pod.metadata;
    if (deletionGracePeriodSeconds === 0) return;
    await this.context.api.delete(pathOf(worker.pod), { gracePeriodSeconds: 0, preconditions: { uid } });
  }

  private async report(worker: PodWorker, verdict?: Verdict): Promise<void> {
    const { pod } = worker;
    const patch = { metadata: { resourceVersion: pod.metadata.resourceVersion }, status: podStatus(pod, verdict) };
    remember(worker, await this.context.api.patch(`${pathOf(pod)}/status`, patch));
  }
}

const pathOf = ({ metadata }: Json) => `/api/v1/namespaces/${metadata.namespace}/pods/${metadata.name}`;

const holdsSlot = ({ pod, verdict }: PodWorker) => !isFinished(pod) && (!verdict || 'waiting' in verdict);

/** The watch and the replies to our own writes arrive in either order. */
function remember(worker: PodWorker, pod: Json): void {
  if (Number(pod.metadata.resourceVersion) > Number(worker.pod.metadata.resourceVersion)) worker.pod = pod;
}

function isReported({ pod, verdict }: PodWorker): boolean {
  if (!verdict) return isReady(pod);
  return 'waiting' in verdict && pod.status.containerStatuses?.[0].state.waiting !== undefined;
}
