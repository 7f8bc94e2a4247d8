import { randomUUID } from 'node:crypto';
import * as v from 'valibot';
import { pause } from '../async.js';
import { messageOf, Refusal, YurtctlError } from '../errors.js';
import type { Emit } from '../events.js';
import { hasStatus, unlessStatus } from '../kube/api-error.js';
import type { KubeClient, KubeReader } from '../kube/client.js';
import { collectionPath, describeRef, objectPath } from '../kube/paths.js';
import type { ConfigMap, ObjectRef } from '../kube/types.js';
import { NAMESPACE } from '../releases/keys.js';
import { parseJson } from '../stored.js';

export const LOCK = { apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE, name: 'yurtctl-lock' };

// The Go yurtctl honours these two annotations, so the tools exclude each other.
const LOCKED = 'openyurt.io/yurtctllock.locked';
const ACQUIRED = 'openyurt.io/yurtctllock.acquire.time';
const GO_LOCK_LASTS_MS = 300_000;

const HOLDER = 'yurtctl.openyurt.io/holder';
// Set by a waiting run, to ask a holder with `givesWay` to release the lock.
const WANTED = 'yurtctl.openyurt.io/wanted';
const RENEW_EVERY_MS = 5000;
const ABANDONED_AFTER_LOOKS = 15;
const LOOK_EVERY_MS = 1000;
const TRUSTED_FOR_MS = 10_000;

const holderSchema = v.object({
  id: v.string(),
  name: v.string(),
  /** Equal to ACQUIRED, unless the Go tool has taken the lock since. */
  renewed: v.string(),
  /** Whether the ConfigMap itself is ours, to be deleted on release. */
  created: v.boolean(),
  /** The holder releases the lock when asked, once the nodes in progress are done. */
  givesWay: v.optional(v.literal(true)),
});
type Holder = v.InferOutput<typeof holderSchema>;

/** A lock in a ConfigMap, renewed in the background, that keeps two runs from changing the same things. */
export class Lock {
  private readonly id = randomUUID();
  private readonly path: string;
  private readonly loss = new AbortController();
  private readonly released = new AbortController();
  private renewing: Promise<void> | undefined;
  private renewedAt = 0;
  private written: ConfigMap | undefined;
  private created = false;

  /** Fires when another run has taken the lock. */
  readonly lost = this.loss.signal;

  constructor(
    private readonly client: KubeClient,
    private readonly name: string,
    private readonly givesWay = false,
    private readonly ref: ObjectRef = LOCK,
  ) {
    this.path = objectPath(ref);
  }

  /** Whether another run has asked for the lock, as of the last renewal. */
  readonly isWanted = (): boolean => this.givesWay && this.written?.metadata.annotations?.[WANTED] === this.id;

  async acquire(emit: Emit, signal: AbortSignal): Promise<void> {
    for (;;) {
      const found = await this.client.find<ConfigMap>(this.path);
      if (found && holderOf(found)?.id === this.id) break;
      const free = found && (await this.waitUntilFree(found, emit, signal));
      this.created = !free || holderOf(free)?.created === true;
      this.written = await unlessStatus(free ? this.write(free) : this.createLocked(), 404, 409);
      if (this.written) break;
    }
    this.renewedAt = Date.now();
    this.renewing = this.keepRenewing(emit);
  }

  /** Waits out any time in which another run could believe the lock abandoned. */
  async whenSafe(signal: AbortSignal): Promise<void> {
    while (!this.isTrusted() && !signal.aborted) await pause(250, signal);
  }

  /** Call before every write. An interrupted run may still clean up, but only while it surely holds the lock. */
  async requireHeld(signal: AbortSignal): Promise<void> {
    await this.whenSafe(signal);
    this.lost.throwIfAborted();
    if (!this.isTrusted()) signal.throwIfAborted();
  }

  async release(): Promise<void> {
    this.released.abort();
    await this.renewing;
    if (this.lost.aborted) return;
    if (this.written && this.isTrusted() && (await this.giveUp(this.written))) return;
    const found = await this.client.find<ConfigMap>(this.path);
    if (found && holderOf(found)?.id === this.id) await this.giveUp(found);
  }

  /** Releases the lock. Returns false if its ConfigMap has changed since this version. */
  private async giveUp({ metadata: { uid, resourceVersion } }: ConfigMap): Promise<boolean> {
    if (this.created) return this.client.delete(this.path, { uid, resourceVersion });
    const metadata = { resourceVersion, annotations: { [LOCKED]: 'false', [HOLDER]: null, [WANTED]: null } };
    return (await unlessStatus(this.client.patch(this.path, { metadata }), 404, 409)) !== undefined;
  }

  private isTrusted(): boolean {
    return Date.now() - this.renewedAt <= TRUSTED_FOR_MS;
  }

