import type { ServerResponse } from 'node:http';
import * as v from 'valibot';
import { hasFinished } from '../../cluster/pods/images.js';
import { PRE_PULL_PREFIX, replacedBy } from '../../cluster/pods/pre-pull.js';
import type { Pod } from '../../kube/types.js';
import { isoSeconds } from '../../text.js';
import { StateFile } from '../state-file.js';
import type { Log } from '../system.js';
import { HeldWatch } from './held-watch.js';

// The counts are of probes of the API server, one for each call of `look`.
const FAILURES_UNTIL_OFFLINE = 2;
const SUCCESSES_UNTIL_ONLINE = 3;
// A pod that has had no successor for this long online was deleted for good.
const SUCCESSES_UNTIL_FORGOTTEN = 24;
// On a link that is too slow for the probe, the hub's heartbeat decides. Its last one before a cut counts for 30 s.
const TRUSTS_HEARTBEAT_AFTER_MS = 60_000;
// Limits the wait for a restored pod to stop, since the kubelet gets no other pod's updates meanwhile.
const LONGEST_STOP_MS = 120_000;

const swapSchema = v.object({
  /** The pod as it ran, in JSON. */
  text: v.string(),
  /** The NAMESPACE/NAME of the pre-pull pod that announced the swap. */
  prePull: v.string(),
  mayRestart: v.boolean(),
  /** From `restoring` on, the kubelet's pods are not those of the API server. */
  state: v.picklist(['kept', 'restoring', 'restored', 'stopping']),
});

interface Swap extends v.InferOutput<typeof swapSchema> {
  pod: Pod;
  /** When the pod was first seen deleted, or else when the swap entered its state. */
  since?: number;
  hasEnded?: boolean;
  /** The uid of the pod that serves in its place, where the API server cannot have heard of that. */
  standIn?: string;
}

export interface SwapLinks {
  /** Returns a cached pod by NAMESPACE/NAME. */
  pod: (key: string) => Pod | undefined;
  pods: () => Pod[];
  /** Writes the pod into the hub's cache. */
  putPod: (pod: Pod) => Promise<void>;
  reachesApiServer: () => Promise<boolean>;
  hasHeartbeat: () => boolean;
  restartKubelet: () => Promise<boolean>;
  onChange: () => void;
  log: Log;
}

const keyOf = ({ metadata }: Pod): string => `${metadata.namespace ?? ''}/${metadata.name}`;
const isAlive = (pod: Pod): boolean => !pod.metadata.deletionTimestamp && !hasFinished(pod);
const graceOf = ({ spec }: Pod): number => spec?.terminationGracePeriodSeconds ?? 30;
const controllerOf = ({ metadata }: Pod): { kind: string; uid: string } | undefined =>
  metadata.ownerReferences?.find(({ controller }) => controller);

/**
 * A controller makes a pod's successor only once the pod has ended, so a cut in between would leave the site with
 * neither. For each pod that `rollout` replaces, this keeps a copy, and runs that until the uplink is back.
 */
export class Swaps {
  /** The swaps, by the uid of the pod that is being replaced. */
  private readonly swaps = new Map<string, Swap>();
  private readonly stateFile: StateFile<Record<string, v.InferOutput<typeof swapSchema>>>;
  private readonly watch = new HeldWatch();
  private successes = 0;
  private failures = 0;

  constructor(
    { stateFolder, isBoot }: { stateFolder: string; isBoot: boolean },
    private readonly links: SwapLinks,
    private readonly now = (): number => performance.now(),
  ) {
    this.stateFile = new StateFile(`${stateFolder}/swaps.json`, v.record(v.string(), swapSchema));
    for (const [uid, stored] of Object.entries(this.stateFile.read() ?? {})) {
      // The event that was to stop the pod has gone with the last agent's watch.
      const state = stored.state === 'stopping' ? 'restoring' : stored.state;
      const standIn = state === 'kept' ? undefined : uid;
      this.swaps.set(uid, { ...stored, state, standIn, pod: JSON.parse(stored.text) as Pod, hasEnded: isBoot });
    }
  }

  /** Whether a swap has begun. Its deleted pod may yet be needed, with its ConfigMaps, Secrets and volumes. */
  get areUnderWay(): boolean {
    return [...this.swaps.values()].some(({ since }) => since !== undefined);
  }

  /**
   * Maps the uid of each pod that is being replaced to its stand-in's uid or an empty string, for the site's agents.
   */
  report(): Record<string, string> {
    return Object.fromEntries([...this.swaps].map(([uid, { standIn = '' }]) => [uid, standIn]));
  }

