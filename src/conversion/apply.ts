import { mapConcurrently } from '../async.js';
import { listNodes } from '../cluster/nodes/every-node.js';
import { changeHolds } from '../cluster/nodes/holds.js';
import { labelAsCloud, NODE_DELETED, unlessGone } from '../cluster/nodes/nodes.js';
import { readObjects } from '../cluster/objects/objects.js';
import { isWrite, objectResult, type ObjectStep, planDelete } from '../cluster/objects/steps.js';
import { podName } from '../cluster/pods/pods.js';
import { withoutHostCa } from '../components/approver/index.js';
import { clearNoticeMarks, mayHaveNoticeMarks } from '../components/evacuator/index.js';
import { type Session, signatureOf } from '../engine/change-cluster.js';
import { hubsBehind } from '../engine/convergence.js';
import { type Inventory, writeInventory } from '../engine/inventory.js';
import { forgetFailure } from '../engine/nodes/failures.js';
import { switchNodeControllerOff } from '../engine/nodes/node-controller.js';
import { failed, type NodeSession, rollOutNodes } from '../engine/nodes/node-rollout.js';
import { awaitDaemonSets } from '../engine/objects/health.js';
import { deleteComponents, installComponents } from '../engine/objects/install.js';
import { retireSuperseded } from '../engine/objects/superseded.js';
import { hashOfPilot, isInPilot } from '../engine/pilot.js';
import { toYurtctlError } from '../errors.js';
import type { Labels, ObjectRef } from '../kube/types.js';
import { releaseNamed } from '../releases/index.js';
import { EVACUATOR, TRUSTED_LABEL } from '../releases/keys.js';
import type { NodeResult } from '../results.js';
import type { PodCache } from '../servant/pod-cache.js';
import { hubConfigHash } from '../settings/hub-hash.js';
import { convertNode } from './apply-node.js';
import { listLeaving } from './daemons/observe.js';
import { replaceDaemonPods } from './daemons/replace.js';
import { UNSIGNED } from './holds.js';
import { type ConvertStep, withReplaced } from './plan-node.js';
import type { ConvertPlan } from './plan.js';
import { TrialRecorder } from './trial/recorder.js';

export async function applyConvert(plan: ConvertPlan, session: Session, podCache: PodCache): Promise<void> {
  const { facts, options, applies, nodeSteps: steps, staleJobs } = plan;
  const signature = signatureOf(session);
  const inventory = signed(plan.inventory, signature);
  const { readyTimeoutMs, jobTimeoutMs } = options;
  const holds = facts.holds.map((hold) => (hold.at === UNSIGNED.at ? { ...hold, ...signature } : hold));
  await changeHolds(session.client, plan.storedHolds, holds);
  if (options.rolloutState) options.rolloutState.hasDecided = true;
  await writeInventory(session.client, inventory);
  // A trial is the test of new settings or programs on the canaries. Its verdict is kept in the inventory.
  const trialRecorder = new TrialRecorder(inventory, plan, session);
  await labelCloudNodes(plan, session);
  await installComponents(session, applies, plan.alsoAwaited, readyTimeoutMs).catch(async (error: unknown) => {
    // The components try a new registry first, so one that is not ready fails that registry's trial.
    if (toYurtctlError(error).code === 'ComponentNotReady') await trialRecorder.blameRegistry(toYurtctlError(error));
    throw error;
  });
  await prune(plan.prunes, plan, session);
  await mapConcurrently(plan.failuresToClear, session.client.concurrency, (node) => forgetFailure(session, node));
  const nodeControllerOff = await switchNodeControllerOff(session, plan.toSwitchOff, inventory, jobTimeoutMs);
  trialRecorder.inventory = { ...inventory, nodeControllerOff };
  resumeTrials(plan);
  await rollOutNodes(session, options, {
    ...{ command: 'convert', facts, steps, staleJobs, podCache, work: workOn, judge: trialRecorder.judge },
  });
  if (options.canary === 0) await trialRecorder.judgeWithoutCanaries();
  const stored = plan.hasSuperseded
    ? await retireSuperseded(session, trialRecorder.inventory, readyTimeoutMs)
    : trialRecorder.inventory;
  if (plan.lastPrunes.length > 0) await pruneIfUnused(plan, session);
  if (plan.formerHubObjects) await finishMove(plan.formerHubObjects, stored, session, readyTimeoutMs);
  if (
    plan.approverLockdown.length > 0 &&
    stored.settings.privateHub &&
    withoutHostCa((await listNodes(session.client)).items).length === 0
  )
    await installComponents(session, plan.approverLockdown, [], readyTimeoutMs);
  await awaitDaemonSets(session, applies, facts.nodes.items, readyTimeoutMs);
}

