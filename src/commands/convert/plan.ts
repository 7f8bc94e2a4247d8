import type { Preflight } from '../../checks/check.js';
import { findControllerManagers } from '../../cluster/controller-managers.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { isWrite, objectResult, type ObjectStep, planDelete } from '../../cluster/objects/steps.js';
import { renderComponents } from '../../components/render.js';
import { permissionsCheck, requiredApisCheck, versionCheck } from '../../engine/access.js';
import type { Plan } from '../../engine/change-cluster.js';
import type { Cluster } from '../../engine/connect.js';
import { type Facts, findForeignManager, gatherFacts } from '../../engine/facts.js';
import { type Inventory, INVENTORY_FORMAT, mergeRefs } from '../../engine/inventory.js';
import { reconstructInventory } from '../../engine/lost-inventory.js';
import { switchResult } from '../../engine/nodes/node-controller.js';
import { someAreUnwell, warnOfIdleKeeper } from '../../engine/objects/health.js';
import type { KubeReader } from '../../kube/client.js';
import { describeRef } from '../../kube/paths.js';
import type { ObjectRef } from '../../kube/types.js';
import type { ConvertOptions } from '../../plan/options.js';
import { settingsWithoutEffect } from '../../plan/setting-changes.js';
import { chooseRelease } from '../../releases/index.js';
import type { Settings } from '../../releases/settings.js';
import type { NodeResult } from '../../results.js';
import { hubConfigHash, scriptManifest } from '../../servant/job.js';
import { type JobInfo, listServantJobs } from '../../servant/observed.js';
import { abandonedSurveys } from '../../servant/survey.js';
import type { Tenants } from '../../servant/tenants.js';
import { CONVERT_CHECKS } from './checks/index.js';
import { planComponents, surveyComponents } from './components.js';
import { edgeTargets } from './edge-targets.js';
import type { ConvertStep } from './plan-node.js';
import * as nodePlan from './plan-node.js';
import { assignRoles, type Roles } from './roles.js';
import { chooseSettings } from './settings.js';

const EVACUATOR_TOKEN =
  '--termination-notice puts a token on every edge node that can evict any pod and patch any Node. See docs/add-ons.md.';

export interface ConvertPlan extends Plan {
  facts: Facts;
  /** As it must be stored before anything else is written. */
  inventory: Inventory;
  cloudToLabel: NodeInfo[];
  applies: ObjectStep[];
  prunes: ObjectStep[];
  foreignManager?: ObjectRef;
  /** The nodes whose stock node lifecycle controller is to be switched off. */
  toSwitchOff: string[];
  steps: ConvertStep[];
  staleJobs: JobInfo[];
}

