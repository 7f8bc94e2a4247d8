import { mapInWindow } from '../../async.js';
import { refusingPreflight } from '../../checks/check.js';
import { labelAsCloud, NODE_DELETED, unlessGone } from '../../cluster/nodes/nodes.js';
import { clearMarks } from '../../components/evacuator/marks.js';
import { changeCluster, type Conclusion, type Session } from '../../engine/change-cluster.js';
import type { Context } from '../../engine/connect.js';
import { type Inventory, writeInventory } from '../../engine/inventory.js';
import { switchNodeControllerOff } from '../../engine/nodes/node-controller.js';
import { rollOutNodes } from '../../engine/nodes/node-rollout.js';
import { awaitAgents } from '../../engine/objects/health.js';
import { deleteComponents, installComponents } from '../../engine/objects/install.js';
import { explain } from '../../errors.js';
import type { ConvertOptions } from '../../plan/options.js';
import { settingChanges } from '../../plan/setting-changes.js';
import { EVACUATION, EVACUATOR } from '../../releases/keys.js';
import type { NodeResult } from '../../results.js';
import { Tenants } from '../../servant/tenants.js';
import { convertNode } from './apply-node.js';
import { afterComponentFailure, afterTrial } from './hub-trial.js';
import { type ConvertPlan, planConvert } from './plan.js';

export function convert(context: Context, options: ConvertOptions): Promise<Conclusion> {
  return Tenants.during((tenants) =>
    changeCluster(context, {
      command: 'convert',
      options,
      plan: (cluster) => planConvert(cluster, options, tenants, refusingPreflight(options.ignoredChecks)),
      async execute(plan, session) {
        const { inventory, facts, steps, staleJobs, foreignManager } = plan;
        await writeInventory(session.client, inventory);
        await labelCloudNodes(plan, session);
        await installComponents(
          session,
          plan.applies,
          foreignManager ? [foreignManager] : [],
          options.readyTimeoutMs,
        ).catch(async (error: unknown) => {
          if (explain(error).code === 'ComponentNotReady')
            await recordVerdict(session, inventory, afterComponentFailure(inventory));
          throw error;
        });
        await deleteComponents(session, plan.prunes, options.readyTimeoutMs);
        await clearOrphanedMarks(plan, session);
        const nodeControllerOff = await switchNodeControllerOff(
          session,
          plan.toSwitchOff,
          inventory,
          options.jobTimeoutMs,
        );
        await rollOutNodes(session, options, {
          nodes: facts.nodes,
          steps,
          staleJobs,
          tenants,
          work: (step, nodeSession) => convertNode(step, inventory.settings, nodeSession),
        });
        await recordVerdict(
          session,
          inventory,
          afterTrial({ ...inventory, nodeControllerOff }, visitedNodes(plan, session)),
        );
        await awaitAgents(session, plan.applies, facts.nodes.items, options.readyTimeoutMs);
      },
    }),
  );
}

/** This comes first, because the manager runs only where the label is. */
async function labelCloudNodes({ cloudToLabel }: ConvertPlan, { client, report }: Session): Promise<void> {
  await mapInWindow(cloudToLabel, client.width, async (node) => {
    const isLabelled = await unlessGone(labelAsCloud(client, node));
    const outcome = isLabelled ? ({ state: 'converted' } as const) : ({ state: 'skipped', ...NODE_DELETED } as const);
    report.setNode({ name: node.name, role: 'cloud', ...outcome });
  });
}

/** Once the evacuator is gone, nothing else would clear the marks that it set. */
async function clearOrphanedMarks({ prunes, facts }: ConvertPlan, { client }: Session): Promise<void> {
  if (!prunes.some(({ ref }) => ref.name === EVACUATOR)) return;
  const marked = facts.nodes.items.filter(({ annotations }) => EVACUATION in annotations);
  await mapInWindow(marked, client.width, (node) => clearMarks(client, node, ['notice']));
}

function visitedNodes({ steps }: ConvertPlan, { report }: Session): NodeResult[] {
  const visited = new Set(steps.filter(({ needsServant }) => needsServant).map(({ node }) => node.name));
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
