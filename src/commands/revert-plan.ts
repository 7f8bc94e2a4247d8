import { permissionsCheck } from '../checks/access.js';
import { refusingPreflight } from '../checks/check.js';
import { NODE_POOL_CRD } from '../checks/convert.js';
import { type Facts, gatherFacts } from '../cluster/facts.js';
import { type Inventory, mergeRefs } from '../cluster/inventory.js';
import type { NodeInfo } from '../cluster/nodes.js';
import { readObjects } from '../cluster/objects.js';
import type { KubeReader } from '../kube/client.js';
import { describeRef, objectPath, refOf } from '../kube/paths.js';
import type { ObjectRef } from '../kube/types.js';
import { edgeRecordOf } from '../plan/edge-targets.js';
import { objectResult, type ObjectStep, planApply, planDelete } from '../plan/objects.js';
import type { RevertOptions } from '../plan/options.js';
import { type RevertStep, revertStep, selectForRevert } from '../plan/revert-nodes.js';
import { isForeignEdge } from '../plan/roles.js';
import { NODE_CONTROLLER_BINDING } from '../releases/classic.js';
import { releaseFor, releaseNamed } from '../releases/index.js';
import { POOL_LABEL } from '../releases/keys.js';
import { defaultSettings } from '../releases/settings.js';
import type { NodeResult } from '../results.js';
import { scriptManifest } from '../servant/job.js';
import { type JobInfo, listServantJobs } from '../servant/observed.js';
import { sample } from '../text.js';
import type { Tenants } from '../servant/tenants.js';
import type { Plan } from './change-cluster.js';
import { readComponents } from './components.js';
import type { Cluster } from './context.js';
import { staleAmong } from './convert-plan.js';
import { adoptForeignConversions, isClassicManager } from './foreign-conversions.js';
import { INVENTORY_MISSING, reconstructInventory } from './lost-inventory.js';
import { hostsToSwitchOn, switchResult } from './node-controller.js';

export interface RevertPlan extends Plan {
  facts: Facts;
  /** Absent where yurtctl has left nothing in the cluster. */
  inventory?: Inventory;
  isInventoryStored: boolean;
  narrowed: boolean;
  /** The servant's script, if this yurtctl's is not there yet. */
  applies: ObjectStep[];
  steps: RevertStep[];
  cloud: NodeInfo[];
  staleJobs: JobInfo[];
}

export async function planRevert(
  { reader, version }: Cluster,
  options: RevertOptions,
  tenants: Tenants,
): Promise<RevertPlan> {
  // No version check: whatever the cluster has been upgraded to, it must be possible to go back.
  const access = { reader, version, command: 'revert', release: releaseFor(version.minor) } as const;
  const warnings = await refusingPreflight(options.ignoredChecks)([permissionsCheck], access);

  const [stored, jobs] = await Promise.all([gatherFacts(reader, options.selector), listServantJobs(reader)]);
  const own = stored.inventory ?? (await reconstructInventory({ reader, version }, stored.nodes.items));
  if (own && !stored.inventory) warnings.push(INVENTORY_MISSING);
  const facts = await adoptForeignConversions(reader, { ...stored, inventory: own }, defaultSettings(access.release));
  const nodes = facts.nodes.items;
  const { narrowed, edge, cloud, others } = selectForRevert(options.edgeNodes, facts);
  const pods = await tenants.forPlan(
    reader,
    edge.map(({ node }) => node.name),
  );
  const allSteps = edge.map(({ node, record }) =>
    revertStep(node, record, pods.get(node.name) ?? [], options.restartPods),
  );
  const steps = allSteps.filter(({ result }) => result.state === 'planned');

  const found = facts.inventory;
  const toSwitchOn = narrowed ? [] : hostsToSwitchOn(found, nodes);
  const script = steps.length + toSwitchOn.length > 0 ? [scriptManifest(version.minor)] : [];
  const applies = planApply(script, await readObjects(reader, script.map(refOf))).filter(
    ({ action }) => action === 'create',
  );
  const inventory = found && {
    ...found,
    objects: mergeRefs(
      found.objects,
      applies.map(({ ref }) => ref),
    ),
  };

  const reverted = new Set(steps.map(({ node }) => node.name));
  const remaining = nodes.filter(({ name }) => !reverted.has(name));
  const teardown = inventory && !narrowed ? await planTeardown(reader, inventory, remaining) : undefined;
  if (teardown?.blockedBy) warnings.push(teardown.blockedBy);
  const tearsDown = teardown !== undefined && teardown.blockedBy === undefined;

  const staleJobs = staleAmong(jobs, nodes, [...cloud, ...others]);
  const cloudResults = cloud.map(({ name }): NodeResult => ({
    name,
    role: 'cloud',
    state: tearsDown ? 'planned' : 'unchanged',
  }));
  return {
    forecast: {
      release: inventory?.settings.release,
      changes: [],
      nodes: [...cloudResults, ...others, ...allSteps.map(({ result }) => result)],
      objects: [
        ...(tearsDown ? toSwitchOn : []).map((node) => switchResult(node, 'on')),
        ...[...applies, ...(teardown?.steps ?? [])].map((step) => objectResult(step)),
      ],
      warnings,
    },
    hasWork: steps.length > 0 || staleJobs.length > 0 || tearsDown,
    isInventoryStored: JSON.stringify(inventory) === JSON.stringify(stored.inventory),
    ...{ facts, inventory, narrowed, applies, steps, cloud, staleJobs },
  };
}

