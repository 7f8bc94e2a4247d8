import type { Json } from './control-plane/index.js';

type Get = (path: string) => Promise<Json>;

// What Kubernetes itself leaves or keeps changing. docs/how-it-works.md lists the same.
const LEFT_BY_KUBERNETES = ['events', 'certificatesigningrequests', 'componentstatuses'];

/** Every object of every kind that the server lists, without the fields that change by themselves. */
export async function snapshotApi(get: Get): Promise<Record<string, Json>> {
  const { groups } = await get('/apis');
  const roots = ['/api/v1', ...groups.map((group: Json) => `/apis/${group.preferredVersion.groupVersion}`)];
  const snapshot: Record<string, Json> = {};
  for (const root of roots) {
    for (const { name: resource, verbs } of (await get(root)).resources) {
      if (!verbs.includes('list') || resource.includes('/') || LEFT_BY_KUBERNETES.includes(resource)) continue;
      for (const item of (await get(`${root}/${resource}`)).items) {
        const { namespace = '', name } = item.metadata;
        snapshot[`${resource}/${namespace}/${name}`] = settled(resource, item);
      }
    }
  }
  return snapshot;
}

function settled(resource: string, { metadata, status, ...rest }: Json): Json {
  const { uid, labels, annotations, finalizers, deletionTimestamp } = metadata;
  return {
    metadata: { uid, labels, annotations, finalizers, deletionTimestamp },
    ...(resource === 'leases' ? {} : rest),
    ...(resource === 'nodes' && { conditions: status.conditions.map(({ type, status }: Json) => `${type}=${status}`) }),
  };
}

/** Leaves out the pods whose names start with one of these: a restarted pod has a new name. */
export function withoutPods(snapshot: Record<string, Json>, prefixes: readonly string[]): Record<string, Json> {
  const isRestarted = (key: string) => prefixes.some((prefix) => key.startsWith(`pods/${prefix}`));
  return Object.fromEntries(Object.entries(snapshot).filter(([key]) => !isRestarted(key)));
}
