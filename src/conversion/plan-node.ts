import { edgeRecordOf, isAnotherMachine, isOnHub } from '../cluster/nodes/conversion.js';
import { lastFailureOf } from '../cluster/nodes/last-failure.js';
import { type NodeInfo, recordOf } from '../cluster/nodes/nodes.js';
import { type PodInfo, podName } from '../cluster/pods/pods.js';
import { skipped } from '../engine/nodes/node-rollout.js';
import {
  afterHubChange,
  describeRestarts,
  NO_RESTARTS,
  type RestartMode,
  restartsAfterConvert,
} from '../engine/nodes/restarts.js';
import { NOT_READY, skipReasonOf } from '../engine/nodes/skip-reasons.js';
import { isFormer } from '../engine/objects/daemon-sets.js';
import { whyUnhealthy } from '../engine/pace/canaries.js';
import type { RolloutItem } from '../engine/pace/rollout-item.js';
import { isPoolName } from '../names.js';
import { EDGE_LABEL, OFF_HUB } from '../releases/keys.js';
import type { NodeResult } from '../results.js';
import { count, shortList } from '../text.js';
import type { DaemonWork } from './daemons/observe.js';
import { type EdgeTarget, siteOf } from './targets/edge-targets.js';
import { HOST_FAULTS } from './trial/host-faults.js';

/** The planned work on one edge node. */
export interface ConvertStep extends EdgeTarget, Omit<RolloutItem, 'node'> {
  daemons?: DaemonWork;
  result: NodeResult;
}

/** Whether the plan needs the node's pods. An explicit --restart-pods also applies to converted nodes. */
export function needsPodFacts({ needsServant, record }: EdgeTarget, mode: RestartMode | undefined): boolean {
  return needsServant || record?.state === 'restarting-pods' || (mode !== undefined && mode !== 'none');
}

export function needsCloudLabel(node: NodeInfo): boolean {
  return node.labels[EDGE_LABEL] !== 'false';
}

/** The node's rank in the rollout, lowest first. A former canary is one again, so a rerun breaks no more nodes. */
export function rolloutRankOf({ node, record, lacks, needsServant, daemons }: ConvertStep): number {
  const failure = lastFailureOf(node);
  const isIll = lacks.length > 0 && whyUnhealthy(node) !== undefined;
  const hasOwnFault = isIll || (failure !== undefined && HOST_FAULTS.includes(failure.reason));
  if (record?.awaited || daemons?.unproven.length || daemons?.leaving.some(isFormer)) return 0;
  if (hasOwnFault || daemons?.outdated.some(({ ready }) => !ready)) return 3;
  return record && needsServant && lacks.length === 0 ? 1 : 2;
}

export function poolsInUse(nodes: readonly NodeInfo[], steps: readonly ConvertStep[]): string[] {
  const recorded = nodes
    .map(recordOf)
    .flatMap((record) => (record?.role === 'edge' && !record.convertedBy ? [record.pool] : []));
  const planned = steps.filter(({ result }) => result.state === 'planned').map(({ pool }) => pool);
  // A kubelet can write its own record, so a recorded pool name may be invalid.
  return [...new Set([...recorded, ...planned])].filter(isPoolName).sort();
}

/** Warns if the run empties a pool, since moving a whole site into another pool is usually a mistake. */
export function warnOfEmptiedPools(nodes: readonly NodeInfo[], planned: readonly ConvertStep[]): string[] {
  const moves = new Map(planned.map(({ node, pool }) => [node.name, pool]));
  const lasting = new Set(nodes.map((node) => moves.get(node.name) ?? edgeRecordOf(node)?.pool));
  const leavers = planned.filter(({ record }) => record?.pool && !lasting.has(record.pool));
  if (leavers.length === 0) return [];
  const emptied = [...new Set(leavers.map(({ record }) => record?.pool ?? ''))].sort();
  const targets = [...new Set(leavers.map(({ pool }) => pool))].sort();
  return [
    `This run empties ${count(emptied.length, 'pool')} (${shortList(emptied)}), whose nodes move to ${shortList(targets)}. To move only some nodes, name them with --edge-nodes or --selector.`,
  ];
}

export function convertStep(
  target: EdgeTarget,
  pods: readonly PodInfo[],
  mode: RestartMode | undefined,
  daemons?: DaemonWork,
): ConvertStep {
  const { node, record, pool, autonomy, changes, needsServant, needsPatch } = target;
  const skipReason = needsServant ? skipReasonOf(node, pods) : daemons && !node.ready && NOT_READY;
  if (skipReason) return { ...target, result: skipped(node.name, skipReason) };

  const certifiedAt = record?.certifiedAt ?? (needsServant && target.settings.privateHub ? Infinity : undefined);
  const hubChange = record && afterHubChange({ ...record, certifiedAt }, target.hubExposureChange, Infinity);
  const switchedAt = hubChange && isOnHub(node, record) ? hubChange.since : Infinity;
  const restarts = restartsAfterConvert(pods, switchedAt, mode, hubChange);
  const hasWork = needsServant || needsPatch || restarts.evict.length > 0 || daemons !== undefined;
  const replaced = [...(daemons?.outdated ?? []), ...(daemons?.leaving ?? [])].map(podName);
  return {
    ...target,
    site: siteOf(target),
    daemons,
    config: target.hash,
    result: {
      name: node.name,
      role: 'edge',
      state: hasWork ? 'planned' : 'unchanged',
      pool: pool || undefined,
      autonomy,
      changes: changes.length > 0 ? changes : undefined,
      why: hasWork ? whyTouched(target, daemons) : undefined,
      ...withReplaced(describeRestarts(hasWork ? restarts : NO_RESTARTS), replaced),
    },
  };
}

export function withReplaced<R extends Pick<NodeResult, 'restartPods'>>(result: R, replaced: readonly string[]): R {
  return replaced.length > 0
    ? { ...result, restartPods: [...new Set([...(result.restartPods ?? []), ...replaced])] }
    : result;
}

function whyTouched(
  { node, record, lacks, isPilot, pool, changes, needsPatch }: EdgeTarget,
  daemons?: DaemonWork,
): string {
  if (!record) return isPilot ? 'it is in the pilot' : 'it is not converted';
  if (isAnotherMachine(node, record)) return 'its machine was replaced';
  if (OFF_HUB in node.annotations) return 'it has left its hub, or is marked for repair';
  if (record.state !== 'converted') return 'an earlier run did not finish it';
  if (lacks.includes('settings')) return `its hub lacks the ${isPilot ? "pilot's" : "fleet's"} settings`;
  if (lacks.includes('programs')) return "its host lacks this yurtctl's programs";
  if (record.pool !== pool) return 'it is to move to another pool';
  if (changes.length > 0) return 'its autonomy is to change';
  if (daemons) return "its pods of yurtctl's DaemonSets are outdated";
  return needsPatch ? 'its labels have been changed' : 'some of its pods bypass the hub';
}
