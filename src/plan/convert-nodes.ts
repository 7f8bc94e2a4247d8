import { type NodeInfo, recordOf } from '../cluster/nodes.js';
import type { PodInfo } from '../cluster/pods.js';
import { EDGE_LABEL } from '../releases/keys.js';
import type { NodeResult, Problem } from '../results.js';
import type { RolloutItem } from '../servant/rollout.js';
import { edgeRecordOf, type EdgeTarget, isOnHub } from './edge-targets.js';
import { FOREIGN_CONVERSION, NOT_LINUX, NOT_READY, obstacleOn } from './obstacles.js';
import type { RestartMode } from './options.js';
import { describeRestarts, NO_RESTARTS, restartsAfterConvert } from './restarts.js';
import { isForeignEdge } from './roles.js';

export interface ConvertStep extends EdgeTarget, RolloutItem {
  result: NodeResult;
}

/** Why convert leaves a node alone whatever is asked of it. */
export function whyLeftAlone(node: NodeInfo): Problem | undefined {
  if (node.os !== 'linux') return NOT_LINUX;
  if (isForeignEdge(node)) return FOREIGN_CONVERSION;
  return node.ready ? undefined : NOT_READY;
}

export function skipped(name: string, why: Problem): NodeResult {
  return { name, role: 'edge', state: 'skipped', ...why };
}

/** A --restart-pods that is spelled out also applies to nodes that are converted already. */
export function needsPodFacts({ needsServant, record }: EdgeTarget, mode: RestartMode | undefined): boolean {
  return needsServant || record?.state === 'restarting-pods' || (mode !== undefined && mode !== 'none');
}

export function needsCloudLabel(node: NodeInfo): boolean {
  return node.labels[EDGE_LABEL] !== 'false';
}

export function cloudResult(node: NodeInfo): NodeResult {
  return { name: node.name, role: 'cloud', state: needsCloudLabel(node) ? 'planned' : 'unchanged' };
}

/** The platforms on which some node already runs this configuration of the hub. */
export function provenPlatforms(nodes: readonly NodeInfo[], hash: string): Set<string> {
  const proven = nodes.filter((node) => isOnHub(node) && edgeRecordOf(node)?.hash === hash);
  return new Set(proven.map(({ platform }) => platform));
}

export function poolsInUse(nodes: readonly NodeInfo[], steps: readonly ConvertStep[]): string[] {
  const recorded = nodes.map(recordOf).flatMap((record) => (record?.role === 'edge' ? [record.pool] : []));
  const planned = steps.filter(({ result }) => result.state === 'planned').map(({ pool }) => pool);
  return [...new Set([...recorded, ...planned])].sort();
}

export function convertStep(
  target: EdgeTarget,
  pods: readonly PodInfo[],
  mode: RestartMode | undefined,
  proven: ReadonlySet<string>,
): ConvertStep {
  const { node, record, pool, autonomy, changes, needsServant, needsPatch } = target;
  const obstacle = needsServant ? obstacleOn(node, pods) : undefined;
  if (obstacle) return { ...target, result: skipped(node.name, obstacle) };

  const switchedAt = record && isOnHub(node, record) ? record.since : Infinity;
  const restarts = restartsAfterConvert(pods, switchedAt, mode);
  const hasWork = needsServant || needsPatch || restarts.evict.length > 0;
  return {
    ...target,
    canaryGroup: needsServant && !proven.has(node.platform) ? node.platform : undefined,
    result: {
      name: node.name,
      role: 'edge',
      state: hasWork ? 'planned' : 'unchanged',
      pool: pool || undefined,
      autonomy,
      changes: changes.length > 0 ? changes : undefined,
      ...describeRestarts(hasWork ? restarts : NO_RESTARTS),
    },
  };
}
