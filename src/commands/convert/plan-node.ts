import { edgeRecordOf, isAnotherMachine, isOnHub } from '../../cluster/nodes/conversion.js';
import { type NodeInfo, recordOf } from '../../cluster/nodes/nodes.js';
import type { PodInfo } from '../../cluster/pods/pods.js';
import { skipped } from '../../engine/nodes/node-rollout.js';
import { obstacleOn } from '../../engine/nodes/obstacles.js';
import {
  afterHubChange,
  describeRestarts,
  NO_RESTARTS,
  type RestartMode,
  restartsAfterConvert,
} from '../../engine/nodes/restarts.js';
import type { RolloutItem } from '../../engine/nodes/rollout.js';
import { isPoolName } from '../../names.js';
import { EDGE_LABEL, OFF_HUB } from '../../releases/keys.js';
import type { NodeResult } from '../../results.js';
import type { Settings } from '../../settings/core.js';
import { hasHubSettings } from '../../settings/hub.js';
import { count, sample } from '../../text.js';
import { type EdgeTarget, siteOf } from './edge-targets.js';

export interface ConvertStep extends EdgeTarget, Omit<RolloutItem, 'node'> {
  result: NodeResult;
}

/** A --restart-pods that is spelled out also applies to nodes that are converted already. */
export function needsPodFacts({ needsServant, record }: EdgeTarget, mode: RestartMode | undefined): boolean {
  return needsServant || record?.state === 'restarting-pods' || (mode !== undefined && mode !== 'none');
}

export function needsCloudLabel(node: NodeInfo): boolean {
  return node.labels[EDGE_LABEL] !== 'false';
}

/** Whether some node's hub already runs with these settings. */
export function isProven(nodes: readonly NodeInfo[], settings: Settings): boolean {
  return nodes.some((node) => isOnHub(node) && hasHubSettings(edgeRecordOf(node), settings));
}

export function poolsInUse(nodes: readonly NodeInfo[], steps: readonly ConvertStep[]): string[] {
  const recorded = nodes
    .map(recordOf)
    .flatMap((record) => (record?.role === 'edge' && !record.convertedBy ? [record.pool] : []));
  const planned = steps.filter(({ result }) => result.state === 'planned').map(({ pool }) => pool);
  // A kubelet can write its own record.
  return [...new Set([...recorded, ...planned])].filter(isPoolName).sort();
}

/** Moving a whole site into another pool is more often a slip than meant. */
export function warnOfEmptiedPools(nodes: readonly NodeInfo[], planned: readonly ConvertStep[]): string[] {
  const moves = new Map(planned.map(({ node, pool }) => [node.name, pool]));
  const lasting = new Set(nodes.map((node) => moves.get(node.name) ?? edgeRecordOf(node)?.pool));
  const leavers = planned.filter(({ record }) => record?.pool && !lasting.has(record.pool));
  if (leavers.length === 0) return [];
  const emptied = [...new Set(leavers.map(({ record }) => record?.pool ?? ''))].sort();
  const targets = [...new Set(leavers.map(({ pool }) => pool))].sort();
  return [
    `This run empties ${count(emptied.length, 'pool')} (${sample(emptied)}), whose nodes move to ${sample(targets)}. To move only some nodes, name them with --edge-nodes or --selector.`,
  ];
}

export function convertStep(
  target: EdgeTarget,
  pods: readonly PodInfo[],
  mode: RestartMode | undefined,
  needsNoCanary: boolean,
): ConvertStep {
  const { node, record, pool, autonomy, changes, needsServant, needsPatch } = target;
  const obstacle = needsServant ? obstacleOn(node, pods) : undefined;
  if (obstacle) return { ...target, result: skipped(node.name, obstacle) };

  const certifiedAt = record?.certifiedAt ?? (needsServant && target.settings.privateHub ? Infinity : undefined);
  const hubChange = record && afterHubChange({ ...record, certifiedAt }, target.hubTurns, Infinity);
  const switchedAt = hubChange && isOnHub(node, record) ? hubChange.since : Infinity;
  const restarts = restartsAfterConvert(pods, switchedAt, mode, hubChange);
  const hasWork = needsServant || needsPatch || restarts.evict.length > 0;
  return {
    ...target,
    site: siteOf(target),
    canaryGroup: (needsServant || record?.awaited) && !needsNoCanary ? `${node.platform} ${target.hash}` : undefined,
    result: {
      name: node.name,
      role: 'edge',
      state: hasWork ? 'planned' : 'unchanged',
      pool: pool || undefined,
      autonomy,
      changes: changes.length > 0 ? changes : undefined,
      why: hasWork ? whyTouched(target) : undefined,
      ...describeRestarts(hasWork ? restarts : NO_RESTARTS),
    },
  };
}

function whyTouched({ node, record, lacks, isPilot, pool, changes, needsPatch }: EdgeTarget): string {
  if (!record) return isPilot ? 'it is in the pilot' : 'it is not converted';
  if (isAnotherMachine(node, record)) return 'its machine was replaced';
  if (OFF_HUB in node.annotations) return 'it has left its hub, or is marked for repair';
  if (record.state !== 'converted') return 'an earlier run did not finish it';
  if (lacks.includes('settings')) return `its hub lacks the ${isPilot ? "pilot's" : "fleet's"} settings`;
  if (lacks.includes('programs')) return "its host lacks this yurtctl's programs";
  if (record.pool !== pool) return 'it is to move to another pool';
  if (changes.length > 0) return 'its autonomy is to change';
  return needsPatch ? 'its labels have been changed' : 'some of its pods bypass the hub';
}
