import { mapInWindow } from '../../async.js';
import { shortHash } from '../../hash.js';
import { hasStatus } from '../../kube/api-error.js';
import type { KubeClient, KubeReader } from '../../kube/client.js';
import { collectionPath, describeRef, objectPath, refOf } from '../../kube/paths.js';
import type { Manifest, ObjectRef } from '../../kube/types.js';
import { APPLIED_HASH } from '../../releases/keys.js';

/** Those that exist, by describeRef. */
export type LiveObjects = ReadonlyMap<string, Manifest>;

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

/** Names the NodePools that exist. None do where their CRD does not. */
export async function listPools(reader: KubeReader, apiVersion: string): Promise<Manifest[]> {
  try {
    return (await reader.list(collectionPath({ apiVersion, kind: 'NodePool' }), {}, (pool: Manifest) => pool)).items;
  } catch (error) {
    if (hasStatus(error, 404)) return [];
    throw error;
  }
}
