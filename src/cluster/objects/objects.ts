import { mapConcurrently } from '../../async.js';
import { shortHash } from '../../hash.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient, KubeReader } from '../../kube/client.js';
import { findPath, requirePath } from '../../kube/discovery.js';
import { collectionPath, describeRef, refOf } from '../../kube/paths.js';
import type { CustomResourceDefinition, Manifest, ObjectRef } from '../../kube/types.js';
import { APPLIED_HASH } from '../../releases/keys.js';

/** The objects that exist in the cluster, keyed by `describeRef`. */
export type LiveObjects = ReadonlyMap<string, Manifest>;

export async function readObjects(reader: KubeReader, refs: readonly ObjectRef[]): Promise<LiveObjects> {
  const found = await mapConcurrently(refs, reader.concurrency, async (ref) => {
    const path = await findPath(reader, ref);
    return path === undefined ? undefined : reader.find<Manifest>(path);
  });
  return new Map(found.filter((object) => object !== undefined).map((object) => [describeRef(refOf(object)), object]));
}

/** The digest of what yurtctl last applied. An object without one is someone else's. */
export function appliedHashOf(object: Pick<Manifest, 'metadata'>): string | undefined {
  return object.metadata.annotations?.[APPLIED_HASH];
}

export async function applyObject(client: KubeClient, manifest: Manifest): Promise<void> {
  const annotations = { ...manifest.metadata.annotations, [APPLIED_HASH]: shortHash(manifest) };
  const path = await requirePath(client, refOf(manifest));
  await client.apply(path, { ...manifest, metadata: { ...manifest.metadata, annotations } });
}

/** Every object of a custom kind. There are none where its CRD is missing. */
async function listCustom(reader: KubeReader, path: string): Promise<Manifest[]> {
  const listing = reader.list(path, {}, (object: Manifest) => object);
  return (await unlessStatus(listing, 404))?.items ?? [];
}

export function listPools(reader: KubeReader, apiVersion: string): Promise<Manifest[]> {
  return listCustom(reader, collectionPath({ apiVersion, kind: 'NodePool' }));
}

/** Lists the custom resources that deleting this CRD would delete too. */
export async function listInstances(reader: KubeReader, crd: Manifest): Promise<Manifest[]> {
  const { group, names, versions } = (crd as unknown as CustomResourceDefinition).spec;
  // A version other than the stored one may need a conversion webhook that is down.
  const served = versions.filter((version) => version.served);
  const version = served.find(({ storage }) => storage) ?? served[0];
  if (!version) return [];
  return listCustom(reader, collectionPath({ apiVersion: `${group}/${version.name}`, kind: names.kind }, names.plural));
}
