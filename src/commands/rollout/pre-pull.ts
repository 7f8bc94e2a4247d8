import { podName, podsPathIn } from '../../cluster/pods/pods.js';
import { formatDuration } from '../../duration.js';
import type { Session } from '../../engine/change-cluster.js';
import { NOT_READY } from '../../engine/nodes/skip-reasons.js';
import { messageOf } from '../../errors.js';
import { hasStatus, unlessStatus } from '../../kube/api-error.js';
import { podPath } from '../../kube/paths.js';
import type { Problem } from '../../results.js';
import { explainWait, stuckDetector } from '../../waiting.js';
import { Informers } from './informers.js';
import type { Observed } from './observe.js';
import type { RolloutStep, Swap } from './plan.js';
import { type PrePullPod, prePullPod } from './pre-pull-pod.js';

// If a StatefulSet's pod could move to more nodes of its pool than this, the pool is no site, and they don't pre-pull.
const MOST_HOMES = 8;

export type Replacement = Extract<Swap, { kind: 'replace' }>;

/** The session of a rollout, with what it observed and its informers. */
export interface SwapSession extends Session {
  observed: Observed;
  informers: Informers;
}

/** Fetches a new pod's images, ConfigMaps and Secrets to each node of the site that the pod could run on. */
export class PrePull {
  private readonly pods: Pick<PrePullPod, 'namespace' | 'name' | 'node'>[];

  constructor(
    private readonly session: SwapSession,
    left: readonly PrePullPod[] = [],
  ) {
    this.pods = [...left];
  }

  /** With `announces`, the site agent learns that the pod is about to be replaced. */
  async run(
    { node, site }: RolloutStep,
    { old, homes, wasReady }: Replacement,
    announces: boolean,
  ): Promise<Problem | undefined> {
    const { informers, observed } = this.session;
    const others = homes.filter(
      ({ name }) => name !== node.name && informers.isOnline(name) && observed.facts.places.get(name)?.pool === site,
    );
    const mayRestart = homes.every(({ name }) => name === node.name);
    const replaces = { format: 1, name: old.name, uid: old.uid, mayRestart, wasReady } as const;
    await this.create(node.name, { old, replaces: announces ? replaces : undefined });
    for (const { name } of others.length > MOST_HOMES ? [] : others) await this.create(name, { old });
    return this.wait(node.name);
  }

  /** Deletes the pre-pull pods with no grace period, since the node may be offline and they have nothing to finish. */
  async remove(): Promise<void> {
    const { client, report } = this.session;
    for (const pod of this.pods.splice(0))
      await client.delete(podPath(pod), {}, { gracePeriodSeconds: 0 }).catch((error: unknown) => {
        report.warn(`Pod ${podName(pod)} was not deleted, and the next run will delete it: ${messageOf(error)}`);
      });
  }

  private async create(node: string, swap: Parameters<typeof prePullPod>[2], hasFullResources = false): Promise<void> {
    const { client, observed } = this.session;
    const { namespace } = observed.workload.ref;
    const pod = prePullPod(observed.workload, node, swap, hasFullResources);
    try {
      // The name is random, so a conflict is with an earlier attempt of this request.
      await unlessStatus(client.create(podsPathIn(namespace), pod), 409);
      this.pods.push({ namespace, name: pod.metadata.name, node });
    } catch (error) {
      if (hasFullResources || !hasStatus(error, 403, 422)) throw error;
      await this.create(node, swap, true);
    }
  }

  private async wait(node: string): Promise<Problem | undefined> {
    const { informers, observed, emit, signal } = this.session;
    const { pullTimeoutMs } = observed.options;
    const [tell, isStuck] = [explainWait(emit, node), stuckDetector()];
    const seen = new Set<string>();
    const look = (): Problem | 'pulled' | undefined => {
      if (this.pods.some((pod) => !informers.isOnline(pod.node))) return NOT_READY;
      const [pending] = this.pods.filter(({ name }) => !informers.prePullPods.get(name)?.isDone);
      if (!pending) return 'pulled';
      const pod = informers.prePullPods.get(pending.name);
      if (pod) seen.add(pod.name);
      else if (seen.has(pending.name)) return notPulled('PrePullDeleted', 'someone deleted its pre-pull pod');
      const { trouble } = pod ?? {};
      tell(
        trouble
          ? `${trouble.reason}: ${trouble.message}`
          : `pod ${pending.name} is fetching the images, ConfigMaps and Secrets`,
      );
      return (isStuck(trouble !== undefined) || trouble?.isFinal) && trouble
        ? notPulled(trouble.reason, trouble.message)
        : undefined;
    };
    const outcome = await informers.until(node, look, Date.now() + pullTimeoutMs, signal);
    signal.throwIfAborted();
    if (outcome === 'pulled') return undefined;
    return (
      outcome ??
      notPulled(
        'PrePullTimeout',
        `its images, ConfigMaps and Secrets had not all come after ${formatDuration(pullTimeoutMs)}`,
      )
    );
  }
}

function notPulled(reason: string, message: string): Problem {
  const hint =
    'No pod was stopped there. Fix what it names, in the spec or on that node. Then run the same command again.';
  return { reason, message, hint };
}
