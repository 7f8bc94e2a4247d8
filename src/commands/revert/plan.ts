import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { mergeRefs, objectResult, type ObjectStep, planApply } from '../../cluster/objects/steps.js';
import type { Plan } from '../../engine/change-cluster.js';
import type { Facts } from '../../engine/facts.js';
import type { Inventory } from '../../engine/inventory.js';
import { hostsToSwitchOn, switchResult } from '../../engine/nodes/node-controller.js';
import { editResult } from '../../engine/objects/edits.js';
import type { RunOptions } from '../../engine/options.js';
import type { NodeResult } from '../../results.js';
import { type JobInfo, staleAmong } from '../../servant/observed.js';
import type { RevertObservation } from './observe.js';
import { type RevertStep, revertStep } from './plan-node.js';
import { planTeardown } from './plan-teardown.js';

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

export function planRevert(observed: RevertObservation, options: RunOptions): RevertPlan {
  const { facts, narrowed, edge, cloud, others, pods, script, liveScript, installed, jobs, abandoned } = observed;
  const [nodes, found, warnings] = [facts.nodes.items, facts.inventory, [...observed.warnings]];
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
        ...(tearsDown ? observed.edits : []).map((step) => editResult(step)),
        ...[...applies, ...abandoned, ...(teardown?.steps ?? [])].map((step) => objectResult(step)),
      ],
      warnings,
    },
    hasWork: steps.length > 0 || staleJobs.length > 0 || abandoned.length > 0 || tearsDown,
    isInventoryStored: JSON.stringify(inventory) === JSON.stringify(observed.stored),
    ...{ facts, inventory, narrowed, applies, abandoned, steps, cloud, staleJobs },
  };
}
