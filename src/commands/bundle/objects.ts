import { mapConcurrently } from '../../async.js';
import type { Archive } from '../../cli/bundle/archive.js';
import { tableLines } from '../../cli/screen.js';
import { LOCK } from '../../cluster/lock.js';
import { HOLDS } from '../../cluster/nodes/holds.js';
import { listPools, readObjects } from '../../cluster/objects/objects.js';
import { mergeRefs } from '../../cluster/objects/steps.js';
import { listPodsOf } from '../../cluster/pods/pods.js';
import { mapValues } from '../../collections.js';
import { findForeignManager } from '../../components/manager/foreign.js';
import { INVENTORY, readInventory } from '../../engine/inventory.js';
import type { KubeReader } from '../../kube/client.js';
import { collectionPath } from '../../kube/paths.js';
import type { Event, Job, Labels, Manifest, Metadata, ObjectRef, Pod } from '../../kube/types.js';
import { APP_NAME, NAMESPACE, SERVANT_APP } from '../../releases/keys.js';
import { JOBS, SERVANTS } from '../../servant/observed.js';

const MOST_EVENTS = 2000;
// Longer ConfigMap values are left out. Only the add-ons' programs are that long.
const LONGEST_VALUE = 20_000;

/** Adds yurtctl's objects and their events. Returns the components' pods; for a DaemonSet, only those on `nodes`. */
export async function addObjects(archive: Archive, reader: KubeReader, nodes: ReadonlySet<string>): Promise<Pod[]> {
  const inventory = await archive.attempt('the inventory', () => readInventory(reader));
  if (inventory) archive.addData('inventory.json', inventory);
  const manager = await archive.attempt('the manager', () => findForeignManager(reader));
  const refs: ObjectRef[] = mergeRefs(
    [INVENTORY, HOLDS, LOCK, ...[...nodes].map((name) => ({ apiVersion: 'v1', kind: 'Node', name }))],
    [
      ...(manager
        ? [{ apiVersion: 'apps/v1', kind: 'Deployment', namespace: manager.namespace, name: 'yurt-manager' }]
        : []),
      ...(inventory?.objects ?? []),
      ...(inventory?.residue ?? []),
    ],
  );
  const objects = await readEach(archive, reader, refs);
  const workloads = objects.filter(({ apiVersion }) => apiVersion === 'apps/v1');
  const pods = await mapConcurrently(workloads, reader.concurrency, async (workload) => {
    const ifWanted = (pod: Pod): Pod | undefined =>
      workload.kind !== 'DaemonSet' || nodes.has(pod.spec?.nodeName ?? '') ? pod : undefined;
    return (
      (await archive.attempt(`the pods of ${workload.metadata.name}`, () => listPodsOf(reader, workload, ifWanted))) ??
      []
    );
  });
  const servants = (await archive.attempt('the servant Jobs', () => readServants(reader, nodes))) ?? [];
  const all = [...objects, ...pods.flat().map((pod) => ({ apiVersion: 'v1', kind: 'Pod', ...pod })), ...servants];
  for (const object of all) {
    const { namespace, name } = object.metadata;
    archive.addData(
      `objects/${object.kind}/${namespace ? `${namespace}.` : ''}${name.replaceAll(':', '_')}.yaml`,
      fitToShare(object),
    );
  }
  await archive.attempt('the events', () => addEvents(archive, reader, all));
  return pods.flat();
}

/** Reads the objects one by one, but NodePools with a single list, because a fleet may have one for every site. */
async function readEach(archive: Archive, reader: KubeReader, refs: readonly ObjectRef[]): Promise<Manifest[]> {
  const isPool = ({ kind }: ObjectRef): boolean => kind === 'NodePool';
  const found = await mapConcurrently(
    refs.filter((ref) => !isPool(ref)),
    reader.concurrency,
    async (ref) => {
      const live = await archive.attempt(`${ref.kind} ${ref.name}`, () => readObjects(reader, [ref]));
      return [...(live?.values() ?? [])];
    },
  );
  const pools = refs.filter(isPool);
  const [first] = pools;
  const listed = first && (await archive.attempt('the NodePools', () => listPools(reader, first.apiVersion)));
  const names = new Set(pools.map(({ name }) => name));
  return [...found.flat(), ...(listed ?? []).filter(({ metadata }) => names.has(metadata.name))];
}

async function readServants(reader: KubeReader, nodes: ReadonlySet<string>): Promise<Manifest[]> {
  const pods = { apiVersion: 'v1', kind: 'Pod', namespace: NAMESPACE };
  const lists = await Promise.all([
    reader.list(collectionPath(JOBS), SERVANTS, (job: Job) =>
      nodes.has(job.spec?.template.spec?.nodeName ?? '')
        ? { ...job, apiVersion: JOBS.apiVersion, kind: JOBS.kind }
        : undefined,
    ),
    reader.list(collectionPath(pods), SERVANTS, (pod: Pod) =>
      nodes.has(pod.spec?.nodeName ?? '') ? { ...pod, apiVersion: 'v1', kind: 'Pod' } : undefined,
    ),
  ]);
  return lists.flatMap(({ items }): Manifest[] => items);
}

/** Trims an object for the bundle. A Secret keeps only its key names, as even its annotations may copy its data. */
function fitToShare({ apiVersion, kind, metadata, ...rest }: Manifest): object {
  const data = (rest.data ?? {}) as Labels;
  const { name, namespace, creationTimestamp } = metadata;
  if (kind === 'Secret' || (kind === 'ConfigMap' && metadata.labels?.[APP_NAME] === SERVANT_APP))
    return {
      apiVersion,
      kind,
      metadata: { name, namespace, creationTimestamp },
      type: rest.type,
      keys: Object.keys(data),
    };
  const lean: Metadata = { ...metadata, managedFields: undefined };
  const brief = (value: string): string => (value.length > LONGEST_VALUE ? `(${value.length} characters)` : value);
  return {
    apiVersion,
    kind,
    metadata: lean,
    ...rest,
    ...(kind === 'ConfigMap' && { data: mapValues(data, brief), binaryData: undefined }),
  };
}

async function addEvents(archive: Archive, reader: KubeReader, objects: readonly Manifest[]): Promise<void> {
  const names = new Set(objects.map(({ kind, metadata }) => `${kind}/${metadata.name}`));
  const rowOf = ({ involvedObject: { kind = '', name = '' }, ...event }: Event): string[] | undefined => {
    // Events of pods and Jobs that no longer exist are recognised by the name's prefix.
    if (!names.has(`${kind}/${name}`) && !(kind !== 'Node' && name.startsWith('yurt'))) return undefined;
    const time = event.lastTimestamp ?? event.eventTime ?? event.metadata.creationTimestamp ?? '';
    return [
      time,
      event.type ?? '',
      `${kind}/${name}`,
      event.reason ?? '',
      String(event.count ?? 1),
      archive.redactor.text(event.message ?? ''),
    ];
  };
  const lists = await Promise.all([
    reader.list(collectionPath({ apiVersion: 'v1', kind: 'Event', namespace: NAMESPACE }), {}, rowOf),
    reader.list('/api/v1/events', { fieldSelector: 'involvedObject.kind=Node' }, rowOf),
  ]);
  const rows = lists.flatMap(({ items }) => items).sort();
  const table = tableLines([['TIME', 'TYPE', 'OBJECT', 'REASON', 'COUNT', 'MESSAGE'], ...rows.slice(-MOST_EVENTS)]);
  archive.addText('events.txt', `${table.join('\n')}\n`);
}
