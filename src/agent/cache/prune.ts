import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Metadata } from '../../kube/types.js';
import { namesIn } from '../processes.js';
import { filesIn, type HubCache } from './files.js';

const MOST_EVENTS = 100;
/** For each kind that the kubelet reads by name, the kinds that can name it. The hub keeps such objects for ever. */
const NAMED_BY = {
  configmaps: ['pods'],
  secrets: ['pods', 'persistentvolumes'],
  persistentvolumeclaims: ['pods'],
  persistentvolumes: ['persistentvolumeclaims'],
};

/** The keys of the objects that nothing on this node names or owns. A name counts wherever it stands, to be safe. */
export function unusedIn(cache: HubCache): string[] {
  const textOf = (resource: string): string =>
    cache
      .keysOf(resource)
      .map((key) => cache.text(key))
      .join();
  const texts = new Map([...new Set(Object.values(NAMED_BY).flat())].map((resource) => [resource, textOf(resource)]));
  if (!texts.get('pods')) return [];
  return Object.entries(NAMED_BY).flatMap(([resource, users]) => {
    const isNamed = (word = ''): boolean => users.some((user) => texts.get(user)?.includes(JSON.stringify(word)));
    const isOwned = (key: string): boolean =>
      (cache.object(key) as { metadata?: Metadata } | undefined)?.metadata?.ownerReferences?.some(({ uid }) =>
        isNamed(uid),
      ) ?? false;
    return cache.keysOf(resource).filter((key) => !isNamed(key.split('/').at(-1)) && !isOwned(key));
  });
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
