import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { skipped } from '../engine/nodes/node-rollout.js';
import { isFormer } from '../engine/objects/daemon-sets.js';
import { groupOf, type TrialSubject } from '../engine/pace/trials.js';
import type { NodeResult } from '../results.js';
import type { ConvertObservation } from './observe.js';
import { type ConvertStep, convertStep } from './plan-node.js';
import { moveOf } from './targets/edge-targets.js';
import { subjectOf, type TrialStatus, trialStatusOf } from './trial/gate.js';

/** The trial status of each canary group: a hub configuration and platform that some node is to get. */
export type Groups = ReadonlyMap<string, TrialStatus & { subject: TrialSubject }>;

/** Decides for each node whether it goes now, and whose canaries it waits for. */
export function planNodes(
  { facts, cloud, leftAlone, targets, pods, daemons, inventoryExtras: notes, options, now }: ConvertObservation,
  cloudToLabel: readonly NodeInfo[],
): { allSteps: ConvertStep[]; results: NodeResult[]; groups: Groups } {
  const { restartPods, schedule, canary } = options;
  const evidence = { nodes: facts.nodes.items, trials: notes.trials };
  const groups = new Map<string, TrialStatus & { subject: TrialSubject }>();
  const trialStatusFor = (subject: TrialSubject): TrialStatus => {
    const known = groups.get(groupOf(subject)) ?? { ...trialStatusOf(subject, evidence, options), subject };
    groups.set(groupOf(subject), known);
    return known;
  };

  const allSteps = targets.map((target): ConvertStep => {
    const { node, record, needsServant } = target;
    const step = convertStep(target, pods.get(node.name) ?? [], restartPods, daemons.get(node.name));
    if (step.result.state !== 'planned') return step;
    const where = { pool: step.site || undefined, changes: moveOf(target) };
    const closed = schedule?.whyNot(step.site, now);
    if (closed) return { ...step, result: { ...skipped(node.name, closed), ...where } };

    const subject = subjectOf(target);
    const trialStatus = needsServant || record?.awaited ? trialStatusFor(subject) : undefined;
    if (trialStatus?.skipReason)
      return {
        ...step,
        result: { name: node.name, role: 'edge', state: 'not-started', ...trialStatus.skipReason, ...where },
      };
    if (trialStatus && trialStatus.passed < canary) return { ...step, canaryGroup: groupOf(subject) };
    // Canary results for pod replacements are not recorded, so each run picks its own canaries for those.
    const hasPodsAtStake =
      record?.awaited ?? step.daemons?.outdated[0] ?? step.daemons?.unproven[0] ?? step.daemons?.leaving.find(isFormer);
    return { ...step, canaryGroup: hasPodsAtStake && `pods ${node.platform}` };
  });
  const cloudResults = cloud.map((node): NodeResult => ({
    name: node.name,
    role: 'cloud',
    state: cloudToLabel.includes(node) ? 'planned' : 'unchanged',
  }));
  return { allSteps, groups, results: [...cloudResults, ...leftAlone, ...allSteps.map(({ result }) => result)] };
}
