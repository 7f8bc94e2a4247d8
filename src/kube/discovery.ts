import { mapConcurrently } from '../async.js';
import { YurtctlError } from '../errors.js';
import type { KubeReader } from './client.js';
import { apiPath, groupOf, knownResourceOf, objectPath } from './paths.js';
import type { ApiResource, ObjectRef } from './types.js';

export type ServedResource = ApiResource & { group: string };

/** Every resource in its group's preferred version, the core group first. A group whose server is down is left out. */
export async function discoverResources(reader: KubeReader): Promise<ServedResource[]> {
  const { groups } = await reader.get<{ groups: { preferredVersion: { groupVersion: string } }[] }>('/apis');
  const versions = ['v1', ...groups.map(({ preferredVersion }) => preferredVersion.groupVersion)];
  const lists = await mapConcurrently(versions, 8, async (version) => {
    const list = reader.get<{ resources: ApiResource[] }>(apiPath(version), { once: version !== 'v1' });
    const { resources } = await (version === 'v1' ? list : list.catch(() => ({ resources: [] })));
    return resources.map((resource) => ({ ...resource, group: groupOf(version) }));
  });
  return lists.flat();
}

/** Returns the path of an object of any kind, or undefined if the server has no such kind. */
export async function findPath(reader: KubeReader, ref: ObjectRef): Promise<string | undefined> {
  if (knownResourceOf(ref.kind)) return objectPath(ref);
  const served = await reader.find<{ resources: ApiResource[] }>(apiPath(ref.apiVersion));
  const resource = served?.resources.find(({ kind, name }) => kind === ref.kind && !name.includes('/'));
  return resource && objectPath(ref, resource.name);
}

export async function requirePath(reader: KubeReader, ref: ObjectRef): Promise<string> {
  const path = await findPath(reader, ref);
  if (path !== undefined) return path;
  const hint = 'If its CustomResourceDefinition is new, run the same command again.';
  throw new YurtctlError('UnknownKind', `The server has no ${ref.kind} in ${ref.apiVersion}`, hint);
}
