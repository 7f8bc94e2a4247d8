import { refusingPreflight } from '../../checks/check.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { readObjects } from '../../cluster/objects/objects.js';
import { objectResult, type ObjectStep, planApply } from '../../cluster/objects/steps.js';
import { permissionsCheck } from '../../engine/access.js';
import type { Plan } from '../../engine/change-cluster.js';
import type { Cluster } from '../../engine/connect.js';
import { type Facts, gatherFacts } from '../../engine/facts.js';
import { type Inventory, mergeRefs } from '../../engine/inventory.js';
import { INVENTORY_MISSING, reconstructInventory } from '../../engine/lost-inventory.js';
import { hostsToSwitchOn, switchResult } from '../../engine/nodes/node-controller.js';
import { refOf } from '../../kube/paths.js';
import type { RevertOptions } from '../../plan/options.js';
import { releaseFor } from '../../releases/index.js';
import { defaultSettings } from '../../releases/settings.js';
import type { NodeResult } from '../../results.js';
import { scriptManifest } from '../../servant/job.js';
import { type JobInfo, listServantJobs } from '../../servant/observed.js';
import { abandonedSurveys } from '../../servant/survey.js';
import type { Tenants } from '../../servant/tenants.js';
import { staleAmong } from '../convert/plan.js';
import { adoptForeignConversions, nodesWithHubPod } from './foreign-conversions.js';
import { type RevertStep, revertStep, selectForRevert } from './plan-node.js';
import { planTeardown, readInstalled } from './plan-teardown.js';

export interface RevertPlan extends Plan {
  facts: Facts;
  /** Absent where yurtctl has left nothing in the cluster. */
  inventory?: Inventory;
  isInventoryStored: boolean;
  narrowed: boolean;
  /** The servant's script, if this yurtctl's is not there yet. */
  applies: ObjectStep[];
  /** What a killed `check --on-nodes` left. */
  abandoned: ObjectStep[];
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

  const [stored, jobs, withHubPod, abandoned] = await Promise.all([
    gatherFacts(reader, options.selector),
    listServantJobs(reader),
    nodesWithHubPod(reader),
    abandonedSurveys(reader),
  ]);
  const own = stored.inventory ?? (await reconstructInventory({ reader, version }, stored.nodes.items));
  if (own && !stored.inventory) warnings.push(INVENTORY_MISSING);
  const facts = await adoptForeignConversions(
    reader,
    { ...stored, inventory: own },
    withHubPod,
    defaultSettings(access.release),
  );
  const nodes = facts.nodes.items;
  const { narrowed, edge, cloud, others } = selectForRevert(options.edgeNodes, facts);
  const found = facts.inventory;
  const script = scriptManifest(version.minor);
  const [pods, liveScript, installed] = await Promise.all([
    tenants.forPlan(
      reader,
      edge.map(({ node }) => node.name),
    ),
    readObjects(reader, [refOf(script)]),
    found && !narrowed ? readInstalled(reader, found) : undefined,
  ]);
  const allSteps = edge.map(({ node, record }) =>
    revertStep(node, record, pods.get(node.name) ?? [], options.restartPods),
  );
  const steps = allSteps.filter(({ result }) => result.state === 'planned');

  const toSwitchOn = narrowed ? [] : hostsToSwitchOn(found, nodes);
  const applies = planApply(steps.length + toSwitchOn.length > 0 ? [script] : [], liveScript).filter(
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
  const teardown = inventory && installed && planTeardown(inventory, installed, remaining);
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
        ...[...applies, ...abandoned, ...(teardown?.steps ?? [])].map((step) => objectResult(step)),
      ],
      warnings,
    },
    hasWork: steps.length > 0 || staleJobs.length > 0 || abandoned.length > 0 || tearsDown,
    isInventoryStored: JSON.stringify(inventory) === JSON.stringify(stored.inventory),
    ...{ facts, inventory, narrowed, applies, abandoned, steps, cloud, staleJobs },
  };
}
