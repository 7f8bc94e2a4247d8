import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { hasFinished } from '../../cluster/pods/images.js';
import type { Metadata, Pod } from '../../kube/types.js';
import type { Accounts } from '../clients/accounts.js';
import { accountOf } from '../clients/tokens.js';
import { namesIn } from '../processes.js';
import { filesIn, type HubCache, KUBELET, parseKey } from './files.js';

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

/** Each as `RESOURCE NAME`. */
function referencesIn(value: unknown, field = ''): string[] {
  if (typeof value === 'string')
    return REFERENCES.flatMap(([resource, pattern]) => (pattern.test(field) ? `${resource} ${value}` : []));
  if (Array.isArray(value)) return value.flatMap((item) => referencesIn(item, field));
  return Object.entries(value ?? {}).flatMap(([name, inner]) => referencesIn(inner, `${field}.${name}`));
}

/** The function that it gives says whether no pod of this node needs an object. With no pod at all, the cache is in doubt. */
export function unusedIn(cache: HubCache, pods: readonly Pod[]): (key: string) => boolean {
  // By `NAMESPACE RESOURCE NAME`. A PersistentVolume has no namespace, and may name a Secret in any.
  const needed = new Set<string>();
  const note = ({ metadata, spec }: { metadata: Metadata; spec?: object }): void => {
    for (const reference of referencesIn(spec))
      needed.add(`${reference.startsWith('persistentvolumes ') ? '' : (metadata.namespace ?? '')} ${reference}`);
  };
  const isNeeded = (key: string): boolean => {
    const { namespace = '', resource = '', name = '' } = parseKey(key) ?? {};
    return [namespace, ''].some((one) => needed.has(`${one} ${resource} ${name}`));
  };
  for (const pod of pods.filter((one) => !hasFinished(one))) {
    note(pod);
    const { namespace = '', name } = pod.metadata;
    for (const volume of pod.spec?.volumes ?? [])
      if (volume.ephemeral) needed.add(`${namespace} persistentvolumeclaims ${name}-${volume.name}`);
  }
  for (const resource of ['persistentvolumeclaims', 'persistentvolumes'])
    for (const key of cache.keysOf(resource).filter(isNeeded))
      note({ metadata: {}, ...(cache.object(key) as object) } as Pod);
  return (key) => {
    const { client, resource = '' } = parseKey(key) ?? {};
    return client === KUBELET && READ_BY_NAME.includes(resource) && pods.length > 0 && !isNeeded(key);
  };
}

/** Finds what the cache holds for pods that have left the node. */
export class Pruner {
  /** By key or account. */
  private unusedSince = new Map<string, number>();

  constructor(
    private readonly cache: HubCache,
    private readonly accounts: Pick<Accounts, 'all' | 'forget'>,
    private readonly now: () => number,
  ) {}

  /** Something is in its grace, and needs another look. */
  get isWaiting(): boolean {
    return this.unusedSince.size > 0;
  }

  /** The keys to drop: the kubelet's, and the Secrets and ConfigMaps that a departed pod read by itself. */
  due(): string[] {
    const { cache, accounts } = this;
    const pods = cache.pods();
    const present = new Set(pods.filter((pod) => !hasFinished(pod)).map(accountOf));
    const keys = READ_BY_NAME.flatMap((resource) => cache.keysOf(resource)).filter(unusedIn(cache, pods));
    const departed = accounts.all().filter((account) => pods.length > 0 && !present.has(account));
    this.unusedSince = new Map([...keys, ...departed].map((one) => [one, this.unusedSince.get(one) ?? this.now()]));
    const isDue = (one: string): boolean => this.now() - (this.unusedSince.get(one) ?? 0) >= GRACE_MS;
    const folders = departed
      .filter(isDue)
      .flatMap((account) => accounts.forget(account))
      .flatMap((name) => [`${name}/secrets.v1.core`, `${name}/configmaps.v1.core`]);
    return [...keys.filter(isDue), ...folders.flatMap((folder) => [...filesIn(cache.root, folder).keys()])];
  }
}

/** The hub caches every Event that passes, and collects only those of events.k8s.io. */
export function pruneEvents({ root }: HubCache): void {
  const paths = namesIn(root)
    .flatMap((client) => namesIn(join(root, client)).map((kind) => join(client, kind)))
    .filter((folder) => folder.includes('/events.'))
    .flatMap((folder) => [...filesIn(root, folder).keys()].map((key) => join(root, key)));
  const dated = paths.map((path) => ({ path, at: statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0 }));
  for (const { path } of dated.sort((a, b) => b.at - a.at).slice(MOST_EVENTS)) rmSync(path, { force: true });
}
