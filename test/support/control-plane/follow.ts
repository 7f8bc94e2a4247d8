import { setTimeout as sleep } from 'node:timers/promises';
import type { Api, Json } from './api.js';

const RETRY_MS = 1000;
const WATCH_SECONDS = 300;

export interface Follower {
  onChange?(object: Json): void;
  onDelete?(object: Json): void;
  onError?(error: Error): void;
}

export interface Followed {
  /** By UID. */
  objects: Map<string, Json>;
  /** Resolves after the first list. */
  synced: Promise<void>;
  stop(): Promise<void>;
}

/** Keeps a copy of a collection. It lists before it watches, which etcd 3.4 needs. */
export function follow(api: Api, path: string, { onChange, onDelete, onError }: Follower = {}): Followed {
  const objects = new Map<string, Json>();
  const stopping = new AbortController();
  let markSynced: () => void;
  const synced = new Promise<void>((resolve) => (markSynced = resolve));

  function store(object: Json) {
    objects.set(object.metadata.uid, object);
    onChange?.(object);
  }

  function drop(object: Json) {
    objects.delete(object.metadata.uid);
    onDelete?.(object);
  }

  async function listThenWatch() {
    const list = await api.get(path);
    const present = new Set(list.items.map((item: Json) => item.metadata.uid));
    for (const [uid, object] of objects) if (!present.has(uid)) drop(object);
    list.items.forEach(store);
    markSynced();

    // As a kubelet does, it goes on where a watch ended. A list of a large cluster would stall it for half a minute.
    for (let version = list.metadata.resourceVersion; !stopping.signal.aborted;) version = await watchFrom(version);
  }

  /** Gives the last version that it saw. */
  async function watchFrom(version: string): Promise<string> {
    const query = `watch=true&resourceVersion=${version}&timeoutSeconds=${WATCH_SECONDS}`;
    const response = await api.stream(`${path}${path.includes('?') ? '&' : '?'}${query}`, stopping.signal);
    // Over a cut link nothing ends the watch, not even the server's timeout.
    response.setTimeout((WATCH_SECONDS + 10) * 1000, () => response.destroy(new Error('the watch went silent')));
    for await (const line of linesOf(response.setEncoding('utf8'))) {
      const { type, object } = JSON.parse(line);
      if (type === 'ERROR') throw new Error(`watch of ${path}: ${object.message}`);
      if (type === 'DELETED') drop(object);
      else store(object);
      version = object.metadata.resourceVersion;
    }
    return version;
  }

  const done = (async () => {
    while (!stopping.signal.aborted) {
      await listThenWatch().catch(async (error) => {
        if (stopping.signal.aborted) return;
        onError?.(error);
        await sleep(RETRY_MS, undefined, { signal: stopping.signal }).catch(() => {});
      });
    }
  })();

  return {
    objects,
    synced,
    stop() {
      stopping.abort();
      return done;
    },
  };
}

export async function* linesOf(chunks: AsyncIterable<string>): AsyncGenerator<string> {
  let rest = '';
  for await (const chunk of chunks) {
    const lines = (rest + chunk).split('\n');
    rest = lines.pop()!;
    yield* lines;
  }
}
