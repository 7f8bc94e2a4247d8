import type { Json } from './control-plane/index.js';

type Get = (path: string) => Promise<Json>;

// What Kubernetes itself leaves or keeps changing. docs/convert.md lists the same.
const LEFT_BY_KUBERNETES = ['events', 'certificatesigningrequests', 'componentstatuses'];

/**
 * Every object of every kind that the server lists, without the fields that change by themselves.
 * Throws while Kubernetes has yet to tidy up after a deleted Service or ServiceAccount, so call it again.
 */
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
  const has = (key: string | undefined) => key === undefined || key in snapshot;
  const orphans = Object.keys(snapshot).filter((key) => !has(ownerOf(key, snapshot[key])));
  if (orphans.length > 0) throw new Error(`Kubernetes has yet to collect ${orphans.join(', ')}`);
  // The pods of a deleted Node are collected too, but a minute or more later.
  const isStranded = (key: string, { spec }: Json) =>
    key.startsWith('pods/') && !has(spec.nodeName && `nodes//${spec.nodeName}`);
  return Object.fromEntries(Object.entries(snapshot).filter(([key, object]) => !isStranded(key, object)));
}

function ownerOf(key: string, { metadata, type }: Json): string | undefined {
  const [resource, namespace] = key.split('/');
  if (resource === 'endpointslices') return `services/${namespace}/${metadata.labels['kubernetes.io/service-name']}`;
  if (type !== 'kubernetes.io/service-account-token') return undefined;
  return `serviceaccounts/${namespace}/${metadata.annotations['kubernetes.io/service-account.name']}`;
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
