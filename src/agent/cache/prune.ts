import { rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Metadata } from '../../kube/types.js';
import { namesIn } from '../processes.js';
import { filesIn, type HubCache, KUBELET, parseKey } from './files.js';

const MOST_EVENTS = 100;
/** For each kind that the kubelet reads by name, the kinds that can name it. The hub keeps such objects for ever. */
const NAMED_BY: Readonly<Record<string, readonly string[] | undefined>> = {
  configmaps: ['pods'],
  secrets: ['pods', 'persistentvolumes'],
  persistentvolumeclaims: ['pods'],
  persistentvolumes: ['persistentvolumeclaims'],
};

export const READ_BY_NAME = Object.keys(NAMED_BY);

/** The function that it gives says whether nothing on this node names or owns an object. To be safe, a name counts anywhere. */
export function unusedIn(cache: HubCache): (key: string) => boolean {
  const texts = new Map<string, string>();
  const textOf = (resource: string): string => {
    const text =
      texts.get(resource) ??
      cache
        .keysOf(resource)
        .map((key) => cache.text(key))
        .join();
    texts.set(resource, text);
    return text;
  };
  return (key) => {
    const { client, resource = '', name } = parseKey(key) ?? {};
    const users = client === KUBELET && NAMED_BY[resource];
    if (!users || !textOf('pods')) return false;
    const owners = (cache.object(key) as { metadata?: Metadata } | undefined)?.metadata?.ownerReferences ?? [];
    const words = [name, ...owners.map(({ uid }) => uid)].map((word) => JSON.stringify(word));
    return !users.some((user) => words.some((word) => textOf(user).includes(word)));
  };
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