  /** Returns the ConfigMap as last read, once the lock is free or abandoned. Throws if a live holder keeps it. */
  private async waitUntilFree(found: ConfigMap, emit: Emit, signal: AbortSignal): Promise<ConfigMap | undefined> {
    const { annotations = {} } = found.metadata;
    if (annotations[LOCKED] !== 'true') return found;
    const holder = holderOf(found);
    if (!holder) {
      const leftMs = Number(annotations[ACQUIRED]) * 1000 + GO_LOCK_LASTS_MS - this.client.serverNow();
      if (leftMs > 0)
        throw this.heldBy('the Go yurtctl', `Wait for it to end. Its lock expires in ${Math.ceil(leftMs / 1000)} s.`);
      return found;
    }
    let now: ConfigMap | undefined;
    const asks = holder.givesWay && !this.givesWay;
    const asking = { metadata: { annotations: { [WANTED]: holder.id } } };
    if (asks) await unlessStatus(this.client.patch(this.path, asking), 404);
    // Clocks differ between machines, so only polling shows whether the holder is alive. Polls are counted, not
    // seconds, because while the server is down the holder cannot renew either.
    const message = asks
      ? `Waiting for ${holder.name} to finish the nodes that it has in hand`
      : `Checking whether ${holder.name} still holds the lock`;
    emit({ type: 'step', message });
    for (let look = 0, renewed = holder.renewed; look < ABANDONED_AFTER_LOOKS; look++) {
      await pause(LOOK_EVERY_MS, signal);
      signal.throwIfAborted();
      now = await this.client.find<ConfigMap>(this.path);
      if (now?.metadata.annotations?.[LOCKED] !== 'true') return now;
      const present = holderOf(now);
      if (present?.id === holder.id && present.renewed === renewed) continue;
      if (!asks || present?.id !== holder.id)
        throw this.heldBy(present?.name ?? holder.name, 'Wait for that run to end, then run this one again.');
      [look, renewed] = [0, present.renewed];
    }
    emit({ type: 'warning', message: `Taking over the lock that ${holder.name} left` });
    return now;
  }

  private async keepRenewing(emit: Emit): Promise<void> {
    let warnedFor: number | undefined;
    for (;;) {
      await pause(RENEW_EVERY_MS, this.released.signal);
      if (this.released.signal.aborted || this.lost.aborted) return;
      try {
        await this.renew();
      } catch (error) {
        const message = `The lock could not be renewed: ${messageOf(error)}`;
        if (hasStatus(error, 404)) this.lose(`${describeRef(this.ref)} was deleted, or taken over and released`);
        else if (Date.now() - this.renewedAt > GO_LOCK_LASTS_MS) this.lose(message);
        else if (warnedFor !== this.renewedAt) emit({ type: 'warning', message });
        warnedFor = this.renewedAt;
      }
    }
  }

  private async renew(): Promise<void> {
    const startedAt = Date.now();
    // The write succeeds only if nobody has touched the lock since our last write.
    this.written &&= await unlessStatus(this.write(this.written), 409);
    if (this.written) this.renewedAt = startedAt;
    else await this.renewAfterReading();
  }

  private async renewAfterReading(): Promise<void> {
    const found = await this.client.get<ConfigMap>(this.path);
    const startedAt = Date.now();
    const written = holderOf(found)?.id === this.id ? await unlessStatus(this.write(found), 409) : found;
    // A conflict is our own write, if its reply was lost and it was sent again.
    const holder = holderOf(written ?? (await this.client.get<ConfigMap>(this.path)));
    if (holder?.id === this.id) [this.renewedAt, this.written] = [startedAt, written];
    else this.lose(`${holder?.name ?? 'Another run'} took the lock`);
  }

  private heldBy(holder: string, hint: string): Refusal {
    return new Refusal('Locked', `${describeRef(this.ref)} is held by ${holder}`, hint);
  }

  private lose(message: string): void {
    this.loss.abort(new YurtctlError('LockLost', message, 'When no other run is at work, run the same command again.'));
  }

  private annotations(): Record<string, string> {
    const renewed = String(Math.floor(this.client.serverNow() / 1000));
    const holder: Holder = {
      id: this.id,
      name: this.name,
      renewed,
      created: this.created,
      givesWay: this.givesWay || undefined,
    };
    return { [LOCKED]: 'true', [ACQUIRED]: renewed, [HOLDER]: JSON.stringify(holder) };
  }

  private createLocked(): Promise<ConfigMap> {
    return this.client.create(collectionPath(this.ref), {
      metadata: { name: this.ref.name, annotations: this.annotations() },
    });
  }

  private write({ metadata: { resourceVersion } }: ConfigMap): Promise<ConfigMap> {
    return this.client.patch(this.path, { metadata: { resourceVersion, annotations: this.annotations() } });
  }
}

export interface LockState {
  holder: string;
  /** False if the holder has stopped renewing the lock. */
  isLive: boolean;
}

/** Returns who holds the lock, if anyone. One read cannot be as sure as acquire() that a holder is dead. */
export async function readLock(reader: KubeReader, ref: ObjectRef = LOCK): Promise<LockState | undefined> {
  const found = await reader.find<ConfigMap>(objectPath(ref));
  if (found?.metadata.annotations?.[LOCKED] !== 'true') return undefined;
  const holder = holderOf(found);
  const ageMs = reader.serverNow() - Number(found.metadata.annotations[ACQUIRED]) * 1000;
  const lastsMs = holder ? ABANDONED_AFTER_LOOKS * LOOK_EVERY_MS : GO_LOCK_LASTS_MS;
  return { holder: holder?.name ?? 'the Go yurtctl', isLive: ageMs < lastsMs };
}

/** True while a run is at work, and after one was killed. */
export async function isLockedByYurtctl(reader: KubeReader, ref: ObjectRef = LOCK): Promise<boolean> {
  const found = await reader.find<ConfigMap>(objectPath(ref));
  return found !== undefined && holderOf(found) !== undefined;
}

function holderOf({ metadata: { annotations = {} } }: ConfigMap): Holder | undefined {
  const holder = parseJson(annotations[HOLDER]);
  return v.is(holderSchema, holder) && holder.renewed === annotations[ACQUIRED] ? holder : undefined;
}
