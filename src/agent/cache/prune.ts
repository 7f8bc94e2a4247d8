import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { needsItsFiles } from '../../cluster/pods/pre-pull.js';
import type { Pod } from '../../kube/types.js';
import type { Accounts } from '../clients/accounts.js';
import { accountOf } from '../clients/tokens.js';
import { namesIn } from '../processes.js';
import { filesIn, type HubCache, keyOfKubelet, KUBELET, parseKey } from './files.js';

const MOST_EVENTS = 100;
// A pod and its ConfigMap do not come at the same instant, and the hub replaces the pods' folder as a whole.
const GRACE_MS = 20_000;

/** The kinds that the kubelet reads by name. The hub keeps such objects for ever. */
export const READ_BY_NAME = ['configmaps', 'secrets', 'persistentvolumeclaims', 'persistentvolumes'];

// Each kind of volume has its own fields, so references are found by how those are named.
const REFERENCES: readonly (readonly [resource: string, field: RegExp])[] = [
  ['secrets', /secret\w*\.name$|\.secretName$/i],
  ['configmaps', /configMap\w*\.name$/i],
  ['persistentvolumeclaims', /\.claimName$/],
  ['persistentvolumes', /^\.volumeName$/],
];

/** Returns the objects that a spec refers to, each as `RESOURCE NAME`. */
function referencesIn(value: unknown, field = ''): string[] {
  if (typeof value === 'string')
    return REFERENCES.flatMap(([resource, pattern]) => (pattern.test(field) ? `${resource} ${value}` : []));
  if (Array.isArray(value)) return value.flatMap((item) => referencesIn(item, field));
  return Object.entries(value ?? {}).flatMap(([name, inner]) => referencesIn(inner, `${field}.${name}`));
}

/** The ConfigMaps, Secrets, PersistentVolumeClaims and PersistentVolumes that this node's pods refer to. */
export class PodReferences {
  /** Entries are `NAMESPACE RESOURCE NAME`. A PersistentVolume has no namespace, and may name a Secret in any. */
  private readonly needed = new Set<string>();
  readonly pods: Pod[];
  /** False if the cache has no pod at all. It may then be incomplete, so no object counts as unused. */
  readonly isKnown: boolean;

  constructor(cache: HubCache) {
    const all = cache.pods();
    [this.pods, this.isKnown] = [all.filter(needsItsFiles), all.length > 0];
    for (const { metadata, spec } of this.pods) {
      this.note(spec, metadata.namespace);
      for (const { name, ephemeral } of spec?.volumes ?? [])
        if (ephemeral) this.note({ volume: { claimName: `${metadata.name}-${name}` } }, metadata.namespace);
    }
    for (const resource of ['persistentvolumeclaims', 'persistentvolumes'])
      for (const key of cache.keysOf(resource).filter((one) => !this.isUnused(one)))
        this.note((cache.object(key) as { spec?: object } | undefined)?.spec, parseKey(key)?.namespace);
  }

  isUnused(key: string): boolean {
    const { client, namespace = '', resource = '', name = '' } = parseKey(key) ?? {};
    const isNeeded = [namespace, ''].some((one) => this.needed.has(`${one} ${resource} ${name}`));
    return this.isKnown && client === KUBELET && READ_BY_NAME.includes(resource) && !isNeeded;
  }

  /** The keys of the Secrets and ConfigMaps that a pod names itself. */
  named(): string[] {
    return [...this.needed].flatMap((one) => {
      const [, namespace, resource = '', name = ''] = /^(\S+) (secrets|configmaps) (\w[\w.-]*)$/.exec(one) ?? [];
      return namespace ? keyOfKubelet(resource, `${namespace}/${name}`) : [];
    });
  }

  private note(spec: object | undefined, namespace = ''): void {
    for (const reference of referencesIn(spec))
      this.needed.add(`${reference.startsWith('persistentvolumes ') ? '' : namespace} ${reference}`);
  }
}

/** Compares the cache with the node's pods, to find the objects that are unused or missing. */
export class Pruner {
  /** When each key or account was first found unused or missing. Infinity once a missing key is reported. */
  private flaggedSince = new Map<string, number>();

  constructor(
    private readonly cache: HubCache,
    private readonly accounts: Pick<Accounts, 'all' | 'forget'>,
    private readonly now: () => number,
  ) {}

  /** Whether an entry is still in its grace period, and so needs another pass. */
  get isWaiting(): boolean {
    return [...this.flaggedSince.values()].some(Number.isFinite);
  }

  /**
   * `unused` has the kubelet's unreferenced objects, and the Secrets and ConfigMaps that a departed pod read itself.
   * `lacking` has those that a pod names but the cache lacks: a kubelet that still watches one does not fetch it again
   * for a new pod.
   */
  due(): { unused: string[]; lacking: string[] } {
    const { cache, accounts } = this;
    const needs = new PodReferences(cache);
    const keys = new Set(READ_BY_NAME.flatMap((resource) => cache.keysOf(resource)));
    const present = new Set(needs.pods.map(accountOf));
    const before = this.flaggedSince;
    this.flaggedSince = new Map();
    const isDue = (one: string, isOnce = false): boolean => {
      const since = before.get(one) ?? this.now();
      const isOver = this.now() - since >= GRACE_MS;
      this.flaggedSince.set(one, isOver && isOnce ? Infinity : since);
      return isOver;
    };
    const ofDeparted = accounts
      .all()
      .filter((account) => needs.isKnown && !present.has(account) && isDue(account))
      .flatMap((account) => accounts.forget(account))
      .flatMap((name) => ['secrets', 'configmaps'].flatMap((resource) => cache.keysOf(resource, name)));
    return {
      unused: [...[...keys].filter((key) => needs.isUnused(key) && isDue(key)), ...ofDeparted],
      lacking: needs.named().filter((key) => !keys.has(key) && isDue(`lacking ${key}`, true)),
    };
  }
}

/** Keeps only the newest Events. The hub caches every one, and garbage-collects only those of events.k8s.io. */
export function pruneEvents({ root }: HubCache): void {
  const paths = namesIn(root)
    .flatMap((client) => namesIn(join(root, client)).map((kind) => join(client, kind)))
    .filter((folder) => folder.includes('/events.'))
    .flatMap((folder) => [...filesIn(root, folder).keys()].map((key) => join(root, key)));
  const dated = paths.map((path) => ({ path, at: statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0 }));
  for (const { path } of dated.sort((a, b) => b.at - a.at).slice(MOST_EVENTS)) rmSync(path, { force: true });
}
