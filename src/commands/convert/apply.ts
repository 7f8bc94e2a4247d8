import { mapInWindow } from '../../async.js';
import { labelAsCloud, NODE_DELETED, unlessGone } from '../../cluster/nodes/nodes.js';
import type { ComponentWorkload } from '../../components/component.js';
import { COMPONENTS } from '../../components/index.js';
import type { Session } from '../../engine/change-cluster.js';
import { type Inventory, writeInventory } from '../../engine/inventory.js';
import { switchNodeControllerOff } from '../../engine/nodes/node-controller.js';
import { rollOutNodes } from '../../engine/nodes/node-rollout.js';
import { applyEdits, type EditStep } from '../../engine/objects/edits.js';
import { awaitAgents } from '../../engine/objects/health.js';
import { clearTraces, deleteComponents, installComponents, withTracesOn } from '../../engine/objects/install.js';
import { startStandIns } from '../../engine/objects/stand-ins.js';
import { settingChanges } from '../../engine/settings.js';
import { explain } from '../../errors.js';
import type { Labels } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { TRUSTED_LABEL } from '../../releases/keys.js';
import type { NodeResult } from '../../results.js';
import type { Tenants } from '../../servant/tenants.js';
import { convertNode } from './apply-node.js';
import { afterComponentFailure, afterTrial } from './hub-trial.js';
import type { ConvertOptions } from './options.js';
import type { ConvertPlan } from './plan.js';

export async function applyConvert(
  plan: ConvertPlan,
  session: Session,
  options: ConvertOptions,
  tenants: Tenants,
): Promise<void> {
  const { inventory, facts, applies, steps, staleJobs } = plan;
  const { readyTimeoutMs, jobTimeoutMs } = options;
  const edits = (isUndo: boolean): EditStep[] => plan.editSteps.filter((step) => step.isUndo === isUndo);
  // The inventory has what an edit replaced for as long as the edit may be there.
  await applyEdits(session, edits(true));
  await writeInventory(session.client, inventory);
  await applyEdits(session, edits(false));
  await labelCloudNodes(plan, session);
  await installComponents(session, applies, plan.alsoAwaited, readyTimeoutMs).catch(async (error: unknown) => {
    if (explain(error).code === 'ComponentNotReady')
      await recordVerdict(session, inventory, afterComponentFailure(inventory));
    throw error;
  });
  await deleteComponents(session, plan.prunes, readyTimeoutMs);
  await clearOrphanedTraces(plan, session);
  const nodeControllerOff = await switchNodeControllerOff(session, plan.toSwitchOff, inventory, jobTimeoutMs);
  const endStandIns = await startStandIns(session, inventory.settings);
  try {
    await rollOutNodes(session, options, {
      ...{ nodes: facts.nodes, steps, staleJobs, tenants },
      work: (step, nodeSession) => convertNode(step, inventory.settings, nodeSession),
    });
    await recordVerdict(
      session,
      inventory,
      afterTrial({ ...inventory, nodeControllerOff }, visitedNodes(plan, session)),
    );
    await awaitAgents(session, applies, facts.nodes.items, readyTimeoutMs);
  } finally {
    await endStandIns();
  }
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

function visitedNodes({ toConvert }: ConvertPlan, { report }: Session): NodeResult[] {
  const visited = new Set(toConvert.map(({ name }) => name));
  return report.snapshot().nodes.filter(({ name }) => visited.has(name));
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
  report.warn(
    `Not kept, since it failed wherever it was tried: ${dropped.join(' ')}. To try again, give it again.${components}`,
  );
}
