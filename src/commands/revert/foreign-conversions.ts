import { autonomyOf, type NodeInfo, recordOf } from '../../cluster/nodes/nodes.js';
import { type ForeignTool, NODE_RECORD_FORMAT, type NodeRecord } from '../../cluster/nodes/record.js';
import { appliedHashOf, readObjects } from '../../cluster/objects/objects.js';
import { mergeRefs } from '../../cluster/objects/steps.js';
import { findForeignManager, runsConversionController } from '../../components/manager/foreign.js';
import type { Facts } from '../../engine/facts.js';
import { type Inventory, INVENTORY_FORMAT } from '../../engine/inventory.js';
import type { KubeReader } from '../../kube/client.js';
import { collectionPath, describeRef, refOf } from '../../kube/paths.js';
import type { ObjectRef, Pod } from '../../kube/types.js';
import { CLASSIC_MANAGER, CLASSIC_OBJECTS } from '../../releases/classic.js';
import { EDGE_LABEL, NAMESPACE, NODE_RECORD, POOL_LABEL } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import { imageOf } from '../../settings/images.js';

/**
 * Returns the facts as if yurtctl had done what other tools did: a record on each node that they converted,
 * and their shared objects in the inventory. Revert then treats all conversions alike.
 */
export async function adoptForeignConversions(
  reader: KubeReader,
  facts: Facts,
  withHubPod: ReadonlySet<string>,
  defaults: Settings,
): Promise<Facts> {
  // The Go yurtctl's revert removes the labels first, so after a failed one only the hub's pod shows the conversion.
  const isUnexplained = (node: NodeInfo): boolean =>
    (EDGE_LABEL in node.labels || withHubPod.has(node.name)) && !recordOf(node);
  // Every run looks again until the Go yurtctl's manager is gone: an earlier run may have missed a control-plane host.
  const isUnfinished = facts.inventory?.residue.some(isClassicManager) ?? false;
  if (!isUnfinished && !facts.nodes.items.some(isUnexplained)) return facts;

  const [manager, live] = await Promise.all([findForeignManager(reader), readObjects(reader, CLASSIC_OBJECTS)]);
  const theirs = [...live.values()].filter((object) => appliedHashOf(object) === undefined).map(refOf);
  const isClassic = isUnfinished || theirs.some(isClassicManager);
  const settings = facts.inventory?.settings ?? defaults;

  const toolOf = (node: NodeInfo): ForeignTool | undefined => {
    if ((isClassic || !manager) && withHubPod.has(node.name)) return 'go-yurtctl';
    if (node.labels[EDGE_LABEL] !== 'true') return undefined;
    if (manager && POOL_LABEL in node.labels && runsConversionController(manager) && !withHubPod.has(node.name))
      return 'yurt-manager';
    if (node.conversion !== undefined) return 'node-servant';
    return isClassic ? 'go-yurtctl' : undefined;
  };
  const recordFor = (node: NodeInfo): NodeRecord | undefined => {
    const common = { format: NODE_RECORD_FORMAT, prior: { labels: {}, annotations: {} } } as const;
    const convertedBy = toolOf(node);
    if (!convertedBy)
      return isClassic && node.labels[EDGE_LABEL] === 'false'
        ? { ...common, role: 'cloud', convertedBy: 'go-yurtctl' }
        : undefined;
    const [pool = '', image] = [node.labels[POOL_LABEL], imageOf(settings, 'yurthub')];
    // The time of the conversion is unknown, so any pod may hold the hub's address.
    return {
      ...common,
      role: 'edge',
      state: 'converted',
      convertedBy,
      pool,
      autonomy: autonomyOf(node),
      hash: '',
      image,
      since: 0,
    };
  };

  const items = facts.nodes.items.map((node) => {
    const record = isUnexplained(node) ? recordFor(node) : undefined;
    return record ? { ...node, annotations: { ...node.annotations, [NODE_RECORD]: JSON.stringify(record) } } : node;
  });
  if (!isUnfinished && items.every((node, index) => node === facts.nodes.items[index])) return facts;
  const inventory: Inventory = facts.inventory ?? {
    format: INVENTORY_FORMAT,
    settings,
    objects: [],
    residue: [],
  };
  // Beside a yurt-manager, objects of these names may be that manager's.
  const ownsShared = isClassic && !manager;
  const residue = mergeRefs(inventory.residue, ownsShared ? theirs : []);
  const switchedOff = [...(inventory.nodeControllerOff ?? []), ...(ownsShared ? await hostsSwitchedOff(reader) : [])];
  const nodeControllerOff = switchedOff.length > 0 ? [...new Set(switchedOff)] : undefined;
  return { ...facts, nodes: { ...facts.nodes, items }, inventory: { ...inventory, residue, nodeControllerOff } };
}

export function isClassicManager(ref: ObjectRef): boolean {
  return describeRef(ref) === describeRef(CLASSIC_MANAGER);
}

/** Returns the nodes that run the hub as a static pod, whose mirror pod is named after the pod and its node. */
export async function nodesWithHubPod(reader: KubeReader): Promise<Set<string>> {
  const hostOfHub = ({ metadata, spec }: Pod): string | undefined =>
    metadata.name === `yurt-hub-${spec?.nodeName ?? ''}` ? spec?.nodeName : undefined;
  const path = collectionPath({ apiVersion: 'v1', kind: 'Pod', namespace: NAMESPACE });
  return new Set((await reader.list(path, { labelSelector: 'k8s-app=yurt-hub' }, hostOfHub)).items);
}

/** From v0.4.1 the Go yurtctl put `-nodelifecycle,` at the start of kube-controller-manager's list of controllers. */
async function hostsSwitchedOff(reader: KubeReader): Promise<string[]> {
  const host = ({ spec }: Pod): string | undefined => {
    const words = spec?.containers.flatMap(({ command = [], args = [] }) => [...command, ...args]) ?? [];
    return words.some((word) => word.startsWith('--controllers=-nodelifecycle,')) ? spec?.nodeName : undefined;
  };
  const path = collectionPath({ apiVersion: 'v1', kind: 'Pod', namespace: NAMESPACE });
  return (await reader.list(path, { labelSelector: 'component=kube-controller-manager' }, host)).items;
}
