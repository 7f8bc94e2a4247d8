import { mapInWindow } from '../../../async.js';
import { formatDuration } from '../../../duration.js';
import type { Session } from '../../../engine/change-cluster.js';
import { failed, leftOut, skipped } from '../../../engine/nodes/node-rollout.js';
import { NOT_READY, YIELDED } from '../../../engine/nodes/obstacles.js';
import type { NodeResult } from '../../../results.js';
import type { Task } from '../../../servant/actions.js';
import { hintFor } from '../../../servant/hints.js';
import { Servants } from '../../../servant/servants.js';
import { duringSurvey } from '../../../servant/survey.js';
import type { ConvertOptions } from '../options.js';
import type { ConvertPlan } from '../plan.js';
import type { PullingPlan } from './plan.js';

/** Gives what is left to do, for the nodes that have their images. If none got them, that is nothing. */
export async function prePull(
  plan: PullingPlan,
  session: Session,
  options: ConvertOptions,
): Promise<ConvertPlan | undefined> {
  const { client, cluster, emit, report, signal } = session;
  const { pulls, facts } = plan;
  const isOnly = options.prePull === 'only';
  if (pulls.length === 0) return isOnly ? undefined : plan;

  const lacking = new Set<string>();
  const serverMinor = cluster.version.minor;
  emit({ type: 'step', message: 'Pulling the images' });
  await duringSurvey(client, serverMinor, 'pull', (survey) =>
    Servants.during(
      client,
      facts.nodes,
      { serverMinor, timeoutMs: options.pullTimeoutMs, signal, emit, survey },
      async (servants) => {
        emit({ type: 'rollout', total: pulls.length });
        await mapInWindow(pulls, options.concurrency, async ({ task }) => {
          await session.whenSafe();
          signal.throwIfAborted();
          emit({ type: 'node-started', name: task.node });
          const result = session.isLockWanted()
            ? leftOut(task.node, YIELDED)
            : await pullOn(task, servants, options.pullTimeoutMs);
          signal.throwIfAborted();
          if (result.state === 'pulled') options.course?.pulled.add(task.node);
          else lacking.add(task.node);
          if (isOnly || result.state !== 'pulled') report.setNode(result);
          emit({ type: 'node-finished', result });
        });
      },
    ),
  );
  const steps = plan.steps.filter(({ node }) => !lacking.has(node.name));
  return isOnly || (lacking.size === pulls.length && steps.length === 0) ? undefined : { ...plan, steps };
}

/** A Job that has not succeeded goes with the run's ConfigMap. */
async function pullOn(task: Task, servants: Servants, timeoutMs: number): Promise<NodeResult> {
  const name = task.node;
  const outcome = await servants.run(task);
  if (outcome.kind === 'succeeded') {
    await servants.remove(outcome.job);
    return { name, role: 'edge', state: 'pulled' };
  }
  if (outcome.problem.reason === NOT_READY.reason) return skipped(name, NOT_READY);
  if (outcome.kind === 'failed') return failed(name, { ...outcome.problem, hint: hintFor(outcome.problem.reason) });
  const message = `its images were not there after ${formatDuration(timeoutMs)}`;
  return failed(name, {
    reason: 'PullTimeout',
    message,
    hint: 'Raise --pre-pull-timeout, then run the same command again.',
  });
}
