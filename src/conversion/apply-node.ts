import { edgeLabels, isAnotherMachine, isOnHub } from '../cluster/nodes/conversion.js';
import { siteLabelPatch } from '../cluster/nodes/isolation.js';
import { autonomyAnnotations, autonomyOf, patchNode, priorOf, recordOf, withRecord } from '../cluster/nodes/nodes.js';
import { type AwaitedPods, type EdgeRecord, NODE_RECORD_FORMAT } from '../cluster/nodes/record.js';
import { commandForNodes } from '../cluster/nodes/repairs.js';
import { evictPods } from '../cluster/pods/evictions.js';
import { podName, podsOn } from '../cluster/pods/pods.js';
import { awaitSuccessors, toAwait, withoutPresent } from '../cluster/pods/successors.js';
import {
  currentSkipReason,
  discardJob,
  failed,
  type NodeSession,
  skipped,
  whyNotReadyAgain,
} from '../engine/nodes/node-rollout.js';
import {
  afterHubChange,
  describeRestarts,
  type RestartMode,
  restartsAfterConvert,
  restartsAfterRevert,
} from '../engine/nodes/restarts.js';
import { hostPrograms } from '../releases/host-programs.js';
import { releaseNamed } from '../releases/index.js';
import { EDGE_LABEL, OFF_HUB, POOL_LABEL, TRUSTED_LABEL } from '../releases/keys.js';
import type { NodeResult } from '../results.js';
import { convertTask } from '../servant/actions.js';
import { featuresAfter, hasFeature, timeIn, unsupportedWarnings } from '../servant/features.js';
import { hintFor } from '../servant/hints.js';
import type { JobInfo } from '../servant/observed.js';
import type { Settings } from '../settings/core.js';
import { hubConfigHash } from '../settings/hub-hash.js';
import { imageOf } from '../settings/images.js';
import { shortList } from '../text.js';
import { type ConvertStep, needsPodFacts } from './plan-node.js';
import { type EdgeTarget, hubExposureChangeOf } from './targets/edge-targets.js';

/** The part of a session that is also available when a node converts itself. */
interface FinishingSession extends Pick<NodeSession, 'client' | 'emit' | 'signal' | 'podsNow'> {
  options: { restartPods?: RestartMode; jobTimeoutMs: number };
  report: Pick<NodeSession['report'], 'warn'>;
}

export async function convertNode(step: ConvertStep, settings: Settings, session: NodeSession): Promise<NodeResult> {
  const { informers, client, servants } = session;
  const { node, record, pool } = step;
  const { name } = node;
  if (record && !step.needsServant)
    return finishConversion(step, settings, record, { switchedAt: record.since }, session);

  const skipReason = await currentSkipReason(session, node);
  if (skipReason) return skipped(name, skipReason);

  // From here on revert counts the node as an edge node, whatever becomes of this run.
  const image = imageOf(settings, 'yurthub');
  // Others may have edited the Node since the plan was made.
  const intent = intentOf({ ...step, node: informers.current(node) ?? node }, settings, client.serverNow());
  // With its old site labels, a moving node would be hidden from its own flannel once the agent has the new pool.
  const isMoving = Object.keys(siteLabelPatch(node.labels, pool, true)).length > 0;
  const labels = isMoving ? siteLabelPatch(node.labels, pool, false) : {};
  await patchNode(client, node, withRecord(intent, Object.keys(labels).length > 0 ? { labels } : {}));

  const outcome = await servants.run(convertTask(settings, name, pool));
  if (outcome.kind === 'running') return { name, role: 'edge', state: 'running', ...outcome.problem };
  if (outcome.kind === 'failed') {
    const isBackFromHub = outcome.problem.reason === 'NotConfirmed' && !isOnHub(node);
    const restarts = isBackFromHub ? await restartAfterRollback(name, intent, session) : {};
    // Restore the old record, or revert would need a servant here, and whatever stopped this one could stop that one.
    if (outcome.hostUnchanged) await patchNode(client, node, withRecord(recordOf(node)));
    return { ...failed(name, outcome.problem), ...restarts };
  }
  const notReady = await whyNotReadyAgain(session, node);
  if (notReady) return failed(name, notReady);

  const { switchedAt = intent.since } = outcome;
  const since = Math.min(historyOf(step)?.since ?? switchedAt, switchedAt);
  const features = featuresAfter(settings, outcome.verdict);
  const hubExposureChange = hubExposureChangeOf(node, hasFeature({ features }, 'privateHub'), settings);
  const certifiedAt = settings.privateHub ? (timeIn(outcome.verdict, 'certifiedAt') ?? switchedAt) : undefined;
  const times = afterHubChange(
    { ...intent, since, certifiedAt },
    hubExposureChange,
    timeIn(outcome.verdict, 'endedAt') ?? Math.ceil(client.serverNow() / 1000),
  );
  const result = await finishConversion(
    step,
    settings,
    { ...intent, image, ...times, features, isOpening: undefined },
    { switchedAt: Math.max(switchedAt, times.since), job: outcome.job },
    session,
  );
  await discardJob(session, outcome.job);
  return result;
}

/** The record's hub image and conversion time. Returns undefined if the node's machine has been replaced since. */
function historyOf({ node, record }: EdgeTarget): Pick<EdgeRecord, 'image' | 'since'> | undefined {
  return isAnotherMachine(node, record) ? undefined : record;
}

