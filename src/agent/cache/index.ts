import { accessSync, constants, statfsSync } from 'node:fs';
import type { IncomingMessage } from 'node:http';
import { hasFinished } from '../../cluster/pods/images.js';
import { SLICE_OF } from '../../cluster/topology.js';
import { messageOf } from '../../errors.js';
import type { Manifest, Pod } from '../../kube/types.js';
import type { Accounts } from '../clients/accounts.js';
import type { AgentContext } from '../context.js';
import type { AskHub } from '../hub/client.js';
import { folderOf, hasFolder } from '../pods/folder.js';
import { stampOf } from '../system.js';
import { filesIn, HubCache, keyOfKubelet, KUBELET, parseKey } from './files.js';
import { Heartbeat } from './heartbeat.js';
import { pruneEvents, Pruner, READ_BY_NAME } from './prune.js';
import { PROMPT_FOLDERS, Spares } from './spares.js';
import { CacheStatusReporter } from './status-reporter.js';
import { Verifier } from './verify.js';

// The pattern matches no name that could escape the cache's folder.
const NAMESPACED = /^\/api\/v1\/namespaces\/([\w-]+)\/(pods|configmaps|secrets)(?:\/(\w[\w.-]*))?$/;
// Limits for one pass: files copied to the spares, and objects verified.
const MOST_SAVED = 200;
const MOST_VERIFIED = 20;
const COMPARE_EVERY_MS = 3_600_000;
const COMPARE_AT_MOST_EVERY_MS = 300_000;
const SHARED_IN_A_COMPARISON = 60;
const TRIES_UNTIL_FAULT = 3;

interface KeeperLinks {
  sparesFolder: string;
  ask: AskHub;
  accounts: Accounts;
  /** Whether the slices of Services with this name are not watched. Their cached slices are stale and unused. */
  isUnwatched?: (service: string) => boolean;
}

/** Keeps the hub's cache intact offline, and in sync with the API server online. */
export class CacheKeeper {
  readonly heartbeat: Heartbeat;
  readonly status: CacheStatusReporter;
  private readonly spares: Spares;
  private readonly spareCache: HubCache;
  private readonly verifier: Verifier;
  private readonly pruner: Pruner;
  private readonly isUnwatched: KeeperLinks['isUnwatched'];
  /** The keys that may be wrong, with the version that was last fetched for each and how often. */
  private readonly suspects = new Map<string, { version?: string; tries: number }>();
  /** The keys left in the periodic comparison. One goes per pass, so that a reconnecting fleet is no flood. */
  private comparisonQueue: string[] = [];
  private readonly listed = new Set<string>();
  /** Whether a pod, or an object that pods refer to, has changed or gone since the last pruning. */
  private mayHaveUnused = true;
  private podFolders = '';
  private comparedAt = -Infinity;
  private hasBeenOffline = false;
  private comparisons = 0;

  constructor(
    private readonly context: Pick<AgentContext, 'config' | 'run' | 'log'>,
    private readonly cache: HubCache,
    { sparesFolder, ask, accounts, isUnwatched }: KeeperLinks,
    private readonly now = (): number => performance.now(),
  ) {
    this.isUnwatched = isUnwatched;
    this.heartbeat = new Heartbeat(cache, now);
    this.spares = new Spares(cache.root, sparesFolder);
    this.spareCache = new HubCache(`${sparesFolder}/files`, cache.nodeName);
    this.verifier = new Verifier(cache, this.spares, ask);
    this.pruner = new Pruner(cache, accounts, now);
    this.status = new CacheStatusReporter(cache, ask, context);
  }

  /** Falls back to the spare copy, since the hub writes in place and a pod's file may be missing for a moment. */
  podOrSpare(name: string): Pod | undefined {
    return this.cache.pod(name) ?? this.spareCache.pod(name);
  }

