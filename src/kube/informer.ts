import { pause } from '../async.js';
import { hasStatus } from './api-error.js';
import type { KubeReader, Listing, ProtobufEvents } from './client.js';
import { backoffMs } from './retries.js';
import type { Query } from './transport.js';
import type { Metadata } from './types.js';

// The server ends each watch after this long, so one that outlives it by much has stalled.
const WATCH_SECONDS = 20;
const STALLED_AFTER_SECONDS = 5;
const RECONNECT_PAUSE_MS = 500;
const RENEWED = new Error('renewed');

export interface InformerSource<T, S> {
  path: string;
  query?: Query;
  /** Reduces an object to what the cache keeps. Returns undefined for an object that is of no interest. */
  slim: (object: T) => S | undefined;
  /** Returns an item's key in the cache. The default is its name. */
  keyOf?: (item: S) => string;
  groupOf?: (item: S) => string;
  /** Replaces the default list of the whole collection. */
  list?: () => Promise<Listing<S>>;
  unpack?: ProtobufEvents<T>;
  watchSeconds?: number;
  /** Relists after every failed watch. For a local server, which may have other answers after a restart. */
  listsAfterBreak?: boolean;
  /** Called before each watch. If it returns true, the informer relists first. */
  isOutdated?: () => Promise<boolean>;
  /** Narrows each watch, but no list. The objects that it leaves out stay as they were listed. */
  watchQuery?: () => Query;
  /** Called with the new value, or with the last one when the object is gone. */
  onChange: (item: S, gone: boolean) => void;
}

/** A local copy of a collection, kept current by one watch that survives disconnections. */
export class Informer<T extends { metadata: Metadata }, S extends { name: string }> {
  private items = new Map<string, S>();
  private readonly groups = new Map<string, Set<S>>();
  private resourceVersion: string | undefined;
  private connection = new AbortController();
  private readonly stopped = new AbortController();

  constructor(
    private readonly reader: KubeReader,
    private readonly source: InformerSource<T, S>,
  ) {}

  /** Lists and then watches. A caller that already has a listing passes it, to save a request. */
  async start(listing?: Listing<S>): Promise<void> {
    this.replaceAll(listing ?? (await this.list()));
    void this.follow();
  }

  get(name: string): S | undefined {
    return this.items.get(name);
  }

  values(): S[] {
    return [...this.items.values()];
  }

  inGroup(group: string): S[] {
    return [...(this.groups.get(group) ?? [])];
  }

  /** Ends the present watch, and starts the next at once. */
  renew(): void {
    this.connection.abort(RENEWED);
  }

  stop(): void {
    this.stopped.abort();
    this.connection.abort();
  }

  private get watchSeconds(): number {
    return this.source.watchSeconds ?? WATCH_SECONDS;
  }

  private list(): Promise<Listing<S>> {
    return this.source.list?.() ?? this.reader.list(this.source.path, this.source.query ?? {}, this.source.slim);
  }

  private replaceAll({ items, resourceVersion }: Listing<S>): void {
    const before = this.items;
    this.items = new Map();
    this.groups.clear();
    for (const item of items) this.store(item, false);
    this.resourceVersion = resourceVersion;
    for (const [name, item] of before) if (!this.items.has(name)) this.source.onChange(item, true);
    for (const item of items) this.source.onChange(item, false);
  }

  private store(item: S, gone: boolean): void {
    const { keyOf, groupOf } = this.source;
    const key = keyOf?.(item) ?? item.name;
    const old = this.items.get(key);
    if (old && groupOf) {
      const group = this.groups.get(groupOf(old));
      if (group?.delete(old) && group.size === 0) this.groups.delete(groupOf(old));
    }
    if (gone) this.items.delete(key);
    else this.items.set(key, item);
    if (!gone && groupOf) this.groups.set(groupOf(item), (this.groups.get(groupOf(item)) ?? new Set<S>()).add(item));
  }

  private async follow(): Promise<void> {
    for (let failures = 0; !this.stopped.signal.aborted;) {
      const connection = (this.connection = new AbortController());
      let watchdog: NodeJS.Timeout | undefined;
      let pauseMs = RECONNECT_PAUSE_MS;
      try {
        if (await this.source.isOutdated?.()) this.resourceVersion = undefined;
        if (this.resourceVersion === undefined) this.replaceAll(await this.list());
        watchdog = setTimeout(() => connection.abort(), (this.watchSeconds + STALLED_AFTER_SECONDS) * 1000);
        await this.consume(connection.signal);
        failures = 0;
      } catch (error) {
        if (connection.signal.reason === RENEWED) continue;
        // A relist renews credentials and needs no history, but is costly in a large fleet, so other errors resume.
        if (hasStatus(error, 401, 403, 410) || this.source.listsAfterBreak) this.resourceVersion = undefined;
        pauseMs = Math.max(pauseMs, backoffMs(failures++, error));
      } finally {
        clearTimeout(watchdog);
      }
      await pause(pauseMs, this.stopped.signal);
    }
  }

  private async consume(signal: AbortSignal): Promise<void> {
    const { path, slim, unpack, onChange } = this.source;
    const query = { ...this.source.query, ...this.source.watchQuery?.() };
    const from = { ...query, resourceVersion: this.resourceVersion, timeoutSeconds: String(this.watchSeconds) };
    for await (const { type, object } of this.reader.watch<T>(path, from, signal, unpack)) {
      this.resourceVersion = type === 'ERROR' ? undefined : object.metadata.resourceVersion;
      if (type === 'ERROR') return;
      if (type === 'BOOKMARK') continue;
      const item = slim(object);
      if (!item) continue;
      this.store(item, type === 'DELETED');
      onChange(item, type === 'DELETED');
    }
  }
}
