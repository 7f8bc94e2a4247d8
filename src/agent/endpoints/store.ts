import * as v from 'valibot';
import type { EndpointSlice, Labels } from '../../kube/types.js';
import { StateFile } from '../state-file.js';

const MOST_TOMBSTONES = 1000;
const REVISIONS_IN_A_BLOCK = 1000;

/** A slice as text, which takes half the memory of its objects. */
export interface PackedSlice {
  namespace: string;
  labels: Labels;
  json: string;
}

/** A slice, or its deletion, at one resource version. */
export interface Change extends PackedSlice {
  revision: number;
  isGone: boolean;
}

/** A client's open watch of the slices. */
export interface Watcher {
  /** `before` is undefined for a slice that is new. */
  onChange: (change: Change, before: Change | undefined) => void;
  /** Tells the client to list again. */
  expire: () => void;
}

/** Leaves out what neither kube-proxy nor CoreDNS reads. */
export function pack({
  metadata: { name, namespace = '', uid, labels = {} },
  addressType,
  ports,
  endpoints,
}: EndpointSlice): PackedSlice {
  return {
    namespace,
    labels,
    json: JSON.stringify({ metadata: { name, namespace, uid, labels }, addressType, ports, endpoints }),
  };
}

export const unpack = ({ json }: PackedSlice): EndpointSlice => JSON.parse(json) as EndpointSlice;

export function printed({ json, revision }: Change): string {
  const head = `{"kind":"EndpointSlice","apiVersion":"discovery.k8s.io/v1","metadata":{"resourceVersion":"${revision}",`;
  return head + json.slice('{"metadata":{'.length);
}

/**
 * Holds the slices that this host's clients are served. It counts its own resource versions, because an informer takes
 * a change under the old version for a resync, and may drop it. They stay small, since a watch from a version that is
 * yet to come would hang at the hub, and none is used twice in a boot.
 */
export class SliceStore {
  isOpen = false;
  readonly opened: Promise<void>;
  readonly watchers = new Set<Watcher>();
  revision: number;
  private oldest: number;
  private reserved = 0;
  private onOpen?: () => void;
  private readonly stateFile: StateFile<number>;
  private readonly slices = new Map<string, Change>();
  private readonly tombstones = new Map<string, Change>();

  constructor(memoryFolder: string) {
    this.stateFile = new StateFile(`${memoryFolder}/revision.json`, v.number());
    this.revision = this.stateFile.read() ?? 0;
    this.oldest = this.nextRevision();
    this.opened = new Promise((resolve) => (this.onOpen = resolve));
  }

  /** Starts answering clients. An earlier, incomplete list would take Services down. */
  open(): void {
    this.isOpen = true;
    this.onOpen?.();
  }

  /** Call at shutdown. A client may next reach the API server, which could replay history from the agent's version. */
  expireWatches(): void {
    for (const watcher of this.watchers) watcher.expire();
  }

  /** `key` is NAMESPACE/NAME. */
  get(key: string): Change | undefined {
    return this.slices.get(key);
  }

  all(): Change[] {
    return [...this.slices.values()];
  }

  /** Returns undefined if the version is from another process, or so old that a deletion has been forgotten. */
  changesSince(revision: number): Change[] | undefined {
    if (!(revision >= this.oldest && revision <= this.revision)) return undefined;
    const later = [...this.slices.values(), ...this.tombstones.values()].filter((change) => change.revision > revision);
    return later.sort((a, b) => a.revision - b.revision);
  }

  put(key: string, slice: PackedSlice): void {
    const before = this.slices.get(key);
    if (before?.json === slice.json) return;
    const change = { ...slice, revision: this.isOpen ? this.nextRevision() : this.revision, isGone: false };
    this.slices.set(key, change);
    this.tombstones.delete(key);
    for (const watcher of this.watchers) watcher.onChange(change, before);
  }

  delete(key: string): void {
    const before = this.slices.get(key);
    if (!before) return;
    const change = { ...pack({ ...unpack(before), endpoints: [] }), revision: this.nextRevision(), isGone: true };
    this.slices.delete(key);
    this.tombstones.set(key, change);
    for (const [oldKey, { revision }] of this.tombstones) {
      if (this.tombstones.size <= MOST_TOMBSTONES) break;
      this.tombstones.delete(oldKey);
      this.oldest = revision;
    }
    for (const watcher of this.watchers) watcher.onChange(change, before);
  }

  private nextRevision(): number {
    if (++this.revision > this.reserved) this.stateFile.write((this.reserved = this.revision + REVISIONS_IN_A_BLOCK));
    return this.revision;
  }
}