  putPod(pod: Pod): Promise<void> {
    const { namespace = '', name } = pod.metadata;
    return this.spares.put(keyOfKubelet('pods', `${namespace}/${name}`), JSON.stringify(pod));
  }

  noteRequest(
    { method, headers }: Pick<IncomingMessage, 'method' | 'headers'>,
    path: string,
    query: URLSearchParams,
  ): void {
    const [, namespace = '', resource = '', named] = NAMESPACED.exec(path) ?? [];
    if (!resource || !headers['user-agent']?.startsWith('kubelet/')) return;
    // A power cut in the next seconds must not bring the pod back.
    if (method === 'DELETE' && named) this.spares.forget(keyOfKubelet(resource, `${namespace}/${named}`));
    // The hub empties a namespace's folder when such a list finds nothing, as for an optional ConfigMap that is absent.
    const [, name] = /^metadata\.name=(\w[\w.-]*)$/.exec(query.get('fieldSelector') ?? '') ?? [];
    if (name && !query.has('watch')) this.listed.add(keyOfKubelet(resource, `${namespace}/${name}`));
  }

  /** Restores damaged or missing files, even while the hub is down. Returns the keys that are new or changed. */
  async repair(isFullPass: boolean): Promise<string[]> {
    this.heartbeat.look();
    const changed: string[][] = [];
    for (const folder of isFullPass ? [''] : PROMPT_FOLDERS) changed.push(await this.repairFolder(folder));
    if (isFullPass) pruneEvents(this.cache);
    await this.spares.save(MOST_SAVED);
    return changed.flat();
  }

  private async repairFolder(folder: string): Promise<string[]> {
    const { changed, damaged, missing, gone } = await this.spares.scan(folder);
    for (const key of damaged) await this.restore(key, 'was damaged');
    for (const key of missing) {
      const isKubelets = key.startsWith(`${KUBELET}/`);
      // Online, the hub deletes the files of objects that are gone.
      if ((this.heartbeat.isOnline && !isKubelets) || (await this.isDepartedPod(key))) this.spares.drop(key);
      else if (this.heartbeat.isOnline) this.suspect(key);
      else await this.restore(key, 'was missing');
    }
    this.mayHaveUnused ||= [...changed, ...gone].some((key) =>
      ['pods', ...READ_BY_NAME].includes(parseKey(key)?.resource ?? ''),
    );
    return changed;
  }

  /**
   * Checks the cache against the API server. A hub that cannot write shows no heartbeat, so a full pass runs even
   * without one.
   */
  async reconcile(isFullPass: boolean, mayPrune = true): Promise<void> {
    const { isOnline } = this.heartbeat;
    this.hasBeenOffline ||= !isOnline;
    if (!isOnline && !isFullPass) return;
    if (isOnline && mayPrune && (this.mayHaveUnused || this.pruner.isWaiting)) this.prune();
    if (isFullPass) await this.status.tellFault(this.fault());
    if (isOnline && isFullPass) {
      await this.status.keepCondition();
      if (!this.fault()) await this.status.clearOldErrors();
    }

    for (const key of this.listed) if (this.cache.text(key) === undefined) this.suspect(key);
    this.listed.clear();
    this.suspectEndedPods();
    await this.compareIfDue();
    const due = [...this.suspects].filter(([, { tries }]) => isFullPass || tries < TRIES_UNTIL_FAULT);
    for (const key of [...due.slice(0, MOST_VERIFIED).map(([one]) => one), ...this.comparisonQueue.splice(0, 1)])
      if (!(await this.verify(key))) return;
  }

  /**
   * The hub skips a change that comes while it writes the same file, a deletion too. The pod's Secrets would then stay.
   */
  private suspectEndedPods(): void {
    const { kubeletRoot } = this.context.config;
    const before = this.podFolders;
    this.podFolders = stampOf(`${kubeletRoot}/pods`);
    if (this.podFolders === before) return;
    for (const pod of this.cache.pods()) {
      const { namespace = '', name } = pod.metadata;
      if (!hasFinished(pod) && !hasFolder(kubeletRoot, folderOf(pod.metadata)))
        this.suspect(keyOfKubelet('pods', `${namespace}/${name}`));
    }
  }