export async function planConvert(
  cluster: Cluster,
  options: ConvertOptions,
  tenants: Tenants,
  preflight: Preflight,
): Promise<ConvertPlan> {
  const { reader, version } = cluster;
  const access = {
    reader,
    version,
    command: 'convert',
    release: chooseRelease(version.minor, undefined, options.settings.release),
  } as const;
  const warnings = await preflight([permissionsCheck], access);

  const [facts, foundManager, jobs, abandoned] = await Promise.all([
    gatherFacts(reader, options.selector),
    findForeignManager(reader),
    listServantJobs(reader),
    abandonedSurveys(reader),
  ]);
  const nodes = facts.nodes.items;
  const found = facts.inventory ?? (await reconstructInventory({ reader, version }, nodes));
  const release = chooseRelease(version.minor, found?.settings.release, options.settings.release);
  warnings.push(...(await preflight([versionCheck, requiredApisCheck], { ...access, release })));
  const manager = release.manager === 'yurt-manager' ? foundManager : undefined;
  const { settings, changes, recorded } = await chooseSettings(reader, { release, found, nodes }, options);

  const roles = assignRoles(options, facts);
  const { cloud } = roles;
  const mayHostControlPlane = [...new Set([...cloud, ...nodes.filter(({ controlPlane }) => controlPlane)])];
  const [{ steps, results }, { layout, obsolete, residue, live }, controllerManagers] = await Promise.all([
    planNodes(reader, tenants, options, nodes, roles, settings),
    surveyComponents(cluster, recorded, found, { cloudNodeCount: cloud.length, installManager: manager === undefined }),
    release.replacesNodeController ? findControllerManagers(reader, mayHostControlPlane) : [],
  ]);
  const planned = steps.filter(({ result }) => result.state === 'planned');
  const toConvert = planned.filter(({ needsServant }) => needsServant).map(({ node }) => node);
  const toSwitchOff = controllerManagers
    .filter(({ node, runsNodeController }) => runsNodeController && node.ready)
    .map(({ node }) => node.name);

  const pools = [
    ...new Set([...nodePlan.poolsInUse(nodes, steps), ...(options.awaitsNodes ? [settings.nodePool] : [])]),
  ];
  const script = toConvert.length + toSwitchOff.length > 0 ? [scriptManifest(version.minor)] : [];
  const desired = [...renderComponents(settings, { ...layout, pools }), ...script];
  const applies = planComponents(desired, live, { found, templatesOf: recorded.templatesOf, given: options.settings });
  const foreignManager = manager && {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    namespace: manager.namespace,
    name: 'yurt-manager',
  };

  const checked = {
    reader,
    release,
    settings,
    nodes,
    cloud,
    toConvert,
    pools,
    live,
    applies,
    isRecovered: found?.isRecovered,
    foreignManager: manager,
    controllerManagers,
    serverMinor: version.minor,
  };
  warnings.push(...(await preflight(CONVERT_CHECKS, checked)));

  warnings.push(...settingsWithoutEffect(applies, settings, options.settings, manager !== undefined));
  warnings.push(...nodePlan.warnOfEmptiedPools(nodes, planned), ...warnOfIdleKeeper(applies));
  if (settings.terminationNotice && !found?.settings.terminationNotice) warnings.push(EVACUATOR_TOKEN);
  const prunes = [...planDelete(obsolete, [], live), ...abandoned];
  const inventory: Inventory = {
    ...found,
    ...recorded,
    format: INVENTORY_FORMAT,
    isRecovered: undefined,
    objects: mergeRefs(
      found?.objects ?? [],
      applies.filter(({ action }) => action !== 'keep').map(({ ref }) => ref),
    ),
    residue: mergeRefs(
      found?.residue ?? [],
      residue.filter((ref) => !live.has(describeRef(ref))),
    ),
  };

  const cloudToLabel = cloud.filter(nodePlan.needsCloudLabel);
  const staleJobs = staleAmong(jobs, nodes, [
    ...cloud,
    ...steps.filter((step) => !step.needsServant).map(({ node }) => node),
  ]);
  const objects = [...applies, ...prunes];
  const hasWork =
    [planned, toSwitchOff, cloudToLabel, staleJobs, changes].some((list) => list.length > 0) ||
    objects.some(isWrite) ||
    !facts.inventory ||
    facts.inventory.isRecovered === true ||
    (await someAreUnwell(reader, applies, results));
  return {
    forecast: {
      release: release.version,
      changes,
      nodes: results,
      objects: [...objects.map((step) => objectResult(step)), ...toSwitchOff.map((node) => switchResult(node, 'off'))],
      warnings,
    },
    ...{
      hasWork,
      facts,
      inventory,
      cloudToLabel,
      applies,
      prunes,
      foreignManager,
      toSwitchOff,
      steps: planned,
      staleJobs,
    },
  };
}

async function planNodes(
  reader: KubeReader,
  tenants: Tenants,
  options: ConvertOptions,
  nodes: readonly NodeInfo[],
  { cloud, edge }: Roles,
  settings: Settings,
): Promise<{ steps: ConvertStep[]; results: NodeResult[] }> {
  const leftAlone = edge.flatMap((node) => {
    const why = nodePlan.whyLeftAlone(node);
    return why ? [nodePlan.skipped(node.name, why)] : [];
  });
  const candidates = edge.filter((node) => !nodePlan.whyLeftAlone(node));
  const targets = edgeTargets(candidates, options, settings);
  const withPods = targets.filter((target) => nodePlan.needsPodFacts(target, options.restartPods));
  const pods = await tenants.forPlan(
    reader,
    withPods.map(({ node }) => node.name),
  );
  const proven = nodePlan.provenPlatforms(nodes, hubConfigHash(settings));
  const steps = targets.map((target) =>
    nodePlan.convertStep(target, pods.get(target.node.name) ?? [], options.restartPods, proven),
  );
  return { steps, results: [...cloud.map(nodePlan.cloudResult), ...leftAlone, ...steps.map(({ result }) => result)] };
}

/** The Jobs of nodes that need no servant, or no longer exist. */
export function staleAmong(
  jobs: readonly JobInfo[],
  nodes: readonly NodeInfo[],
  idle: readonly { name: string }[],
): JobInfo[] {
  const existing = new Set(nodes.map(({ name }) => name));
  const idleNames = new Set(idle.map(({ name }) => name));
  return jobs.filter(({ node }) => idleNames.has(node) || !existing.has(node));
}
