import { mapConcurrently } from '../../async.js';
import { edgeRecordOf, isForeignEdge } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { listInstances, type LiveObjects } from '../../cluster/objects/objects.js';
import { type ObjectStep, planDelete } from '../../cluster/objects/steps.js';
import { NODE_POOL_CRD } from '../../components/pools/index.js';
import type { Inventory } from '../../engine/inventory.js';
import { readComponents } from '../../engine/objects/install.js';
import type { KubeReader } from '../../kube/client.js';
import { describeRef, groupOf, refOf } from '../../kube/paths.js';
import type { CustomResourceDefinition, Manifest, ObjectRef } from '../../kube/types.js';
import { NODE_CONTROLLER_BINDING } from '../../releases/classic.js';
import { releaseNamed } from '../../releases/index.js';
import { POOL_LABEL } from '../../releases/keys.js';
import { shortList } from '../../text.js';
import { isClassicManager } from './foreign-conversions.js';
import type { PoolsInUse } from './pools-in-use.js';

const BINDING = refOf(NODE_CONTROLLER_BINDING);

const isCrd = ({ kind }: { kind: string }): boolean => kind === 'CustomResourceDefinition';
const definitionIn = (crd: Manifest): CustomResourceDefinition['spec'] => crd.spec as CustomResourceDefinition['spec'];

/** Reads all that planTeardown looks at: what the inventory lists, and every object of the kinds that it defines. */
export async function readInstalled(
  reader: KubeReader,
  { objects, residue, settings }: Inventory,
): Promise<LiveObjects> {
  const refs = [...objects, ...residue, ...(residue.some(isClassicManager) ? [BINDING] : [])];
  const live = await readComponents(reader, releaseNamed(settings.release), refs);
  // readComponents has already read the NodePools.
  const crds = [...live.values()].filter((object) => isCrd(object) && object.metadata.name !== NODE_POOL_CRD.name);
  const instances = (await mapConcurrently(crds, reader.concurrency, (crd) => listInstances(reader, crd))).flat();
  return new Map([...live, ...instances.map((object) => [describeRef(refOf(object)), object] as const)]);
}

/** Plans the removal of the shared components. `nodes` are the nodes as they will be after this run's reverts. */
export function planTeardown(
  { objects, residue }: Inventory,
  live: LiveObjects,
  nodes: readonly NodeInfo[],
  { ofAppSets }: PoolsInUse,
): { steps: ObjectStep[]; blockedBy?: string } {
  const steps = planDelete(objects, residue, live);
  const keep = (step: ObjectStep, message: string): ObjectStep => ({ ...step, action: 'keep', message });

  // A node that another tool converted depends on us only if we would delete the manager or the hubs' rights.
  const othersDependOnUs = [...objects, ...residue].some(({ name }) => /^yurt-(hub|(controller-)?manager)$/.test(name));
  const dependents = nodes.filter((node) => edgeRecordOf(node) || (othersDependOnUs && isForeignEdge(node)));
  if (dependents.length > 0) {
    const blockedBy = `The shared components stay, because edge nodes still need them: ${shortList(dependents.map(({ name }) => name))}.`;
    return { steps: [], blockedBy };
  }

  const inhabited = new Set(nodes.filter(isForeignEdge).map(({ labels }) => labels[POOL_LABEL]));
  const spared = steps.map((step) => {
    if (step.ref.kind !== 'NodePool') return step;
    if (ofAppSets.has(step.ref.name)) return keep(step, 'a YurtAppSet has a workload in it');
    return inhabited.has(step.ref.name) ? keep(step, 'other nodes have joined it') : step;
  });
  const deleted = new Set(spared.filter(({ action }) => action === 'delete').map(({ ref }) => describeRef(ref)));
  const lasting = [...live].flatMap(([key, object]) => (deleted.has(key) ? [] : [object]));
  const deletes = spared.map((step) => {
    if (step.action !== 'delete' || !step.live || !isCrd(step.ref)) return step;
    const { group, names } = definitionIn(step.live);
    const held = lasting.filter(({ apiVersion, kind }) => groupOf(apiVersion) === group && kind === names.kind);
    const heldNames = shortList(held.map(({ metadata }) => metadata.name));
    return held.length > 0
      ? keep(step, `it holds ${names.kind} objects that yurtctl did not make: ${heldNames}`)
      : step;
  });
  return { steps: [...planClassicRepairs(residue, live), ...deletes] };
}

function planClassicRepairs(residue: readonly ObjectRef[], live: LiveObjects): ObjectStep[] {
  if (!residue.some(isClassicManager) || live.has(describeRef(BINDING))) return [];
  return [{ ref: BINDING, action: 'create', desired: NODE_CONTROLLER_BINDING, message: 'the Go yurtctl deleted it' }];
}
