import { describeScope, isPlaced, type NewHold } from '../../cluster/nodes/holds.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { mergeRefs, objectResult, type ObjectStep, planApply } from '../../cluster/objects/steps.js';
import type { Plan } from '../../engine/change-cluster.js';
import type { Facts } from '../../engine/facts.js';
import type { Inventory } from '../../engine/inventory.js';
import { scopeOf, unlessPlaced } from '../../engine/nodes/holding.js';
import { hostsToSwitchOn, switchResult } from '../../engine/nodes/node-controller.js';
import { warnOfHolds } from '../../engine/nodes/selection.js';
import { proxyResult } from '../../engine/objects/proxy-config.js';
import type { NodeResult } from '../../results.js';
import { type JobInfo, staleAmong } from '../../servant/observed.js';
import type { RevertObservation } from './observe.js';
import type { RevertOptions } from './options.js';
import { type RevertStep, revertStep } from './plan-node.js';
import { planTeardown } from './plan-teardown.js';
import { keepsPoolLabel, warnOfPoolLabels } from './pools-in-use.js';
import { warnOfCrossing } from './site-only.js';

export interface RevertPlan extends Plan {
  facts: Facts;
  options: RevertOptions;
  /** Undefined if yurtctl has left nothing in the cluster. */
  inventory?: Inventory;
  isInventoryStored: boolean;
  narrowed: boolean;
  /** The step that creates the servant's script, if this yurtctl's is not in the cluster yet. */
  applies: ObjectStep[];
  /** The steps that delete what a killed `check --on-nodes` left. */
  abandoned: ObjectStep[];
  steps: RevertStep[];
  cloud: NodeInfo[];
  staleJobs: JobInfo[];
  noted: NodeInfo[];
  /** The hold to place. Undefined if none is needed, or it exists already. */
  hold?: NewHold;
}

const DEFAULT_REASON = 'reverted with --hold';
const AUTOMATIC_REASON = 'reverted, until a convert selects it';

export function planRevert(observed: RevertObservation): RevertPlan {
  const { facts, narrowed, edge, cloud, others, pods, script, liveScript, installed, jobs, abandoned } = observed;
  const { held, noted, options } = observed;
  const [nodes, found, warnings] = [facts.nodes.items, facts.inventory, [...observed.warnings]];
  const allSteps = edge.map(({ node, record }) => {
    const own = pods.get(node.name) ?? [];
    const keepsPool = keepsPoolLabel(node, record, own, observed.poolsInUse);
    return { ...revertStep(node, record, own, options, observed.now), keepsPool };
  });
  const steps = allSteps.filter(({ result }) => result.state === 'planned');

  const toSwitchOn = narrowed ? [] : hostsToSwitchOn(found, nodes);
  const applies = planApply(steps.length + toSwitchOn.length > 0 ? [script] : [], liveScript).filter(
    ({ action }) => action === 'create',
  );
  const inventory = found && {
    ...found,
    // `join` writes its record and then reads this flag; revert does the reverse. So one always sees the other.
    isLeaving: narrowed ? found.isLeaving : (true as const),
    objects: mergeRefs(
      found.objects,
      applies.map(({ ref }) => ref),
    ),
  };

  const reverted = new Set(steps.map(({ node }) => node.name));
  const remaining = nodes.filter(({ name }) => !reverted.has(name));
  const teardown = inventory && installed && planTeardown(inventory, installed, remaining, observed.poolsInUse);
  if (teardown?.blockedBy) warnings.push(teardown.blockedBy);
  const hold = options.hold ? requestedHold(facts, options) : automaticHold(observed);
  warnings.push(...holdWarnings(observed, steps, teardown?.blockedBy !== undefined));
  warnings.push(...warnOfPoolLabels(steps.filter(({ keepsPool }) => keepsPool).map(({ node }) => node.name)));
  if (steps.length > 0) warnings.push(...warnOfCrossing(observed.siteOnly));
  const tearsDown = teardown !== undefined && teardown.blockedBy === undefined;

  const staleJobs = staleAmong(jobs, nodes, [...cloud, ...others]);
  const cloudResults = cloud.map(({ name }): NodeResult => ({
    name,
    role: 'cloud',
    state: tearsDown ? 'planned' : 'unchanged',
  }));
  return {
    planSummary: {
      release: inventory?.settings.release,
      changes: hold ? [{ setting: 'hold', to: describeScope(hold) }] : [],
      nodes: [...cloudResults, ...others, ...held, ...allSteps.map(({ result }) => result)],
      objects: [
        ...(tearsDown ? toSwitchOn : []).map((node) => switchResult(node, 'on')),
        ...(tearsDown && observed.isProxyConfigEdited ? [proxyResult()] : []),
        ...[...applies, ...abandoned, ...(teardown?.steps ?? [])].map((step) => objectResult(step)),
      ],
      warnings,
      places: facts.places,
    },
    hasWork: [steps, staleJobs, abandoned, noted].some(({ length }) => length > 0) || tearsDown || hold !== undefined,
    isInventoryStored: JSON.stringify(inventory) === JSON.stringify(observed.stored),
    ...{ facts, options, inventory, narrowed, applies, abandoned, steps, cloud, staleJobs, noted, hold },
  };
}

/** Returns the hold that --hold asks for, unless it exists. A rerun without --reason keeps the earlier reason. */
function requestedHold(facts: Facts, options: RevertOptions): NewHold | undefined {
  if (options.rolloutState?.hasDecided) return undefined;
  const hold = { ...scopeOf(facts, options), reason: options.reason ?? DEFAULT_REASON, reverts: true };
  const reverting = facts.holds.filter(({ reverts, isUntilSelected }) => reverts && !isUntilSelected);
  return options.reason === undefined && isPlaced(reverting, hold) ? undefined : unlessPlaced(facts.holds, hold);
}

/** Returns the hold that a revert of some nodes places by itself, or a scheduled convert would take them again. */
function automaticHold({ facts, narrowed, edge, others }: RevertObservation): NewHold | undefined {
  if (!narrowed || edge.length === 0 || facts.areHoldsUnread) return undefined;
  const plain = others.filter(({ role, state }) => role === 'edge' && state === 'unchanged');
  const nodes = [...edge.map(({ node }) => node), ...plain].flatMap(({ name }): NewHold['nodes'] => {
    const { hold, pool = '' } = facts.places.get(name) ?? {};
    return hold?.reverts ? [] : [[name, pool]];
  });
  if (nodes.length === 0) return undefined;
  return { reason: AUTOMATIC_REASON, nodes, pools: [], fleet: false, reverts: true, isUntilSelected: true };
}

function holdWarnings(
  { facts, narrowed, options: { hold } }: RevertObservation,
  steps: readonly RevertStep[],
  isUnfinished: boolean,
): string[] {
  const names = steps.map(({ node }) => node.name);
  const overruled = names.filter((name) => !facts.places.get(name)?.hold?.reverts);
  const isUndoable = !narrowed && isUnfinished && !hold && names.some((name) => !facts.places.get(name)?.hold);
  const areLeft =
    !narrowed &&
    !isUnfinished &&
    !hold &&
    facts.inventory &&
    facts.holds.some(({ isUntilSelected }) => !isUntilSelected);
  return [
    ...warnOfHolds(facts, overruled),
    ...(isUndoable ? ['A convert would take the reverted nodes again. To keep it from that, add --hold.'] : []),
    ...(areLeft ? ['The holds stay until they are ended. `yurtctl status` lists them.'] : []),
  ];
}
