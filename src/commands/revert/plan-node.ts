import { edgeRecordOf, isForeignEdge } from '../../cluster/nodes/conversion.js';
import { type NodeInfo, recordOf } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord } from '../../cluster/nodes/record.js';
import type { PodInfo } from '../../cluster/pods/pods.js';
import type { Facts } from '../../engine/facts.js';
import { hasFailureNote } from '../../engine/nodes/failures.js';
import { skipped } from '../../engine/nodes/node-rollout.js';
import { describeRestarts, restartsAfterRevert } from '../../engine/nodes/restarts.js';
import { requireKnownNodes, selectionOf, whyHeld } from '../../engine/nodes/selection.js';
import { HOLD_ENDED, skipReasonOf, UNKNOWN_CONVERSION } from '../../engine/nodes/skip-reasons.js';
import type { RunOptions } from '../../engine/options.js';
import type { RolloutItem } from '../../engine/pace/rollout-item.js';
import type { NodeResult } from '../../results.js';
import type { RevertOptions } from './options.js';

export interface RevertStep extends RolloutItem {
  node: NodeInfo;
  record: EdgeRecord;
  result: NodeResult;
  keepsPool?: boolean;
}

/** The selected nodes, sorted by what revert has to do with them. */
export interface RevertSelection {
  narrowed: boolean;
  edge: { node: NodeInfo; record: EdgeRecord }[];
  /** The nodes whose cloud label is ours to remove. */
  cloud: NodeInfo[];
  /** The results of the selected nodes on which there is nothing to do. */
  others: NodeResult[];
  /** The results of the converted nodes that a hold keeps from being reverted. */
  held: NodeResult[];
  /** The nodes that are not converted, but still have a last-failure annotation to clear. */
  noted: NodeInfo[];
}

export function selectForRevert(
  { edgeNodes, rolloutState, hold: holds }: RevertOptions,
  facts: Facts,
): RevertSelection {
  requireKnownNodes('--edge-nodes', edgeNodes, facts);
  const narrowed = edgeNodes !== undefined || facts.selected !== undefined;
  const selection: RevertSelection = { narrowed, edge: [], cloud: [], others: [], held: [], noted: [] };
  for (const node of facts.nodes.items.filter(selectionOf(edgeNodes, facts))) {
    if (rolloutState?.isFinished(node)) continue;
    const record = edgeRecordOf(node);
    const isCloud = recordOf(node)?.role === 'cloud';
    const own = facts.places.get(node.name)?.hold;
    if (own?.isUntilSelected) rolloutState?.held.add(node.name);
    const isLetGo = !own && (holds ? rolloutState?.hasDecided : rolloutState?.held.has(node.name));
    const hold = isLetGo ? HOLD_ENDED : own?.reverts ? undefined : whyHeld(facts, node.name, edgeNodes);
    if (!record && !hold && hasFailureNote(node)) selection.noted.push(node);
    if (record && hold) selection.held.push(skipped(node.name, hold));
    else if (record) selection.edge.push({ node, record });
    else if (isForeignEdge(node)) selection.others.push(skipped(node.name, UNKNOWN_CONVERSION));
    else if (isCloud && !narrowed) selection.cloud.push(node);
    else
      selection.others.push({
        name: node.name,
        role: isCloud || node.controlPlane ? 'cloud' : 'edge',
        state: 'unchanged',
      });
  }
  return selection;
}

export function revertStep(
  node: NodeInfo,
  record: EdgeRecord,
  pods: readonly PodInfo[],
  { restartPods: mode, schedule }: Pick<RunOptions, 'restartPods' | 'schedule'>,
  now: number,
): RevertStep {
  const needsServant = record.until === undefined;
  const skipReason = (needsServant ? skipReasonOf(node, pods) : undefined) ?? schedule?.whyNot(record.pool, now);
  if (skipReason) return { node, record, result: skipped(node.name, skipReason) };
  const restarts = describeRestarts(
    restartsAfterRevert(record.convertedBy === 'yurt-manager' ? [] : pods, record, mode),
  );
  const why = record.state === 'reverting' ? 'an earlier revert did not finish it' : 'it is converted';
  return {
    node,
    record,
    site: record.pool,
    canaryGroup: needsServant ? node.platform : undefined,
    result: { name: node.name, role: 'edge', state: 'planned', why, convertedBy: record.convertedBy, ...restarts },
  };
}
