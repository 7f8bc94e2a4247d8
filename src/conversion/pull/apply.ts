import { anySignal, mapConcurrently } from '../../async.js';
import { PULL_FAILURES } from '../../cluster/pods/trouble.js';
import { formatDuration } from '../../duration.js';
import type { Session } from '../../engine/change-cluster.js';
import { failed, failedBy, leftOut, skipped } from '../../engine/nodes/node-rollout.js';
import { rollOut } from '../../engine/nodes/rollout.js';
import { NOT_READY, YIELDED } from '../../engine/nodes/skip-reasons.js';
import { YurtctlError } from '../../errors.js';
import type { NodeResult } from '../../results.js';
import type { Task } from '../../servant/actions.js';
import { hintFor } from '../../servant/hints.js';
import { withRunConfigMap } from '../../servant/inspection.js';
import { AGENT_IMAGE_MISSING, type JobInfo } from '../../servant/observed.js';
import { Servants } from '../../servant/servants.js';
import type { ConvertOptions } from '../options.js';
import type { ConvertPlan } from '../plan.js';
import type { PullingPlan } from './plan.js';

const LOOK_EVERY_MS = 500;

/** Pulls the images, and returns the plan for the nodes that have them, or undefined if the run is to stop here. */
export async function prePull(
  plan: PullingPlan,
  session: Session,
  options: ConvertOptions,
): Promise<ConvertPlan | undefined> {
  const { client, cluster, emit, report } = session;
  const { pulls, testPulls: trials, facts } = plan;
  const { pullTimeoutMs: timeoutMs, rolloutState, failureBudget } = options;
  const isOnly = options.prePull === 'only';
  if (pulls.length === 0 && trials.length === 0) return isOnly ? undefined : plan;

  // Unlike a change to a host, a pull is safe to abort at any moment, so it yields to any run that wants the lock.
  const givenUp = new AbortController();
  const signal = anySignal(session.signal, givenUp.signal);
  const looking = setInterval(() => {
    if (session.isLockWanted()) givenUp.abort();
  }, LOOK_EVERY_MS);
  const lacking = new Set<string>();
  const note = (result: NodeResult): NodeResult => {
    if (result.state === 'pulled') rolloutState?.pulled.add(result.name);
    else lacking.add(result.name);
    if (isOnly || result.state !== 'pulled') report.setNode(result);
    return result;
  };
  const pullAll = async (servants: Servants): Promise<void> => {
    await mapConcurrently(trials, trials.length, (trial) => requireImages(trial, servants)).catch((error: unknown) => {
      if (!signal.aborted) throw error;
    });
    await rollOut(pulls, options, {
      ...{ gate: session.whenSafe, signal, failureBudget },
      leaveOut: ({ node }, why) => note(leftOut(node.name, why)),
      async work({ task }) {
        emit({ type: 'node-started', name: task.node });
        const outcome = await pullOn(task, servants, timeoutMs).catch((error: unknown) => failedBy(task.node, error));
        const result = note(outcome.state === 'pulled' || !signal.aborted ? outcome : leftOut(task.node, YIELDED));
        emit({ type: 'node-finished', result });
        return result;
      },
    });
  };

  const serverMinor = cluster.version.minor;
  emit({ type: 'step', message: 'Pulling the images' });
  if (pulls.length > 0) emit({ type: 'rollout', total: pulls.length });
  await withRunConfigMap(client, serverMinor, 'pull', (inspection) =>
    Servants.during(client, facts.nodes, { serverMinor, timeoutMs, signal, emit, inspection }, pullAll),
  ).finally(() => clearInterval(looking));
  session.signal.throwIfAborted();
  const steps = plan.nodeSteps.filter(({ node }) => !lacking.has(node.name));
  const isStopped = lacking.size > 0 && steps.every(({ node }) => failureBudget?.whyHalted(node.name));
  return isOnly || isStopped ? undefined : { ...plan, nodeSteps: steps };
}

/** Throws if a component's image cannot be pulled. Other failures are ignored: the image may just lack a shell. */
async function requireImages(task: Task, servants: Servants): Promise<void> {
  const outcome = await servants.run(task);
  if (outcome.kind === 'succeeded') return discard(outcome.job, servants);
  const { reason, message } = outcome.problem;
  if (![...PULL_FAILURES, AGENT_IMAGE_MISSING].includes(reason)) return;
  const flags = reason === AGENT_IMAGE_MISSING ? '--nodejs-image, --image-registry' : '--image-registry';
  const hint = `Copy that image, and what else \`yurtctl images\` lists, to the registry. Check ${flags} and --image-pull-secret.`;
  throw new YurtctlError(
    'ImageMissing',
    `${task.node} cannot pull a component's image, so nothing was changed: ${message}`,
    hint,
  );
}

/** Pulls the images on one node. A Job that does not succeed is garbage-collected with the run's ConfigMap. */
async function pullOn(task: Task, servants: Servants, timeoutMs: number): Promise<NodeResult> {
  const name = task.node;
  const outcome = await servants.run(task);
  if (outcome.kind === 'succeeded') {
    await discard(outcome.job, servants);
    return { name, role: 'edge', state: 'pulled' };
  }
  if (outcome.problem.reason === NOT_READY.reason) return skipped(name, NOT_READY);
  if (outcome.kind === 'failed')
    return failed(name, { ...outcome.problem, hint: hintFor(outcome.problem.reason, name) });
  const message = `its images were not there after ${formatDuration(timeoutMs)}`;
  return failed(name, {
    reason: 'PullTimeout',
    message,
    hint: 'Raise --pre-pull-timeout, then run the same command again.',
  });
}

/** Deletes a Job. An error is ignored, since the Job is also garbage-collected with the run's ConfigMap. */
async function discard(job: JobInfo, servants: Servants): Promise<void> {
  await servants.remove(job).catch(() => undefined);
}