/** What becomes of the shared components, given the nodes as they are once this run has done its part. */
export async function planTeardown(
  reader: KubeReader,
  { objects, residue, settings }: Inventory,
  nodes: readonly NodeInfo[],
): Promise<{ steps: ObjectStep[]; blockedBy?: string }> {
  const live = await readComponents(reader, releaseNamed(settings.release), [...objects, ...residue]);
  const steps = planDelete(objects, residue, live);
  const keep = (step: ObjectStep, message: string): ObjectStep => ({ ...step, action: 'keep', message });

  // A node that another tool converted depends on us only if we would delete the manager or the hubs' rights.
  const othersDependOnUs = [...objects, ...residue].some(({ name }) => /^yurt-(hub|(controller-)?manager)$/.test(name));
  const dependents = nodes.filter((node) => edgeRecordOf(node) || (othersDependOnUs && isForeignEdge(node)));
  if (dependents.length > 0) {
    const blockedBy = `The shared components stay, because edge nodes still need them: ${sample(dependents.map(({ name }) => name))}.`;
    return { steps: steps.map((step) => keep(step, 'edge nodes still need it')), blockedBy };
  }

  const inhabited = new Set(nodes.filter(isForeignEdge).map(({ labels }) => labels[POOL_LABEL]));
  const spared = steps.map((step) =>
    step.ref.kind === 'NodePool' && inhabited.has(step.ref.name) ? keep(step, 'other nodes have joined it') : step,
  );
  const deleted = new Set(spared.filter(({ action }) => action === 'delete').map(({ ref }) => describeRef(ref)));
  const lastingPools = [...live].filter(([key, { kind }]) => kind === 'NodePool' && !deleted.has(key));
  const message = `it holds NodePools that yurtctl did not make: ${sample(lastingPools.map(([, pool]) => pool.metadata.name))}`;
  const deletes = spared.map((step) =>
    step.ref.name === NODE_POOL_CRD.name && lastingPools.length > 0 ? keep(step, message) : step,
  );
  return { steps: [...(await planClassicRepairs(reader, residue)), ...deletes] };
}

async function planClassicRepairs(reader: KubeReader, residue: readonly ObjectRef[]): Promise<ObjectStep[]> {
  const ref = refOf(NODE_CONTROLLER_BINDING);
  if (!residue.some(isClassicManager) || (await reader.find(objectPath(ref)))) return [];
  return [{ ref, action: 'create', desired: NODE_CONTROLLER_BINDING, message: 'the Go yurtctl deleted it' }];
}
