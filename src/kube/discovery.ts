import { mapInWindow } from '../async.js';
import type { KubeReader } from './client.js';
import { groupOf } from './paths.js';
import type { ApiResource } from './types.js';

export type ServedResource = ApiResource & { group: string };

/** Every resource in its group's preferred version, the core group first. A group whose server is down is left out. */
export async function discoverResources(reader: KubeReader): Promise<ServedResource[]> {
  const { groups } = await reader.get<{ groups: { preferredVersion: { groupVersion: string } }[] }>('/apis');
  const versions = ['v1', ...groups.map(({ preferredVersion }) => preferredVersion.groupVersion)];
  const lists = await mapInWindow(versions, 8, async (version) => {
    const list = reader.get<{ resources: ApiResource[] }>(`/${version === 'v1' ? 'api' : 'apis'}/${version}`, {
      once: version !== 'v1',
    });
    const { resources } = await (version === 'v1' ? list : list.catch(() => ({ resources: [] })));
    return resources.map((resource) => ({ ...resource, group: groupOf(version) }));
  });
  return lists.flat();
}
