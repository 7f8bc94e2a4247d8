import { mapInWindow, pollUntil } from '../async.js';
import { formatDuration } from '../duration.js';
import { YurtctlError } from '../errors.js';
import { shortHash } from '../hash.js';
import { hasStatus } from '../kube/api-error.js';
import type { KubeClient, KubeReader } from '../kube/client.js';
import { collectionPath, describeRef, objectPath, refOf } from '../kube/paths.js';
import type { Manifest, ObjectRef } from '../kube/types.js';
import { APPLIED_HASH } from '../releases/keys.js';

/** Those that exist, by describeRef. */
export type LiveObjects = ReadonlyMap<string, Manifest>;

export interface Patience {
  timeoutMs: number;
  signal: AbortSignal;
}

export async function readObjects(reader: KubeReader, refs: readonly ObjectRef[]): Promise<LiveObjects> {
  const found = await mapInWindow(refs, reader.width, (ref) => reader.find<Manifest>(objectPath(ref)));
  return new Map(found.filter((object) => object !== undefined).map((object) => [describeRef(refOf(object)), object]));
}

/** The digest of what yurtctl last applied. An object without one is someone else's. */
export function appliedHashOf(object: Pick<Manifest, 'metadata'>): string | undefined {
  return object.metadata.annotations?.[APPLIED_HASH];
}

export async function applyObject(client: KubeClient, manifest: Manifest): Promise<void> {
  const annotations = { ...manifest.metadata.annotations, [APPLIED_HASH]: shortHash(manifest) };
  await client.apply(objectPath(refOf(manifest)), { ...manifest, metadata: { ...manifest.metadata, annotations } });
}

/** Deletes that very object and waits until it is gone, a workload's pods included. */
export async function deleteObject(
  client: KubeClient,
  object: Manifest,
  { timeoutMs, signal }: Patience,
): Promise<void> {
  const ref = refOf(object);
  const { uid } = object.metadata;
  let refusal: Error | undefined;
  const deletion = { wentAtOnce: false };
  const isGone = async (): Promise<boolean> => {
    const now = await client.find<Manifest>(objectPath(ref));
    return now === undefined || now.metadata.uid !== uid;
  };
  const isAccepted = async (): Promise<boolean> => {
    try {
      deletion.wentAtOnce = await client.delete(
        objectPath(ref),
        { uid },
        ref.apiVersion === 'apps/v1' ? { propagationPolicy: 'Foreground' } : {},
      );
      return true;
    } catch (error) {
      // A pool's webhook counts members from a cache, which may not have seen the last label go.
      if (ref.kind !== 'NodePool' || !hasStatus(error, 400, 403, 422)) throw error;
      refusal = error;
      return false;
    }
  };
  if (!(await pollUntil(isAccepted, Math.min(timeoutMs, 15_000), signal)) && refusal) throw refusal;
  if (deletion.wentAtOnce || (await pollUntil(isGone, timeoutMs, signal))) return;
  signal.throwIfAborted();
  throw new YurtctlError(
    'DeleteTimeout',
    `${describeRef(ref)} was still there ${formatDuration(timeoutMs)} after its deletion`,
    'Look at its finalizers and its pods, then run the same command again.',
  );
}

/** Names the NodePools that exist. None do where their CRD does not. */
export async function listPools(reader: KubeReader, apiVersion: string): Promise<Manifest[]> {
  try {
    return (await reader.list(collectionPath({ apiVersion, kind: 'NodePool' }), {}, (pool: Manifest) => pool)).items;
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    throw error;
  }
}
