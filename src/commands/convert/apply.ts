import { mapInWindow } from '../../async.js';
import { listNodes } from '../../cluster/nodes/every-node.js';
import { writeHolds } from '../../cluster/nodes/holds.js';
import { labelAsCloud, NODE_DELETED, unlessGone } from '../../cluster/nodes/nodes.js';
import { readObjects } from '../../cluster/objects/objects.js';
import { isWrite, objectResult, planDelete } from '../../cluster/objects/steps.js';
import { withoutHostCa } from '../../components/approver/index.js';
import type { ComponentWorkload } from '../../components/component.js';
import { COMPONENTS } from '../../components/index.js';
import { type Session, signatureOf } from '../../engine/change-cluster.js';
import { describeDefaultsDue, hubsBehind } from '../../engine/convergence.js';
import { type Inventory, writeInventory } from '../../engine/inventory.js';
import { forgetFailure } from '../../engine/nodes/failures.js';
import { switchNodeControllerOff } from '../../engine/nodes/node-controller.js';
import { rollOutNodes } from '../../engine/nodes/node-rollout.js';
import { awaitAgents } from '../../engine/objects/health.js';
import { clearTraces, deleteComponents, installComponents, withTracesOn } from '../../engine/objects/install.js';
import { retireSuperseded } from '../../engine/objects/superseded.js';
import { describeTrial, pilotChanges } from '../../engine/pilot.js';
import { settingChanges } from '../../engine/settings.js';
import { explain } from '../../errors.js';
import type { Labels, ObjectRef } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { TRUSTED_LABEL } from '../../releases/keys.js';
import type { NodeResult } from '../../results.js';
import type { Tenants } from '../../servant/tenants.js';
import { hubConfigHash } from '../../settings/hub.js';
import { convertNode } from './apply-node.js';
import { UNSIGNED } from './file/wanted.js';
import { afterComponentFailure, afterTrial, failedEverywhere } from './hub-trial.js';
import type { ConvertOptions } from './options.js';
import type { ConvertPlan } from './plan.js';

export async function applyConvert(
  plan: ConvertPlan,
  session: Session,
  options: ConvertOptions,
  tenants: Tenants,
): Promise<void> {
  const { facts, applies, steps, staleJobs } = plan;
  const signature = signatureOf(session);
  const inventory = signed(plan.inventory, signature);
  const { readyTimeoutMs, jobTimeoutMs } = options;
  if (plan.holds)
    await writeHolds(
      session.client,
      plan.holds.map((hold) => (hold.at === UNSIGNED.at ? { ...hold, ...signature } : hold)),
    );
  if (options.course) options.course.hasPlacedHolds = true;
  await writeInventory(session.client, inventory);
  await labelCloudNodes(plan, session);
  await installComponents(session, applies, plan.alsoAwaited, readyTimeoutMs).catch(async (error: unknown) => {
    if (explain(error).code === 'ComponentNotReady')
      await recordVerdict(session, inventory, afterComponentFailure(inventory));
    throw error;
  });
  await deleteComponents(session, plan.prunes, readyTimeoutMs);
  await clearOrphanedTraces(plan, session);
  await mapInWindow(plan.recovered, session.client.width, (node) => forgetFailure(session, node));
  const nodeControllerOff = await switchNodeControllerOff(session, plan.toSwitchOff, inventory, jobTimeoutMs);
  await rollOutNodes(session, options, {
    ...{ command: 'convert', nodes: facts.nodes, steps, staleJobs, tenants },
    work: (step, nodeSession) => convertNode(step, step.settings, nodeSession),
  });
  const tried = { ...inventory, nodeControllerOff };
  const judged = afterRollout(plan, tried, session);
  await recordVerdict(session, inventory, judged);
  const stored = plan.hasSuperseded
    ? await retireSuperseded(session, judged ?? tried, readyTimeoutMs)
    : (judged ?? tried);
  if (plan.retired) await finishMove(plan.retired, stored, session, readyTimeoutMs);
  if (
    plan.closing.length > 0 &&
    stored.settings.privateHub &&
    withoutHostCa((await listNodes(session.client)).items).length === 0
  )
    await installComponents(session, plan.closing, [], readyTimeoutMs);
  await awaitAgents(session, applies, facts.nodes.items, readyTimeoutMs);
}

