import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import type { Node, Pod } from '../../kube/types.js';
import { parseJson } from '../../stored.js';
import { readText, stampOf } from '../system.js';

// The hub keeps each object as JSON, at CLIENT/RESOURCE.VERSION.GROUP/[NAMESPACE/]NAME. That path is its key.
const OBJECT_KEY = /^([^_/][^/]*)\/([a-z0-9]+)\.(v\w+)\.([^/]+)\/(?:([^/]+)\/)?([^/]+)$/;

export const KUBELET = 'kubelet';
export const keyOfKubelet = (resource: string, name: string): string => `${KUBELET}/${resource}.v1.core/${name}`;

/** The parts of an object's path in the hub's cache. */
export interface ObjectKey {
  client: string;
  resource: string;
  namespace?: string;
  /** The path of its collection at the API server. */
  collection: string;
  name: string;
}

/** Returns undefined for cache files that are not objects, such as the server's version. */
export function parseKey(key: string): ObjectKey | undefined {
  const [, client, resource = '', version = '', group = '', namespace, name = ''] = OBJECT_KEY.exec(key) ?? [];
  if (!client || resource === 'partialobjectmetadatas') return undefined;
  const api = group === 'core' ? `/api/${version}` : `/apis/${group}/${version}`;
  return {
    client,
    resource,
    namespace,
    name,
    collection: `${api}/${namespace ? `namespaces/${namespace}/` : ''}${resource}`,
  };
}

/** Returns the stamp of each file under `folder`, keyed by its path relative to `root`. */
export function filesIn(root: string, folder: string, found = new Map<string, string>()): Map<string, string> {
  try {
    for (const entry of readdirSync(join(root, folder), { withFileTypes: true })) {
      const key = join(folder, entry.name);
      if (entry.isDirectory()) filesIn(root, key, found);
      else found.set(key, stampOf(join(root, key)));
    }
  } catch (error) {
    // A folder may vanish during the walk, since the hub replaces whole folders.
    if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error;
  }
  return found;
}

export function isIntactJson(text: string | undefined): text is string {
  return parseJson(text) instanceof Object;
}

/** Reads the hub's cache. A truncated file counts as missing. */
export class HubCache {
  constructor(
    readonly root: string,
    readonly nodeName: string,
  ) {}

  text(key: string): string | undefined {
    const text = readText(join(this.root, key));
    return isIntactJson(text) ? text : undefined;
  }

  object(key: string): unknown {
    return parseJson(readText(join(this.root, key)));
  }

  /** The keys of one client's objects of one kind. */
  keysOf(resource: string, client = KUBELET): string[] {
    return [...filesIn(this.root, `${client}/${resource}.v1.core`).keys()];
  }

  pod(name: string): Pod | undefined {
    return this.object(keyOfKubelet('pods', name)) as Pod | undefined;
  }

  pods(): Pod[] {
    return this.keysOf('pods').flatMap((key) => (this.object(key) as Pod | undefined) ?? []);
  }

  node(): Node | undefined {
    return this.object(keyOfKubelet('nodes', this.nodeName)) as Node | undefined;
  }
}
