import { createInterface } from 'node:readline';
import { hasStatus, unlessJsonMayServe, unlessStatus } from './api-error.js';
import type { Query, Request, Transport } from './transport.js';
import type { AccessReview, Metadata, ResourceAttributes } from './types.js';

// The same page size as kubectl's.
const PAGE_SIZE = '500';
// With larger pages of Nodes, the heap grows by a third before it is collected.
const NODE_PAGE_SIZE = '250';
export const DEFAULT_WIDTH = 8;
/** The concurrency of reads that run alongside others which already use the full concurrency. */
export const SIDE_WIDTH = 3;
const FIELD_MANAGER = 'yurtctl';
const METADATA_ONLY = 'application/json;as=PartialObjectMetadata;v=v1;g=meta.k8s.io,application/json';
export const PROTOBUF = 'application/vnd.kubernetes.protobuf';
const FIRST_MINOR_WITH_SELF_REVIEW = 28;

export interface Listing<T> {
  items: T[];
  resourceVersion: string;
}

export type WatchEvent<T> =
  { type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK'; object: T } | { type: 'ERROR'; object: { code?: number } };

export type ProtobufEvents<T> = (chunks: AsyncIterable<Buffer>) => AsyncIterable<WatchEvent<T>>;

interface PatchOptions {
  type?: 'merge' | 'strategic-merge' | 'json';
  once?: boolean;
  /** Set if the caller ignores the response, so that the server sends only the object's metadata. */
  isAnswerUnread?: boolean;
}

interface SelfReview {
  status?: { userInfo?: { username?: string } };
}

interface Page<T> {
  items: T[] | null;
  metadata: { resourceVersion: string; continue?: string };
}

/** Everything that planning may do. It has no method that stores anything, so a dry run cannot write. */
export class KubeReader {
  constructor(
    protected readonly transport: Transport,
    /** How many small requests to make at once. */
    readonly concurrency = DEFAULT_WIDTH,
  ) {}

  serverNow(): number {
    return this.transport.serverNow();
  }

  get<T>(path: string, { once = false } = {}): Promise<T> {
    return this.transport.send<T>({ method: 'GET', path, once });
  }

  find<T>(path: string): Promise<T | undefined> {
    return unlessStatus(this.get<T>(path), 404);
  }

  /**
   * Lists page by page and keeps only what `slim` returns, so that memory does not grow with the objects' size.
   * `readRest` is a faster way to read everything after the first page. It is tried once, and paging is the fallback.
   */
  // eslint-disable-next-line @typescript-eslint/no-unnecessary-type-parameters -- T names what the path serves
  async list<T, S>(
    path: string,
    query: Query,
    slim: (item: T) => S | undefined,
    readRest?: (next: string) => Promise<S[]>,
  ): Promise<Listing<S>> {
    let items: S[] = [];
    let next: string | undefined;
    const limit = path.endsWith('/nodes') ? NODE_PAGE_SIZE : PAGE_SIZE;
    for (;;) {
      try {
        const request = { method: 'GET', path, query: { ...query, limit, continue: next } } as const;
        const page = await this.transport.send<Page<T>>(request);
        items.push(...(page.items ?? []).map(slim).filter((item) => item !== undefined));
        next = page.metadata.continue;
        const rest = next ? await readRest?.(next).catch(unlessJsonMayServe) : [];
        if (rest) return { items: items.concat(rest), resourceVersion: page.metadata.resourceVersion };
        readRest = undefined;
      } catch (error) {
        if (!next || !hasStatus(error, 410)) throw error;
        [items, next] = [[], undefined];
      }
    }
  }

  /** Streams a list in protobuf, as a controller asks for it. */
  protobufList(path: string, query: Query): AsyncIterable<Buffer> {
    return this.transport.download({ method: 'GET', path, query, accept: PROTOBUF });
  }

  /** Streams a subresource such as a pod's log. Fails if no data comes for `silenceMs`. */
  download(path: string, query: Query, silenceMs: number): AsyncIterable<Buffer> {
    return this.transport.download({ method: 'GET', path, query }, silenceMs);
  }

  /** With `unpack` the watch is in protobuf, which costs the server least: it encodes each change once for all. */
  async *watch<T>(
    path: string,
    query: Query,
    signal: AbortSignal,
    unpack?: ProtobufEvents<T>,
  ): AsyncGenerator<WatchEvent<T>> {
    const watching = { ...query, watch: 'true', allowWatchBookmarks: 'true' };
    const accept = unpack && `${PROTOBUF},application/json`;
    const response = await this.transport.open({ method: 'GET', path, query: watching, accept }, signal);
    try {
      if (unpack && response.headers['content-type']?.startsWith(PROTOBUF)) yield* unpack(response);
      else for await (const line of createInterface({ input: response })) yield JSON.parse(line) as WatchEvent<T>;
    } finally {
      response.destroy();
    }
  }

  /** Asks whether the caller may do something. The server stores nothing. */
  isAllowed(resourceAttributes: ResourceAttributes): Promise<boolean> {
    return this.review('selfsubjectaccessreviews', { resourceAttributes });
  }

  /** Asks whether another user may do something. */
  isAllowedFor(spec: AccessReview): Promise<boolean> {
    return this.review('subjectaccessreviews', spec);
  }

  /** Returns the caller's user name, or undefined if the server cannot tell. The server stores nothing. */
  async userName(serverMinor: number): Promise<string | undefined> {
    if (serverMinor < FIRST_MINOR_WITH_SELF_REVIEW) return undefined;
    const path = '/apis/authentication.k8s.io/v1/selfsubjectreviews';
    const review = this.transport.send<SelfReview>({ method: 'POST', path, body: {} });
    return (await review.catch(() => undefined))?.status?.userInfo?.username;
  }

  /** Takes an object through admission, and throws what a real creation would. The server stores nothing. */
  async dryRunCreate(path: string, body: unknown): Promise<void> {
    await this.transport.send({ method: 'POST', path, query: { dryRun: 'All' }, body, once: true });
  }

  private async review(resource: string, spec: AccessReview): Promise<boolean> {
    const request = { method: 'POST', path: `/apis/authorization.k8s.io/v1/${resource}`, body: { spec } } as const;
    return (await this.transport.send<{ status: { allowed: boolean } }>(request)).status.allowed;
  }
}

export class KubeClient extends KubeReader {
  constructor(
    transport: Transport,
    concurrency?: number,
    private readonly permit?: () => Promise<void>,
  ) {
    super(transport, concurrency);
  }

  /** Returns a client that also awaits `guard` before every attempt to write, and writes nothing if it throws. */
  guardedBy(guard: () => Promise<void> | void): KubeClient {
    return new KubeClient(this.transport, this.concurrency, async () => {
      await this.permit?.();
      await guard();
    });
  }

  create<T>(path: string, body: unknown, { once = false } = {}): Promise<T> {
    return this.write<T>({ method: 'POST', path, query: { fieldManager: FIELD_MANAGER }, body, once });
  }

  update<T>(path: string, body: unknown): Promise<T> {
    return this.write<T>({ method: 'PUT', path, query: { fieldManager: FIELD_MANAGER }, body });
  }

  /** Server-side apply: fields that the body leaves out stay with whoever set them. */
  async apply<T>(path: string, body: unknown): Promise<T> {
    const query = { fieldManager: FIELD_MANAGER, force: 'true' };
    const contentType = 'application/apply-patch+yaml';
    const applied = await unlessStatus(this.write<T>({ method: 'PATCH', path, query, body, contentType }), 415);
    if (applied) return applied;
    // Before 1.16 there is no server-side apply. A merge patch differs only in never removing a field.
    const patched = await unlessStatus(this.patch<T>(path, body), 404);
    const created = patched ?? (await unlessStatus(this.create<T>(path.replace(/\/[^/]+$/, ''), body), 409));
    return created ?? this.patch<T>(path, body);
  }

  patch<T>(
    path: string,
    body: unknown,
    { type = 'merge', once = false, isAnswerUnread = false }: PatchOptions = {},
  ): Promise<T> {
    const contentType = `application/${type}-patch+json`;
    const query = { fieldManager: FIELD_MANAGER };
    const accept = isAnswerUnread ? METADATA_ONLY : undefined;
    return this.write<T>({ method: 'PATCH', path, query, body, contentType, accept, once });
  }

  /**
   * Deletes the object that matches the preconditions. It is no error if it is gone, or if another has taken its name.
   * Returns false if the object may still exist: finalizers hold it, or a precondition failed.
   */
  async delete(
    path: string,
    preconditions: Pick<Metadata, 'uid' | 'resourceVersion'>,
    options: { propagationPolicy?: 'Background' | 'Foreground' | 'Orphan'; gracePeriodSeconds?: number } = {},
  ): Promise<boolean> {
    const body = {
      apiVersion: 'v1',
      kind: 'DeleteOptions',
      preconditions,
      propagationPolicy: 'Background',
      ...options,
    };
    try {
      // The answer is a Status, or the object as it last was.
      const { metadata } = await this.write<{ metadata?: Partial<Metadata> }>({ method: 'DELETE', path, body });
      return metadata?.deletionTimestamp === undefined;
    } catch (error) {
      if (!hasStatus(error, 404, 409)) throw error;
      return error.status === 404;
    }
  }

  private write<T>(request: Request): Promise<T> {
    return this.transport.send<T>({ ...request, permit: this.permit });
  }
}
