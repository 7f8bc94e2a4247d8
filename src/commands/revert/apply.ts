import { mapConcurrently } from '../../async.js';
import { listNodes } from '../../cluster/nodes/every-node.js';
import { changeHolds } from '../../cluster/nodes/holds.js';
import { patchNode, priorOf, recordOf, restorePatch, unlessGone, withRecord } from '../../cluster/nodes/nodes.js';
import { readObjects } from '../../cluster/objects/objects.js';
import { objectResult, planDelete } from '../../cluster/objects/steps.js';
import type { Session } from '../../engine/change-cluster.js';
import { deleteInventory, type Inventory, writeInventory } from '../../engine/inventory.js';
import { forgetFailure } from '../../engine/nodes/failures.js';
import { placeHold } from '../../engine/nodes/holding.js';
import { hostsToSwitchOn, switchNodeControllerOn } from '../../engine/nodes/node-controller.js';
import { rollOutNodes } from '../../engine/nodes/node-rollout.js';
import { deleteComponents, installComponents } from '../../engine/objects/install.js';
import { restoreProxyConfig } from '../../engine/objects/proxy-config.js';
import type { RunOptions } from '../../engine/options.js';
import { DEFAULT_SETTINGS, mergeSettings } from '../../engine/settings.js';
import { objectPath } from '../../kube/paths.js';
import { EDGE_LABEL, TRUSTED_LABEL } from '../../releases/keys.js';
import type { PodCache } from '../../servant/pod-cache.js';
import { revertNode } from './apply-node.js';
import { planTeardown, readInstalled } from './plan-teardown.js';
import type { RevertPlan } from './plan.js';
import { readPoolsInUse } from './pools-in-use.js';

export async function applyRevert(plan: RevertPlan, session: Session, podCache: PodCache): Promise<void> {
  const { inventory, facts, options, applies, steps, staleJobs } = plan;
  const settings = mergeSettings(inventory?.settings ?? DEFAULT_SETTINGS, options.settings);
  if (plan.hold) await placeHold(session, plan.hold);
  for (const [name] of plan.hold?.nodes ?? []) options.rolloutState?.held.add(name);
  if (options.rolloutState) options.rolloutState.hasDecided = true;
  if (inventory && !plan.isInventoryStored) await writeInventory(session.client, inventory);
  await installComponents(session, applies, [], options.readyTimeoutMs);
  await deleteComponents(session, plan.abandoned, options.readyTimeoutMs);
  await mapConcurrently(plan.noted, session.client.concurrency, (node) => forgetFailure(session, node));
  await rollOutNodes(session, options, {
    ...{ command: 'revert', facts, steps, staleJobs, podCache },
    async work(step, nodeSession) {
      const result = await revertNode(step, settings, nodeSession);
      return result.state === 'reverted' ? { ...result, why: step.result.why } : result;
    },
  });
  if (inventory && !plan.narrowed) await tearDown(plan, { ...inventory, settings }, session, options);
}

/** Removes the shared components if the nodes, read anew, allow it. The inventory goes last, so a rerun can finish. */
async function tearDown(
  { cloud, facts }: RevertPlan,
  inventory: Inventory,
  session: Session,
  { readyTimeoutMs: timeoutMs, jobTimeoutMs }: RunOptions,
): Promise<void> {
  const { client, report } = session;
  const untouched = report.snapshot().nodes.filter(({ state }) => state === 'skipped' || state === 'not-started');
  const names = new Set(untouched.map(({ name }) => name));
  // Only the plan knows of another tool's conversion on a node that has neither label nor record.
  const planned = new Map(facts.nodes.items.filter(({ name }) => names.has(name)).map((node) => [node.name, node]));
  const [listed, installed] = await Promise.all([listNodes(client), readInstalled(client, inventory)]);
  const poolsInUse = await readPoolsInUse(client, inventory);
  const nodes = listed.items.map((node) => planned.get(node.name) ?? node);
  const { steps, blockedBy } = planTeardown(inventory, installed, nodes, poolsInUse);
  if (blockedBy) {
    report.warn(blockedBy);
    // The plan may have expected every node to be reverted.
    for (const object of report.snapshot().objects.filter(({ done }) => !done))
      report.setObject({ ...object, action: 'keep', done: true, message: 'edge nodes still need it' });
    for (const { name } of cloud) report.setNode({ name, role: 'cloud', state: 'unchanged' });
    return;
  }
  // The stock node controller is switched on before its replacement goes, so the nodes are never unwatched.
  await switchNodeControllerOn(session, hostsToSwitchOn(inventory, nodes), inventory.settings, jobTimeoutMs);
  // The stock node controller also gets its rights back first. They are not ours, so they don't get our annotation.
  for (const step of steps.filter(({ action }) => action === 'create')) {
    await client.apply(objectPath(step.ref), step.desired);
    report.setObject(objectResult(step, true));
  }
  await deleteComponents(
    session,
    steps.filter(({ action }) => action !== 'create'),
    timeoutMs,
  );
  await restoreProxyConfig(session, inventory);
  // The manager may have created its own objects again between our read and its shutdown.
  const late = planDelete([], inventory.residue, await readObjects(client, inventory.residue));
  await deleteComponents(session, late, timeoutMs);
  for (const { ref, action, message = '' } of steps) {
    if (action === 'keep') report.warn(`${ref.kind} ${ref.name} stays: ${message}.`);
  }

  await mapConcurrently(cloud, client.concurrency, async (node) => {
    const labels = { [EDGE_LABEL]: priorOf(node).labels[EDGE_LABEL] ?? null, [TRUSTED_LABEL]: null };
    const patch = recordOf(node)?.convertedBy ? restorePatch(priorOf(node)) : { labels };
    await unlessGone(patchNode(client, node, withRecord(undefined, patch)));
    report.setNode({ name: node.name, role: 'cloud', state: 'reverted' });
  });
  const automaticHolds = facts.holds.filter(({ isUntilSelected }) => isUntilSelected);
  await changeHolds(client, automaticHolds, []);
  await deleteInventory(client);
}
