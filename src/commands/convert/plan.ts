import { onHubs } from '../../cluster/nodes/conversion.js';
import type { Hold } from '../../cluster/nodes/holds.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { fieldChanges } from '../../cluster/objects/difference.js';
import { isWrite, mergeRefs, objectResult, type ObjectStep, planDelete } from '../../cluster/objects/steps.js';
import { memoized } from '../../collections.js';
import { renderComponents } from '../../components/render.js';
import type { Plan } from '../../engine/change-cluster.js';
import { lagOf } from '../../engine/convergence.js';
import type { Facts } from '../../engine/facts.js';
import { type Inventory, INVENTORY_FORMAT } from '../../engine/inventory.js';
import { hasFailureNote } from '../../engine/nodes/failures.js';
import { switchResult } from '../../engine/nodes/node-controller.js';
import { skipped } from '../../engine/nodes/node-rollout.js';
import { someAreUnwell } from '../../engine/objects/health.js';
import { planRetirement } from '../../engine/objects/superseded.js';
import { describeRef } from '../../kube/paths.js';
import type { ObjectRef } from '../../kube/types.js';
import { VERSION } from '../../package.js';
import type { NodeResult } from '../../results.js';
import { scriptManifest } from '../../servant/job.js';
import { type JobInfo, staleAmong } from '../../servant/observed.js';
import type { Settings } from '../../settings/core.js';
import { planClosing, planComponents } from './components.js';
import { versionChange } from './defaults.js';
import { changesOfHolds } from './file/wanted.js';
import { fleetWarnings, warnOfMove } from './fleet-warnings.js';
import { pilotTrialOf } from './hub-trial.js';
import type { ConvertObservation } from './observe.js';
import type { ConvertOptions } from './options.js';
import { pilotChange, type Pilots } from './pilot.js';
import { type ConvertStep, convertStep, needsCloudLabel, poolsInUse, warnOfEmptiedPools } from './plan-node.js';
import { nodesToTrust } from './roles.js';
import { settingWarnings } from './settings.js';

export interface ConvertPlan extends Plan {
  facts: Facts;
  /** As it must be stored before anything else is written. */
  inventory: Inventory;
  cloudToLabel: NodeInfo[];
  /** The names of those among them that get the trusted label too. */
  toTrust: ReadonlySet<string>;
  pools: string[];
  applies: ObjectStep[];
  prunes: ObjectStep[];
  /** For after the rollout, if every host then signs its hub's certificate. */
  closing: ObjectStep[];
  /** The hubs' former objects, where this run is to move the last hub that reads them. */
  retired?: ObjectRef[];
  /** The fleet has something from before the site agent, which the rollout may make needless. */
  hasSuperseded: boolean;
  /** Someone else's manager, which has to be ready too. */
  alsoAwaited: ObjectRef[];
  /** The nodes whose stock node lifecycle controller is to be switched off. */
  toSwitchOff: string[];
  steps: ConvertStep[];
  /** The nodes that a servant runs on. */
  toConvert: NodeInfo[];
  staleJobs: JobInfo[];
  /** Those that are named and need nothing, so that their last failure is over. */
  recovered: NodeInfo[];
  /** What to go back to, if the pilot's settings fail wherever they are tried. Absent once a node has proved them. */
  pilotTrial?: Pilots;
  /** Absent where they stay as they are. */
  holds?: readonly Hold[];
}