/** Deletes what the hubs read before they moved, if the Nodes now show that every one has. */
async function finishMove(
  retired: readonly ObjectRef[],
  inventory: Inventory,
  session: Session,
  timeoutMs: number,
): Promise<void> {
  const { client, report } = session;
  const [nodes, live] = await Promise.all([listNodes(client), readObjects(client, retired)]);
  const deletes = planDelete(retired, [], live).filter(isWrite);
  const isTakenBack = retired.some(({ namespace }) => namespace === inventory.settings.hubNamespace);
  if (isTakenBack || hubsBehind(nodes.items, inventory).length > 0) {
    for (const step of deletes)
      report.setObject(objectResult({ ...step, action: 'keep', message: 'hubs still read it' }));
    return;
  }
  await writeInventory(client, { ...inventory, formerHubNamespace: undefined });
  await deleteComponents(session, deletes, timeoutMs);
}

/** This comes first, because the manager runs only where the label is. */
async function labelCloudNodes({ cloudToLabel, toTrust }: ConvertPlan, { client, report }: Session): Promise<void> {
  await mapInWindow(cloudToLabel, client.width, async (node) => {
    const trust: Labels = toTrust.has(node.name) ? { [TRUSTED_LABEL]: 'true' } : {};
    const isLabelled = await unlessGone(labelAsCloud(client, node, trust));
    const outcome = isLabelled ? ({ state: 'converted' } as const) : ({ state: 'skipped', ...NODE_DELETED } as const);
    report.setNode({ name: node.name, role: 'cloud', ...outcome });
  });
}

async function clearOrphanedTraces({ prunes, facts, inventory }: ConvertPlan, { client }: Session): Promise<void> {
  const isPruned = ({ name }: ComponentWorkload): boolean => prunes.some(({ ref }) => ref.name === name);
  const gone = COMPONENTS.filter(({ workloads }) =>
    workloads?.(releaseNamed(inventory.settings.release)).some(isPruned),
  );
  await mapInWindow(facts.nodes.items, client.width, (node) => clearTraces(client, node, withTracesOn(node, gone)));
}

function signed(inventory: Inventory, signature: { by: string; at: string }): Inventory {
  const { pilot } = inventory;
  if (!pilot || pilot.at !== '') return inventory;
  return { ...inventory, pilot: { ...pilot, ...signature } };
}

/** The fleet's settings and the pilot's are each judged by the nodes that tried them. */
function afterRollout(
  { steps, pilotTrial }: ConvertPlan,
  inventory: Inventory,
  { report }: Session,
): Inventory | undefined {
  const fleetHash = hubConfigHash(inventory.settings);
  const resultsOn = (ofFleet: boolean): NodeResult[] => {
    const own = steps.filter(({ needsServant, hash }) => needsServant && (hash === fleetHash) === ofFleet);
    const visited = new Set(own.map(({ node }) => node.name));
    return report.snapshot().nodes.filter(({ name }) => visited.has(name));
  };
  const judged = afterTrial(inventory, resultsOn(true));
  if (!pilotTrial || !inventory.pilot || !failedEverywhere(resultsOn(false))) return judged;
  const tried = describeTrial(pilotChanges(inventory.settings, inventory.pilot), false);
  report.warn(`The pilot of ${tried} is dropped, since it failed wherever it was tried. To try again, give it again.`);
  return { ...(judged ?? inventory), pilot: pilotTrial.pilot };
}

/** Otherwise the next plain convert would take a setting that has only ever failed to the whole fleet. */
async function recordVerdict(
  { client, report }: Session,
  tried: Inventory,
  judged: Inventory | undefined,
): Promise<void> {
  if (!judged) return;
  await writeInventory(client, judged);
  const dropped = settingChanges(tried.settings, judged.settings).map(({ setting, from = '' }) => `${setting}=${from}`);
  if (dropped.length === 0) return;
  const components =
    judged.settings.imageRegistry === tried.settings.imageRegistry
      ? ''
      : ' The next convert puts the components back on the earlier registry.';
  const again =
    describeDefaultsDue(judged).length < dropped.length
      ? 'To try again, give it again.'
      : 'These are defaults, so the next convert tries them again.';
  report.warn(`Not kept, since it failed wherever it was tried: ${dropped.join(' ')}. ${again}${components}`);
}