  /** To be called before the kubelet's report is passed on, since `rollout` evicts as soon as it has that. */
  notePodPatch(key: string, body: string): void {
    for (const swap of this.swaps.values())
      if (keyOf(swap.pod) === key && hasFinished(JSON.parse(body) as Pod)) swap.hasEnded = true;

    const prePull = key.includes(`/${PRE_PULL_PREFIX}`) ? this.links.pod(key) : undefined;
    const { name, uid, mayRestart = false } = (prePull && replacedBy(prePull)) ?? {};
    const pod = uid && this.links.pod(`${prePull?.metadata.namespace ?? ''}/${name ?? ''}`);
    if (!pod || pod.metadata.uid !== uid || !isAlive(pod) || (this.swaps.get(uid)?.state ?? 'kept') !== 'kept') return;
    this.swaps.set(uid, { pod, text: JSON.stringify(pod), prePull: key, mayRestart, state: 'kept' });
    this.publish();
  }

  /** The successor must not reach the kubelet while the restored pod runs, since they share volumes and ports. */
  answersWatch(response: ServerResponse): boolean {
    const isHeld = this.isHolding();
    if (isHeld) this.watch.answer(response);
    return isHeld;
  }

  async look(): Promise<void> {
    if (this.swaps.size === 0) return;
    for (const [uid, swap] of this.swaps) {
      const cached = this.links.pod(keyOf(swap.pod));
      const isUntouched = swap.state === 'kept' && cached?.metadata.uid === uid && isAlive(cached);
      if (isUntouched) swap.hasEnded = false;
      else swap.since ??= this.now();
      if (swap.state === 'kept' && !this.links.pod(swap.prePull)) this.swaps.delete(uid);
    }
    const isReached = this.areUnderWay ? await this.links.reachesApiServer() : undefined;
    this.successes = isReached ? this.successes + 1 : 0;
    this.failures = isReached === false ? this.failures + 1 : 0;

    const wasHolding = this.isHolding();
    for (const [uid, swap] of this.swaps)
      if (swap.since !== undefined) await this.advance(uid, swap, this.now() - swap.since);
    if (wasHolding && !this.isHolding()) this.watch.expire();
    this.publish();
  }

  private async advance(uid: string, swap: Swap, forMs: number): Promise<void> {
    const { links } = this;
    const { pod } = swap;
    const enter = (state: Swap['state'], standIn?: string, hasEnded = false): void => {
      Object.assign(swap, { state, standIn, hasEnded, since: this.now() });
      this.publish();
    };
    const hasEnded = swap.hasEnded === true || forMs > graceOf(pod) * 1000;

    if (swap.state === 'kept') {
      if (this.successes >= SUCCESSES_UNTIL_ONLINE) swap.standIn = undefined;
      if (this.successes >= SUCCESSES_UNTIL_FORGOTTEN && hasEnded) this.swaps.delete(uid);
      if (this.failures < FAILURES_UNTIL_OFFLINE) return;
      swap.standIn = this.successorOf(pod)?.metadata.uid;
      const isGone = links.pod(keyOf(pod))?.metadata.uid !== uid;
      if (swap.standIn === undefined && swap.mayRestart && (hasEnded || isGone)) enter('restoring', uid);
    }
    if (swap.state === 'restoring') {
      // A kubelet never starts a pod again that it has ended, unless it has itself been restarted.
      await links.putPod(pod);
      if (!(await links.restartKubelet())) return;
      links.log(`the uplink dropped while ${keyOf(pod)} was being replaced, so it runs again until that is back`);
      enter('restored', uid);
    } else if (swap.state === 'restored') {
      const hasHeartbeat = forMs > TRUSTS_HEARTBEAT_AFTER_MS && links.hasHeartbeat();
      if (this.successes < SUCCESSES_UNTIL_ONLINE && !hasHeartbeat) return;
      const deletion = { deletionTimestamp: isoSeconds(Date.now()), deletionGracePeriodSeconds: graceOf(pod) };
      const deleted = { ...pod, metadata: { ...pod.metadata, ...deletion } };
      enter('stopping');
      this.watch.modify(deleted);
      if (links.pod(keyOf(pod))?.metadata.uid === uid) await links.putPod(deleted);
      links.log(`the uplink is back, so ${keyOf(pod)} makes way for its successor`);
    } else if (swap.state === 'stopping' && (hasEnded || forMs > LONGEST_STOP_MS)) enter('kept', undefined, hasEnded);
  }

  private successorOf(pod: Pod): Pod | undefined {
    const owner = controllerOf(pod);
    return this.links
      .pods()
      .filter((other) => other.metadata.uid !== pod.metadata.uid && isAlive(other))
      .find(
        (other) =>
          controllerOf(other)?.uid === owner?.uid && (owner?.kind === 'DaemonSet' || keyOf(other) === keyOf(pod)),
      );
  }

  private isHolding(): boolean {
    return [...this.swaps.values()].some(({ state }) => state !== 'kept');
  }

  private publish(): void {
    this.stateFile.write(Object.fromEntries([...this.swaps].map(([uid, swap]) => [uid, v.parse(swapSchema, swap)])));
    this.links.onChange();
  }
}
