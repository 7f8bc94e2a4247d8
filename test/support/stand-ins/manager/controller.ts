import { hasCode, type Api, type Json } from '../../control-plane/api.js';
import { follow } from '../../control-plane/follow.js';
import { logError } from '../common/program.js';

const RETRY_MS = 1000;

/** `previous` is absent for a new object, and `current` for a deleted one. */
export type Listener = (current: Json, previous: Json) => void;

export const keyOf = ({ metadata }: Json): string =>
  metadata.namespace ? `${metadata.namespace}/${metadata.name}` : metadata.name;

/** A followed collection, by [namespace/]name. Resolves once it has been listed. */
export async function inform(api: Api, path: string, listener: Listener = () => {}): Promise<Map<string, Json>> {
  const objects = new Map<string, Json>();
  await follow(api, path, {
    onError: logError,
    onChange(object) {
      const previous = objects.get(keyOf(object));
      objects.set(keyOf(object), object);
      listener(object, previous);
    },
    onDelete(object) {
      objects.delete(keyOf(object));
      listener(undefined, object);
    },
  }).synced;
  return objects;
}

/** Keys that wait for work. They are reconciled one at a time, and again after a failure. */
export class WorkQueue {
  private readonly keys = new Set<string>();
  private reconcile: ((key: string) => Promise<void>) | undefined;
  private draining = false;

  add(key: string): void {
    this.keys.add(key);
    void this.drain();
  }

  start(reconcile: (key: string) => Promise<void>): void {
    this.reconcile = reconcile;
    void this.drain();
  }

  private async drain(): Promise<void> {
    if (this.draining || !this.reconcile) return;
    this.draining = true;
    for (const key of this.keys) {
      this.keys.delete(key);
      await this.reconcile(key).catch((error) => {
        if (!hasCode(error, 409)) logError(error);
        setTimeout(() => this.add(key), RETRY_MS);
      });
    }
    this.draining = false;
  }
}