  private async compareIfDue(): Promise<void> {
    if (this.now() - this.comparedAt < (this.hasBeenOffline ? COMPARE_AT_MOST_EVERY_MS : COMPARE_EVERY_MS)) return;
    const pods = await this.verifier.differingPods();
    if (!pods) return;
    [this.comparedAt, this.hasBeenOffline] = [this.now(), false];
    for (const key of pods) this.suspect(key);
    const keys = [...filesIn(this.cache.root, '').keys()];
    const own = keys.filter((key) => key.startsWith(`${KUBELET}/`) && !/^\w+\/(pods|events)\./.test(key));
    // The Services and slices that the hub shares among its clients may be many, so they take turns.
    const shared = keys.filter((key) => key.startsWith('multiplexer-'));
    const from = (this.comparisons++ % Math.ceil(shared.length / SHARED_IN_A_COMPARISON)) * SHARED_IN_A_COMPARISON;
    const isUsed = (key: string): boolean =>
      !this.isUnwatched?.((this.cache.object(key) as Manifest | undefined)?.metadata.labels?.[SLICE_OF] ?? '');
    this.comparisonQueue = [...own, ...shared.slice(from, from + SHARED_IN_A_COMPARISON).filter(isUsed)];
  }

  /** Returns false if the API server is unreachable. */
  private async verify(key: string): Promise<boolean> {
    const verdict = await this.verifier.verify(key).catch(() => 'offline' as const);
    const before = this.suspects.get(key);
    if (verdict === 'settled') this.suspects.delete(key);
    else if (verdict === 'offline') this.suspect(key);
    else
      this.suspects.set(key, {
        version: verdict.fetched,
        tries: before?.version === verdict.fetched ? before.tries + 1 : 0,
      });
    return verdict !== 'offline';
  }

  private prune(): void {
    this.mayHaveUnused = false;
    const { unused, lacking } = this.pruner.due();
    for (const key of lacking) this.suspect(key);
    for (const key of unused) {
      this.spares.drop(key);
      this.suspects.delete(key);
    }
  }

  private fault(): string {
    try {
      accessSync(this.cache.root, constants.W_OK);
      if (statfsSync(this.cache.root).bfree === 0) return 'the disk is full';
    } catch (error) {
      return messageOf(error);
    }
    const [stale] = [...this.suspects].find(([, { tries }]) => tries >= TRIES_UNTIL_FAULT) ?? [];
    return stale ? `the hub does not store ${stale}` : '';
  }

  private async restore(key: string, why: string): Promise<void> {
    this.suspect(key);
    try {
      const outcome = (await this.spares.restore(key)) ? 'is back from its spare' : 'is removed';
      this.context.log(`${key} in the hub's cache ${why}, and ${outcome}`);
    } catch (error) {
      // On a full disk, go on with the other files. This one is retried later.
      if ((error as NodeJS.ErrnoException).code !== 'ENOSPC') throw error;
    }
    this.heartbeat.ignoreChange();
  }

  private suspect(key: string): void {
    if (!this.suspects.has(key)) this.suspects.set(key, { tries: 0 });
  }

  /** Whether the key's pod has gone or was meant to end. Restoring such a pod would run it a second time. */
  private async isDepartedPod(key: string): Promise<boolean> {
    const spare = key.startsWith(`${KUBELET}/`) && parseKey(key)?.resource === 'pods' && (await this.spares.spare(key));
    if (!spare) return false;
    const { metadata, spec } = JSON.parse(spare) as Pod;
    const isLasting = spec?.restartPolicy === 'Always' && !metadata.deletionTimestamp;
    return !isLasting || !hasFolder(this.context.config.kubeletRoot, folderOf(metadata));
  }
}
