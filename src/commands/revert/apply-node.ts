import {
  type NodeInfo,
  patchNode,
  patchNodeAndDropConditions,
  restorePatch,
  withRecord,
} from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import { restoreTolerations } from '../../cluster/pods/changes.js';
import { evictPods } from '../../cluster/pods/evictions.js';
import { type PodInfo, podName } from '../../cluster/pods/pods.js';
import { clearNoticeMarks, mayHaveNoticeMarks } from '../../components/evacuator/index.js';
import {
  currentSkipReason,
  discardJob,
  failed,
  type NodeSession,
  skipped,
  whyNotReadyAgain,
} from '../../engine/nodes/node-rollout.js';
import { describeRestarts, restartsAfterRevert } from '../../engine/nodes/restarts.js';
import { isStray } from '../../engine/objects/daemon-sets.js';
import { POOL_LABEL } from '../../releases/keys.js';
import type { NodeResult } from '../../results.js';
import { taskOf } from '../../servant/actions.js';
import { hintFor } from '../../servant/hints.js';
import { jobName } from '../../servant/job.js';
import type { JobInfo } from '../../servant/observed.js';
import type { Settings } from '../../settings/core.js';
import { imageOf } from '../../settings/images.js';
import { shortList } from '../../text.js';
import { explainWait } from '../../waiting.js';
import { letManagerRevert } from './by-manager.js';
import type { RevertStep } from './plan-node.js';

/** Autonomy and labels stay until the host is confirmed, so a node that drops offline meanwhile keeps its pods. */
export async function revertNode(
  { node, record: stored, keepsPool }: RevertStep,
  settings: Settings,
  session: NodeSession,
): Promise<NodeResult> {
  const { informers, client, options, servants } = session;
  const { name } = node;
  // A pool label that is kept is treated as if the operator had set it before the conversion.
  const labels = { ...stored.prior.labels, ...(keepsPool && { [POOL_LABEL]: node.labels[POOL_LABEL] }) };
  const record = { ...stored, prior: { ...stored.prior, labels } };
  if (record.until !== undefined) {
    const result = await finish(node, record, session);
    const leftover = informers.jobs.get(jobName('revert', name));
    if (leftover) await discardJob(session, leftover);
    return result;
  }

  const skipReason = await currentSkipReason(session, node);
  if (skipReason) return skipped(name, skipReason);
  if (record.convertedBy === 'yurt-manager') {
    const problem = await letManagerRevert(node, record, session);
    // yurt-manager's servant has restarted every container, so none still holds the hub's address.
    return problem ? failed(name, problem) : finish(node, { ...record, state: 'reverting', until: 0 }, session);
  }
  await patchNode(client, node, withRecord({ ...record, state: 'reverting' }));

  const imageWasAsked = options.settings.images?.yurthub !== undefined || options.settings.imageRegistry !== undefined;
  const image = imageWasAsked
    ? imageOf({ ...settings, images: options.settings.images ?? {} }, 'yurthub')
    : record.image;
  const outcome = await servants.run({ ...taskOf('revert', name, settings), image });
  if (outcome.kind === 'running') return { name, role: 'edge', state: 'running', ...outcome.problem };
  if (outcome.kind === 'failed') {
    if (outcome.hostUnchanged) await patchNode(client, node, withRecord(stored));
    return failed(name, outcome.problem);
  }
  const notReady = await whyNotReadyAgain(session, node);
  if (notReady) return failed(name, notReady);

  const until = outcome.switchedAt ?? Math.ceil(client.serverNow() / 1000);
  const result = await finish(node, { ...record, state: 'reverting', until }, session, outcome.job);
  await discardJob(session, outcome.job);
  return result;
}

/** Restores the Node and its pods. The record is removed last, so that the next run can finish a killed one. */
async function finish(node: NodeInfo, record: EdgeRecord, session: NodeSession, job?: JobInfo): Promise<NodeResult> {
  const { informers, client, emit, options, report, signal, podsNow } = session;
  const { name } = node;
  const pods = await podsNow(name, job);
  const restarts = restartsAfterRevert(pods, record, options.restartPods);
  const strays = pods.filter(isStray);
  const hasMarks = mayHaveNoticeMarks(informers.current(node) ?? node);
  const hasPodWork =
    hasMarks || strays.length > 0 || restarts.evict.length > 0 || pods.some(({ savedTolerations }) => savedTolerations);
  const unmarked = withRecord(hasPodWork ? record : undefined, restorePatch(record.prior));
  await patchNodeAndDropConditions(client, informers.current(node) ?? node, unmarked);

  // The evacuator's pod, which would have cleared its marks, leaves with the edge label.
  if (hasMarks) await clearNoticeMarks(client, node);

  const protectedPods = await evictPods(client, [...restarts.evict, ...strays], {
    timeoutMs: options.jobTimeoutMs,
    signal,
    emit,
  });
  if (protectedPods.length > 0) {
    return failed(name, {
      reason: 'PodsNotRestarted',
      message: `the host is reverted, but ${shortList(protectedPods.map(podName))} could not be evicted and cannot reach the API`,
      hint: hintFor('PodsNotRestarted', name),
    });
  }
  if (restarts.leave.length > 0) {
    report.warn(
      `On ${name}, restart ${shortList(restarts.leave.map(podName))} yourself: they may hold the address of the hub, which is gone.`,
    );
  }

  // The manager may be slow to see the label go, and change a pod that has only just come.
  const tell = explainWait(emit, `the tolerations of pods on ${name}`);
  const look = (): Promise<PodInfo[]> => {
    tell('yurt-manager lengthens them again, or the watch of pods is behind');
    return podsNow(name);
  };
  if (!(await restoreTolerations(client, name, look, signal))) {
    return failed(name, {
      reason: 'TolerationsNotRestored',
      message: "the host is reverted, but its pods' tolerations keep being changed",
      hint: hintFor('TolerationsNotRestored', name),
    });
  }
  if (hasPodWork) await patchNode(client, node, withRecord(undefined, restorePatch(record.prior)));
  return { name, role: 'edge', state: 'reverted', convertedBy: record.convertedBy, ...describeRestarts(restarts) };
}
