import type { Preflight } from '../../checks/check.js';
import { type ControllerManager, findControllerManagers } from '../../cluster/controller-managers.js';
import type { Hold } from '../../cluster/nodes/holds.js';
import type { ObjectStep } from '../../cluster/objects/steps.js';
import { findForeignManager, type ForeignManager } from '../../components/manager/foreign.js';
import { permissionsCheck, requiredApisCheck, versionCheck } from '../../engine/access.js';
import type { Cluster } from '../../engine/connect.js';
import { type Facts, gatherFacts } from '../../engine/facts.js';
import type { Inventory } from '../../engine/inventory.js';
import { reconstructInventory } from '../../engine/lost-inventory.js';
import { whyHeld } from '../../engine/nodes/selection.js';
import { type AgentGaps, readAgentGaps } from '../../engine/objects/health.js';
import { mergeSettings, settingChanges } from '../../engine/settings.js';
import { chooseRelease } from '../../releases/index.js';
import type { Release } from '../../releases/release.js';
import type { Change, NodeResult } from '../../results.js';
import { type JobInfo, listServantJobs } from '../../servant/observed.js';
import { abandonedSurveys } from '../../servant/survey.js';
import type { PodsByNode, Tenants } from '../../servant/tenants.js';
import type { Settings } from '../../settings/core.js';
import { type ComponentSurvey, surveyComponents } from './components.js';
import { acceptedIn, baseSettings, type Choices, choicesAfter, vetoesOf, warnOfUndecided } from './defaults.js';
import { type EdgeTarget } from './edge-targets.js';
import { fileWarnings, withHoldsOf, withoutRestatements } from './file/wanted.js';
import { sortOut } from './targets/candidates.js';
import type { ConvertOptions } from './options.js';
import { choosePilot, concernOf, fleetFlags, type Pilots } from './pilot.js';
import { needsPodFacts } from './plan-node.js';
import { assignRoles, type Roles } from './roles.js';
import { type Choice, chooseSettings } from './settings.js';

/** All that a conversion's plan is made from. What to read follows from the settings and roles, so those are here too. */
export interface ConvertObservation extends Choice, Roles, ComponentSurvey {
  facts: Facts;
  /** Those of the facts are as a fleet file leaves them. */
  storedHolds: readonly Hold[];
  /** The settings that this run asks for. */
  given: Partial<Settings>;
  choices: Choices;
  /** The values that it leaves as they are, and records as chosen. */
  accepted: Change[];
  now: number;
  /** As it is stored, or else as it is read back from the cluster. */
  found?: Inventory;
  release: Release;
  serverMinor: number;
  foreignManager?: ForeignManager;
  /** Empty unless the release replaces the node lifecycle controller. */
  controllerManagers: readonly ControllerManager[];
  pilots: Pilots;
  /** The edge nodes of this run that it leaves alone whatever is asked. */
  leftAlone: readonly NodeResult[];
  /** The others. */
  targets: readonly EdgeTarget[];
  /** By node, where they matter. */
  pods: PodsByNode;
  agentGaps: AgentGaps;
  jobs: readonly JobInfo[];
  /** What a killed `check --on-nodes` left. */
  abandoned: readonly ObjectStep[];
  /** Of the checks that come before the reading. */
  warnings: readonly string[];
}

export async function observeForConvert(
  cluster: Cluster,
  typed: ConvertOptions,
  tenants: Tenants,
  preflight: Preflight,
): Promise<ConvertObservation> {
  const { reader, version } = cluster;
  const { dryRun } = typed;
  const access = { reader, version, command: 'convert', localDns: typed.settings.localDns, dryRun } as const;
  const likely = chooseRelease(version.minor, undefined, typed.settings.release);
  const warnings = await preflight([permissionsCheck], { ...access, release: likely });

  const [stored, foundManager, jobs, abandoned] = await Promise.all([
    gatherFacts(reader, typed),
    findForeignManager(reader),
    listServantJobs(reader),
    abandonedSurveys(reader),
  ]);
  const nodes = stored.nodes.items;
  const found = stored.inventory ?? (await reconstructInventory(cluster, nodes));
  const forFleet = fleetFlags(found, typed);
  const options = withoutRestatements({ ...typed, settings: forFleet }, found, stored);
  const release = chooseRelease(version.minor, found?.settings.release, options.settings.release);
  warnings.push(...(await preflight([versionCheck, requiredApisCheck], { ...access, release })));
  const foreignManager = release.manager === 'yurt-manager' ? foundManager : undefined;

  const base = await baseSettings(reader, release, found, typed);
  const { settings: chosen } = chooseSettings({ release, found, base, nodes }, options);
  const vetoed = await vetoesOf(reader, {
    settings: chosen,
    recorded: found?.settings,
    given: options.settings,
    nodes,
  });
  warnings.push(...vetoed.warnings, ...fileWarnings(typed, stored));
  const choice = chooseSettings(
    { release, found, base, nodes },
    { ...options, settings: { ...options.settings, ...vetoed.instead } },
  );
  const choices = choicesAfter(found, forFleet, vetoed);
  warnings.push(...warnOfUndecided(choice.settings, choices));
  const facts = withHoldsOf(options, stored, choice.settings);
  const { cloud, edge: selected } = assignRoles(options, facts);
  const edge = selected.filter(concernOf(found, options));
  const unheld = edge.filter(({ name }) => !whyHeld(facts, name, options.edgeNodes));
  const asked = settingChanges(mergeSettings(base, vetoed.instead), choice.recorded.settings);
  const pilots = choosePilot({ ...choice, changes: asked, found, nodes, chosen: unheld, places: facts.places }, typed);
  const { leftAlone, targets } = sortOut(edge, { facts, settings: choice.settings, pilot: pilots.pilot }, options);
  const withPods = targets.filter((target) => needsPodFacts(target, options.restartPods)).map(({ node }) => node.name);
  const mayHostControlPlane = [...new Set([...cloud, ...nodes.filter(({ controlPlane }) => controlPlane)])];
  const layout = { cloudNodeCount: cloud.length, installManager: !foreignManager, serverMinor: version.minor };
  const [pods, survey, controllerManagers] = await Promise.all([
    tenants.forPlan(reader, withPods, nodes.length),
    surveyComponents(cluster, { ...choice.recorded, ...pilots }, found, layout, { nodes, cloud, jobs, dryRun }),
    release.replacesNodeController ? findControllerManagers(reader, mayHostControlPlane) : [],
  ]);
  return {
    ...{ storedHolds: stored.holds, given: options.settings, now: reader.serverNow() },
    ...{ facts, found, pilots, leftAlone, release, serverMinor: version.minor, foreignManager },
    ...{ ...choice, ...survey, cloud, edge, controllerManagers, targets, pods, jobs, abandoned, warnings },
    choices,
    accepted: acceptedIn(found, forFleet),
    agentGaps: await readAgentGaps(
      reader,
      survey.live,
      targets.map(({ node }) => node),
    ),
  };
}
