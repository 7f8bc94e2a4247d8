import { readRecord } from '../../cluster/nodes/conversion.js';
import { type Hold, holdOn, poolWhenHeld } from '../../cluster/nodes/holds.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { CommandFor } from '../../cluster/nodes/repairs.js';
import { isPoolName } from '../../names.js';
import { EDGE_LABEL, POOL_LABEL } from '../../releases/keys.js';
import { poolFor, type PoolRule } from '../../settings/nodes.js';
import { shellLine } from '../../text.js';

/** Where a node belongs, converted or not. */
export interface Place {
  role: 'edge' | 'cloud' | undefined;
  /** Empty if the node has no pool. An unconverted worker has its former pool, or else the one that it would get. */
  pool: string;
  hold?: Hold;
}

export function placeOf(node: NodeInfo, rule: PoolRule | undefined, holds: readonly Hold[]): Place {
  const { name, labels } = node;
  const { record } = readRecord(node);
  const isEdge = record?.role === 'edge' || labels[EDGE_LABEL] === 'true';
  const own = labels[POOL_LABEL] ?? (record?.role === 'edge' ? record.pool : undefined);
  if (!isEdge && (labels[EDGE_LABEL] === 'false' || node.controlPlane)) return { role: 'cloud', pool: own ?? '' };
  const future = !isEdge && rule && node.os === 'linux' ? poolFor(node, rule) : '';
  const pool = own ?? poolWhenHeld(holds, name) ?? future;
  return { role: isEdge ? 'edge' : undefined, pool, hold: holdOn(holds, name, pool) };
}

export function placesOf(
  nodes: readonly NodeInfo[],
  rule: PoolRule | undefined,
  holds: readonly Hold[],
): Map<string, Place> {
  return new Map(nodes.map((node) => [node.name, placeOf(node, rule, holds)]));
}

/** The pool that a converted node's --pool-from-label label names, if the node is in another pool. */
export function labelledPoolOf(node: NodeInfo, rule: PoolRule | undefined): string | undefined {
  const { record } = readRecord(node);
  if (!rule?.poolFromLabel || record?.role !== 'edge' || record.convertedBy) return undefined;
  const labelled = poolFor(node, rule);
  return isPoolName(labelled) && labelled !== record.pool ? labelled : undefined;
}

export function movingByLabel({ poolFromLabel }: PoolRule): CommandFor {
  return (nodes) => shellLine('yurtctl', 'convert', '--pool-from-label', poolFromLabel, '--edge-nodes', nodes.join());
}