/** Loads the recorded canary results into the failure budget. They override what this run's earlier passes remember. */
function resumeTrials({
  canaryGroups: groups,
  facts,
  inventory: { settings, pilot },
  options: { failureBudget },
}: ConvertPlan): void {
  if (!failureBudget) return;
  // Offline nodes are included, or --follow would go on waiting for them after their configuration has failed.
  const [ofFleet, ofPilot] = [hubConfigHash(settings), hashOfPilot(settings, pilot)];
  for (const { name } of facts.nodes.items) failureBudget.configs.set(name, isInPilot(pilot, name) ? ofPilot : ofFleet);
  failureBudget.unwatched = failureBudget.unwatched.filter(({ canaryGroup = '' }) => !groups.has(canaryGroup));
  for (const [canaryGroup, { subject, passed, unwatched }] of groups) {
    failureBudget.passedCanaries.set(canaryGroup, passed);
    failureBudget.unwatched.push(
      ...unwatched.map((node) => ({ node, site: node.record.pool, canaryGroup, config: subject.hash })),
    );
  }
}

async function workOn(step: ConvertStep, session: NodeSession): Promise<NodeResult> {
  const { node, daemons } = step;
  const result = await convertNode(step, step.settings, session);
  if (!daemons || result.state !== 'converted') return result;
  const problem = await replaceDaemonPods(step, session);
  return problem
    ? failed(node.name, problem)
    : withReplaced(result, [...daemons.outdated, ...daemons.leaving].map(podName));
}

async function pruneIfUnused(plan: ConvertPlan, session: Session): Promise<void> {
  const { inventory, lastPrunes } = plan;
  const { settings } = inventory;
  const leaving = await listLeaving(session.client, {
    settings,
    release: releaseNamed(settings.release),
    found: inventory,
  });
  if (leaving.length === 0) return prune(lastPrunes, plan, session);
  for (const step of lastPrunes)
    session.report.setObject(objectResult({ ...step, action: 'keep', message: 'pods still need it' }));
}

/** Deletes the objects that hubs read in their former namespace, if the Nodes now show that every hub has moved. */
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

/** Cloud nodes are labelled before the components are installed, because the manager runs only on labelled nodes. */
async function labelCloudNodes({ cloudToLabel, toTrust }: ConvertPlan, { client, report }: Session): Promise<void> {
  await mapConcurrently(cloudToLabel, client.concurrency, async (node) => {
    const trust: Labels = toTrust.has(node.name) ? { [TRUSTED_LABEL]: 'true' } : {};
    const isLabelled = await unlessGone(labelAsCloud(client, node, trust));
    const outcome = isLabelled ? ({ state: 'converted' } as const) : ({ state: 'skipped', ...NODE_DELETED } as const);
    report.setNode({ name: node.name, role: 'cloud', ...outcome });
  });
}

/** Deletes obsolete objects. If the evacuator is among them, also clears the marks that its pods put on Nodes. */
async function prune(steps: readonly ObjectStep[], { facts, options }: ConvertPlan, session: Session): Promise<void> {
  const { client } = session;
  await deleteComponents(session, steps, options.readyTimeoutMs);
  if (steps.some(({ ref, leavesPods }) => ref.name === EVACUATOR && !leavesPods))
    await mapConcurrently(facts.nodes.items.filter(mayHaveNoticeMarks), client.concurrency, (node) =>
      clearNoticeMarks(client, node),
    );
}

function signed(inventory: Inventory, signature: { by: string; at: string }): Inventory {
  const { pilot } = inventory;
  if (!pilot || pilot.at !== '') return inventory;
  return { ...inventory, pilot: { ...pilot, ...signature } };
}
