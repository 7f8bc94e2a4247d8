import { isDeepStrictEqual } from 'node:util';
import { edgeRecordOf } from '../cluster/nodes/conversion.js';
import type { Hold } from '../cluster/nodes/holds.js';
import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { fieldChanges } from '../cluster/objects/difference.js';
import { isWrite, mergeRefs, objectResult, type ObjectStep, planDelete } from '../cluster/objects/steps.js';
import { renderComponents } from '../components/render.js';
import type { Plan } from '../engine/change-cluster.js';
import type { Facts } from '../engine/facts.js';
import { type Inventory, INVENTORY_FORMAT, inventoryFields } from '../engine/inventory.js';
import { hasFailureNote } from '../engine/nodes/failures.js';
import { switchResult } from '../engine/nodes/node-controller.js';
import { isAnyComponentDown } from '../engine/objects/health.js';
import { planRetirement } from '../engine/objects/superseded.js';
import { paceChanges } from '../engine/pace/recorded.js';
import type { Pilot } from '../engine/pilot.js';
import { describeRef } from '../kube/paths.js';
import type { ObjectRef } from '../kube/types.js';
import { VERSION } from '../package.js';
import { scriptManifest } from '../servant/job.js';
import { type JobInfo, staleAmong } from '../servant/observed.js';
import { planApproverLockdown, planComponents } from './components.js';
import { planPrunes } from './daemons/plan.js';
import { versionChange } from './defaults.js';
import { fleetWarnings, warnOfMove } from './fleet-warnings.js';
import { changesOfHolds } from './holds.js';
import type { ConvertObservation } from './observe.js';
import type { ConvertOptions } from './options.js';
import { pilotChange } from './pilot.js';
import { type ConvertStep, needsCloudLabel, poolsInUse, rolloutRankOf, warnOfEmptiedPools } from './plan-node.js';
import { type Groups, planNodes } from './plan-rollout.js';
import { settingWarnings } from './settings.js';
import { nodesToTrust } from './targets/roles.js';
import { trialsFor } from './trial/gate.js';

export interface ConvertPlan extends Plan {
  facts: Facts;
  options: ConvertOptions;
  /** The inventory to store before anything else is changed. */
  inventory: Inventory;
  cloudToLabel: NodeInfo[];
  /** The names of the nodes in `cloudToLabel` that also get the trusted label. */
  toTrust: ReadonlySet<string>;
  pools: string[];
  applies: ObjectStep[];
  prunes: ObjectStep[];
  /** Objects to delete after the rollout, if no pod needs them by then. */
  lastPrunes: ObjectStep[];
  /** The approver's update for after the rollout, applied if every host then signs its own hub's certificate. */
  approverLockdown: ObjectStep[];
  /** The hubs' former objects, where this run is to move the last hub that reads them. */
  formerHubObjects?: ObjectRef[];
  /** The fleet still has the webhook or kube-proxy edit that the site agent replaces. The rollout may retire it. */
  hasSuperseded: boolean;
  /** A yurt-manager that someone else installed, which has to be ready too. */
  alsoAwaited: ObjectRef[];
  /** The nodes whose stock node lifecycle controller is to be switched off. */
  toSwitchOff: string[];
  nodeSteps: ConvertStep[];
  /** The nodes that a servant runs on. */
  toConvert: NodeInfo[];
  staleJobs: JobInfo[];
  /** Nodes that --edge-nodes names and that need no change, so their last-failure annotation is removed. */
  failuresToClear: NodeInfo[];
  canaryGroups: Groups;
  /** The pilot that was under way before this run. */
  replacedPilot?: Pilot;
  /** The holds as the cluster has them now. `facts.holds` are as the run is to leave them. */
  storedHolds: readonly Hold[];
}