export function intentOf(target: EdgeTarget, settings: Settings, now: number): EdgeRecord {
  const { node, record, pool, autonomy, optedOut, overruled } = target;
  const history = historyOf(target);
  return {
    ...record,
    until: undefined,
    convertedBy: undefined,
    format: NODE_RECORD_FORMAT,
    role: 'edge',
    state: 'converting',
    pool,
    autonomy,
    optedOut,
    overruled,
    hash: hubConfigHash(settings),
    programs: hostPrograms(releaseNamed(settings.release)),
    isOpening: target.hubExposureChange === 'open' || record?.isOpening || undefined,
    machine: node.machine,
    image: history?.image ?? imageOf(settings, 'yurthub'),
    since: history?.since ?? Math.floor(now / 1000),
    prior: record?.prior ?? priorOf(node),
  };
}

/** A container that started while the kubelet was on the hub holds an address that the rollback took away. */
async function restartAfterRollback(
  name: string,
  intent: EdgeRecord,
  { client, emit, options, signal }: NodeSession,
): Promise<Pick<NodeResult, 'restartPods' | 'leftPods'>> {
  const { evict, leave } = restartsAfterRevert(
    await podsOn(client, name),
    intent,
    options.restartPods === 'none' ? 'none' : 'system',
  );
  const protectedPods = await evictPods(client, evict, { timeoutMs: options.jobTimeoutMs, signal, emit });
  return describeRestarts({
    evict: evict.filter((pod) => !protectedPods.includes(pod)),
    leave: [...leave, ...protectedPods],
  });
}

/** Labels the node, and restarts the pods that still bypass its hub. */
export async function finishConversion(
  step: ConvertStep,
  settings: Settings,
  record: EdgeRecord,
  { switchedAt, job }: { switchedAt: number; job?: JobInfo },
  session: FinishingSession,
): Promise<NodeResult> {
  const { client, emit, options, report, signal, podsNow } = session;
  const { node, pool, autonomy, optedOut, overruled } = step;
  for (const warning of unsupportedWarnings(record, settings)) report.warn(warning);
  const wasCloud = node.labels[EDGE_LABEL] === 'false';
  const canEvict = options.restartPods !== 'none' || wasCloud || step.hubExposureChange === 'private';
  const mayRestart = needsPodFacts(step, options.restartPods) && canEvict;
  const pods = mayRestart ? await podsNow(node.name, job) : [];
  // replaceDaemonPods restarts the outdated pods afterwards, and keeps a DNS pod until its successor is ready.
  const notOutdated = pods.filter(({ uid }) => !step.daemons?.outdated.some((pod) => pod.uid === uid));
  const restarts = restartsAfterConvert(notOutdated, switchedAt, options.restartPods, record);
  const earlier = record.awaited && options.restartPods !== 'none' ? withoutPresent(record.awaited, pods) : undefined;
  const now = client.serverNow();
  const recordWith = (hasPodWork: boolean, awaited?: AwaitedPods): EdgeRecord => ({
    ...{ ...record, autonomy, optedOut, overruled, awaited },
    state: hasPodWork ? 'restarting-pods' : 'converted',
  });
  const hasPodWork = restarts.evict.length > 0 || earlier !== undefined;

  // yurt-manager notices a node that leaves or joins a pool, but not one that moves. Hubs pick endpoints by its lists.
  if (pool !== '' && (node.labels[POOL_LABEL] ?? pool) !== pool)
    await patchNode(client, node, { labels: { [POOL_LABEL]: null } });

  // One patch, because yurt-manager notices a change of autonomy only on a node that has the edge label.
  const keepsAutonomy = node.labels[EDGE_LABEL] === 'true' && autonomyOf(node) === autonomy;
  const marks = {
    labels: {
      ...edgeLabels(pool),
      ...siteLabelPatch(node.labels, pool, settings.isolatedSites),
      ...(TRUSTED_LABEL in node.labels && { [TRUSTED_LABEL]: null }),
    },
    annotations: {
      ...(keepsAutonomy ? {} : autonomyAnnotations(autonomy, releaseNamed(settings.release))),
      ...(step.needsServant ? { [OFF_HUB]: null } : {}),
    },
  };
  await patchNode(client, node, withRecord(recordWith(hasPodWork, toAwait(restarts.evict, now, earlier)), marks));

  const patience = { timeoutMs: options.jobTimeoutMs, signal, emit };
  const protectedPods = await evictPods(client, restarts.evict, patience);
  if (protectedPods.length > 0) {
    const names = shortList(protectedPods.map(podName));
    report.warn(
      `${node.name} is converted, but ${names} could not be evicted and ${record.privateSince === undefined ? 'bypass the hub' : 'have lost the API'}. To retry, run \`${commandForNodes('convert')([node.name])}\`.`,
    );
  }
  const evict = restarts.evict.filter((pod) => !protectedPods.includes(pod));
  const restarted = describeRestarts({ evict, leave: [...restarts.leave, ...protectedPods] });
  const awaited = toAwait(evict, now, earlier);
  const labelled = { ...node, labels: { ...node.labels, ...edgeLabels(pool) } };
  const absence =
    awaited &&
    (await awaitSuccessors(client, { ...awaited, node: labelled, podsNow: () => podsNow(node.name) }, patience));
  const left = absence === undefined ? undefined : awaited;
  if (hasPodWork)
    await patchNode(client, node, withRecord(recordWith(protectedPods.length > 0 || left !== undefined, left)));
  if (absence === undefined) return { ...step.result, state: 'converted', ...restarted };
  const [reason, message] = ['PodsNotBack', `the node is converted, but ${absence}`];
  return { ...failed(node.name, { reason, message, hint: hintFor(reason, node.name) }), ...restarted };
}
