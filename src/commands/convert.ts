import { clearMarks } from '../addons/marks.js';
import { mapInWindow } from '../async.js';
import { refusingPreflight } from '../checks/check.js';
import { writeInventory } from '../cluster/inventory.js';
import { labelAsCloud, NODE_DELETED, unlessGone } from '../cluster/nodes.js';
import { waitForDaemonPods } from '../cluster/readiness.js';
import type { ConvertOptions } from '../plan/options.js';
import { EVACUATION, EVACUATOR } from '../releases/keys.js';
import { Tenants } from '../servant/tenants.js';
import { changeCluster, type Conclusion, type Session } from './change-cluster.js';
import { deleteComponents, installComponents } from './components.js';
import type { Context } from './context.js';
import { convertNode } from './convert-node.js';
import { type ConvertPlan, planConvert } from './convert-plan.js';
import { switchNodeControllerOff } from './node-controller.js';
import { failed, rollOutNodes } from './node-rollout.js';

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
        await installComponents(session, plan.applies, foreignManager ? [foreignManager] : [], options.readyTimeoutMs);
        await deleteComponents(session, plan.prunes, options.readyTimeoutMs);
        await clearOrphanedMarks(plan, session);
        await switchNodeControllerOff(session, plan.toSwitchOff, inventory, options.jobTimeoutMs);
        await rollOutNodes(session, options, {
          nodes: facts.nodes,
          steps,
          staleJobs,
          tenants,
          work: (step, nodeSession) => convertNode(step, inventory.settings, nodeSession),
        });
        await awaitAgents(plan, session, options.readyTimeoutMs);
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

/** An edge DaemonSet gets its pods only once the nodes have their label. */
async function awaitAgents({ applies }: ConvertPlan, session: Session, timeoutMs: number): Promise<void> {
  const { client, emit, report, signal } = session;
  for (const { ref, desired, action } of applies) {
    if (ref.kind !== 'DaemonSet' || !desired || action === 'keep') continue;
    const done = report
      .snapshot()
      .nodes.filter(({ role, state }) => role === 'edge' && ['converted', 'unchanged'].includes(state));
    emit({ type: 'step', message: `Waiting for ${ref.name}` });
    const missing = await waitForDaemonPods(
      client,
      desired,
      done.map(({ name }) => name),
      { timeoutMs, signal },
    );
    signal.throwIfAborted();
    for (const [name, why] of missing) {
      const hint = `See \`kubectl -n kube-system describe daemonset/${ref.name}\`, then run convert again.`;
      report.setNode(
        failed(name, {
          reason: 'AgentNotReady',
          message: `the node is converted, but ${ref.name} is not: ${why}`,
          hint,
        }),
      );
    }
  }
}