export function planConvert(observed: ConvertObservation): ConvertPlan {
  const { facts, options, storedHolds, found, release, settings, move, cloud, live, foreignManager, pilots } = observed;
  const nodes = facts.nodes.items;
  const changes = [
    ...versionChange(found),
    ...observed.changes,
    ...observed.accepted,
    ...pilotChange(found, settings, pilots),
    ...paceChanges(found?.pace, observed.inventoryExtras.pace),
    ...changesOfHolds(storedHolds, facts.holds),
  ];
  const given = options.settings;

  const toTrust = nodesToTrust(cloud, options, settings, found);
  const cloudToLabel = cloud.filter((node) => needsCloudLabel(node) || toTrust.has(node.name));
  const { allSteps, results, groups } = planNodes(observed, cloudToLabel);
  const steps = allSteps
    .filter(({ result }) => result.state === 'planned')
    .sort((a, b) => rolloutRankOf(a) - rolloutRankOf(b));
  const toConvert = steps.filter(({ needsServant }) => needsServant).map(({ node }) => node);
  const toSwitchOff = observed.controllerManagers
    .filter(({ node, runsNodeController }) => runsNodeController && node.ready)
    .map(({ node }) => node.name);
  const idle = [...cloud, ...allSteps.filter(({ needsServant }) => !needsServant).map(({ node }) => node)];
  const staleJobs = staleAmong(observed.jobs, nodes, idle);
  const unchanged = options.edgeNodes ? allSteps.filter(({ result }) => result.state === 'unchanged') : [];
  const recovered = unchanged.map(({ node }) => node).filter(hasFailureNote);

  const awaited = options.awaitsNodes ? [settings.nodePool] : (options.file?.pools ?? []);
  const pools = [...new Set([...poolsInUse(nodes, allSteps), ...awaited])];
  const script = toConvert.length + toSwitchOff.length > 0 ? [scriptManifest(observed.serverMinor)] : [];
  const desired = [...renderComponents(settings, { ...observed.layout, pools }), ...script];
  const applies = planComponents(desired, observed, { found, given });
  const pruning = planPrunes(
    planDelete(observed.obsolete, [], live),
    observed,
    new Set(steps.map(({ node }) => node.name)),
  );
  const prunes = [...pruning.now, ...observed.abandoned];
  const converting = new Set(toConvert);
  const staying = move?.behind.filter((node) => !converting.has(node)) ?? [];
  const retired = staying.length === 0 ? move?.kept : undefined;
  const inventory = inventoryFor(observed, applies, steps, groups);
  inventoryFields(inventory); // Throws if the inventory would not fit in its ConfigMap.
  const upgraded = new Set(toConvert.map(({ name }) => name));
  const retirement = planRetirement(observed.superseded, inventory, nodes, upgraded);
  const objects = [...applies, ...prunes, ...pruning.last, ...planDelete(retired ?? [], [], live).filter(isWrite)];
  const alsoAwaited = foreignManager
    ? [{ apiVersion: 'apps/v1', kind: 'Deployment', namespace: foreignManager.namespace, name: 'yurt-manager' }]
    : [];

  const planned = { settings, given, recorded: found?.settings, steps: applies };
  return {
    planSummary: {
      release: release.version,
      changes,
      nodes: results,
      objects: [
        ...objects.map((step) => ({ ...objectResult(step), changes: options.dryRun ? fieldChanges(step) : undefined })),
        ...retirement.objects,
        ...toSwitchOff.map((node) => switchResult(node, 'off')),
      ],
      warnings: [
        ...settingWarnings({ ...planned, foreignManager }),
        ...warnOfEmptiedPools(nodes, steps),
        ...warnOfMove(move?.from, staying),
        ...retirement.warnings,
        ...pruning.warnings,
        ...fleetWarnings(observed, steps, options),
      ],
      unmet: observed.unmet,
      places: facts.places,
    },
    hasWork:
      [steps, toSwitchOff, cloudToLabel, staleJobs, changes, retirement.objects, recovered].some(
        ({ length }) => length > 0,
      ) ||
      retirement.endsEdit ||
      objects.some(isWrite) ||
      (!options.dryRun && hasNewNotes(observed, inventory)) ||
      !facts.inventory ||
      facts.inventory.isRecovered === true ||
      facts.inventory.formerHubNamespace !== move?.from ||
      isAnyComponentDown(applies, observed.agentGaps, results),
    ...{ inventory, options, canaryGroups: groups, storedHolds, replacedPilot: found?.pilot, lastPrunes: pruning.last },
    hasSuperseded: observed.superseded.keeper.size > 0 || inventory.proxyConfigBefore !== undefined,
    approverLockdown: planApproverLockdown(inventory, observed.layout, applies),
    failuresToClear: recovered,
    ...{
      facts,
      cloudToLabel,
      toTrust,
      pools,
      applies,
      prunes,
      formerHubObjects: retired,
      alsoAwaited,
      toSwitchOff,
      nodeSteps: steps,
      toConvert,
      staleJobs,
    },
  };
}

/** Whether the inventory needs a write for its own sake. A dry run ignores new file digests and cloud node names. */
function hasNewNotes(
  { facts: { inventory: stored }, found, inventoryExtras, options }: ConvertObservation,
  inventory: Inventory,
): boolean {
  const differ = (a: unknown, b: unknown): boolean =>
    !isDeepStrictEqual(JSON.parse(JSON.stringify([a])), JSON.parse(JSON.stringify([b])));
  const isSeen =
    !options.dryRun &&
    (differ(stored?.file, inventoryExtras.file) || differ(stored?.cloudNodes, inventoryExtras.cloudNodes));
  return (
    isSeen ||
    found !== stored ||
    differ(stored?.trials, inventoryExtras.trials) ||
    stored?.isLeaving !== inventory.isLeaving
  );
}

function inventoryFor(
  {
    facts,
    found,
    recorded,
    unchosenSettings,
    inventoryExtras,
    move,
    pilots,
    residue,
    live,
    options,
  }: ConvertObservation,
  applies: readonly ObjectStep[],
  steps: readonly ConvertStep[],
  groups: Groups,
): Inventory {
  const ours = applies.filter(({ action }) => action !== 'keep').map(({ ref }) => ref);
  const toCome = residue.filter((ref) => !live.has(describeRef(ref)));
  const nodes = facts.nodes.items;
  const onTrial = [...new Set(steps.map(({ canaryGroup = '' }) => canaryGroup))].flatMap(
    (group) => groups.get(group)?.subject ?? [],
  );
  return {
    ...found,
    ...recorded,
    ...inventoryExtras,
    trials: trialsFor(options.canary > 0 ? onTrial : [], { ...recorded, ...pilots, ...inventoryExtras }, nodes),
    isLeaving: steps.length > 0 || !nodes.some(edgeRecordOf) ? undefined : found?.isLeaving,
    version: VERSION,
    ...unchosenSettings,
    formerHubNamespace: move?.from,
    pilot: pilots.pilot,
    endedPilot: pilots.endedPilot,
    format: INVENTORY_FORMAT,
    isRecovered: undefined,
    objects: mergeRefs(found?.objects ?? [], ours),
    residue: mergeRefs(found?.residue ?? [], toCome),
  };
}