export function planConvert(observed: ConvertObservation, options: ConvertOptions): ConvertPlan {
  const { facts, found, release, settings, move, cloud, live, foreignManager, pilots } = observed;
  const nodes = facts.nodes.items;
  const holdChanges = changesOfHolds(observed.storedHolds, facts.holds);
  const changes = [
    ...versionChange(found),
    ...observed.changes,
    ...observed.accepted,
    ...pilotChange(found, settings, pilots),
    ...holdChanges,
  ];
  const { given } = observed;

  const toTrust = nodesToTrust(cloud, options, { now: settings, before: found?.settings });
  const cloudToLabel = cloud.filter((node) => needsCloudLabel(node) || toTrust.has(node.name));
  const { allSteps, results } = planNodes(observed, cloudToLabel, options);
  // A node whose system pods have not come back is the canary again, so that no run spoils one more.
  const steps = allSteps
    .filter(({ result }) => result.state === 'planned')
    .sort((a, b) => Number(!a.record?.awaited) - Number(!b.record?.awaited));
  const toConvert = steps.filter(({ needsServant }) => needsServant).map(({ node }) => node);
  const toSwitchOff = observed.controllerManagers
    .filter(({ node, runsNodeController }) => runsNodeController && node.ready)
    .map(({ node }) => node.name);
  const idle = [...cloud, ...allSteps.filter(({ needsServant }) => !needsServant).map(({ node }) => node)];
  const staleJobs = staleAmong(observed.jobs, nodes, idle);
  const settled = options.edgeNodes ? allSteps.filter(({ result }) => result.state === 'unchanged') : [];
  const recovered = settled.map(({ node }) => node).filter(hasFailureNote);

  const awaited = options.awaitsNodes ? [settings.nodePool] : (options.file?.pools ?? []);
  const pools = [...new Set([...poolsInUse(nodes, allSteps), ...awaited])];
  const script = toConvert.length + toSwitchOff.length > 0 ? [scriptManifest(observed.serverMinor)] : [];
  const desired = [...renderComponents(settings, { ...observed.layout, pools }), ...script];
  const applies = planComponents(desired, observed, { found, given });
  const prunes = [...planDelete(observed.obsolete, [], live), ...observed.abandoned];
  const converting = new Set(toConvert);
  const staying = move?.behind.filter((node) => !converting.has(node)) ?? [];
  const retired = staying.length === 0 ? move?.kept : undefined;
  const inventory = inventoryFor(observed, applies);
  const upgraded = new Set(toConvert.map(({ name }) => name));
  const retirement = planRetirement(observed.superseded, inventory, nodes, upgraded);
  const objects = [...applies, ...prunes, ...planDelete(retired ?? [], [], live).filter(isWrite)];
  const alsoAwaited = foreignManager
    ? [{ apiVersion: 'apps/v1', kind: 'Deployment', namespace: foreignManager.namespace, name: 'yurt-manager' }]
    : [];

  const planned = { settings, given, recorded: found?.settings, steps: applies };
  return {
    forecast: {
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
        ...fleetWarnings(observed, steps, options),
      ],
      places: facts.places,
    },
    hasWork:
      [steps, toSwitchOff, cloudToLabel, staleJobs, changes, retirement.objects, recovered].some(
        ({ length }) => length > 0,
      ) ||
      retirement.endsEdit ||
      objects.some(isWrite) ||
      !facts.inventory ||
      facts.inventory.isRecovered === true ||
      facts.inventory.formerHubNamespace !== move?.from ||
      someAreUnwell(applies, observed.agentGaps, results),
    inventory: { ...inventory, isLeaving: steps.length > 0 ? undefined : found?.isLeaving },
    pilotTrial: pilotTrialOf(nodes, found, { ...pilots, settings }),
    hasSuperseded: observed.superseded.keeper.size > 0 || inventory.proxyConfigBefore !== undefined,
    closing: planClosing(inventory, observed.layout, applies),
    recovered,
    holds: holdChanges.length > 0 ? facts.holds : undefined,
    ...{
      facts,
      cloudToLabel,
      toTrust,
      pools,
      applies,
      prunes,
      retired,
      alsoAwaited,
      toSwitchOff,
      steps,
      toConvert,
      staleJobs,
    },
  };
}

function planNodes(
  { facts, cloud, leftAlone, targets, pods, now }: ConvertObservation,
  cloudToLabel: readonly NodeInfo[],
  { restartPods, schedule, canaryWaitMs }: ConvertOptions,
): { allSteps: ConvertStep[]; results: NodeResult[] } {
  const cloudResult = (node: NodeInfo): NodeResult => ({
    name: node.name,
    role: 'cloud',
    state: cloudToLabel.includes(node) ? 'planned' : 'unchanged',
  });
  const provenOn = memoized((settings: Settings) => {
    const upToDate = onHubs(facts.nodes.items).filter(
      ({ record }) => !record.awaited && lagOf(record, settings).length === 0,
    );
    return new Set(upToDate.map(({ platform }) => platform));
  });
  const allSteps = targets.map((target) => {
    const { node, settings } = target;
    // Nothing records whether an earlier run watched its canaries to the end.
    const isProven = !canaryWaitMs && provenOn(settings).has(node.platform);
    const step = convertStep(target, pods.get(node.name) ?? [], restartPods, isProven);
    const closed = step.result.state === 'planned' && schedule?.whyNot(step.site, now);
    return closed ? { ...step, result: { ...skipped(node.name, closed), pool: step.site || undefined } } : step;
  });
  return { allSteps, results: [...cloud.map(cloudResult), ...leftAlone, ...allSteps.map(({ result }) => result)] };
}

function inventoryFor(
  { found, recorded, choices, move, pilots, residue, live }: ConvertObservation,
  applies: readonly ObjectStep[],
): Inventory {
  const ours = applies.filter(({ action }) => action !== 'keep').map(({ ref }) => ref);
  const toCome = residue.filter((ref) => !live.has(describeRef(ref)));
  return {
    ...found,
    ...recorded,
    version: VERSION,
    ...choices,
    formerHubNamespace: move?.from,
    pilot: pilots.pilot,
    endedPilot: pilots.endedPilot,
    format: INVENTORY_FORMAT,
    isRecovered: undefined,
    objects: mergeRefs(found?.objects ?? [], ours),
    residue: mergeRefs(found?.residue ?? [], toCome),
  };
}
