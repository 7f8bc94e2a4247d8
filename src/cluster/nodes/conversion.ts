import { toYurtctlError } from '../../errors.js';
import type { Labels } from '../../kube/types.js';
import { EDGE_LABEL, OFF_HUB, POOL_LABEL } from '../../releases/keys.js';
import type { Problem } from '../../results.js';
import { type NodeInfo, recordOf } from './nodes.js';
import type { EdgeRecord, NodeRecord } from './record.js';

export function edgeRecordOf(node: NodeInfo): EdgeRecord | undefined {
  const record = recordOf(node);
  return record?.role === 'edge' ? record : undefined;
}

/** A host that is re-imaged or replaced joins under its old Node, whose record is then about another machine. */
export function isAnotherMachine({ machine }: NodeInfo, record: EdgeRecord | undefined): boolean {
  return machine !== undefined && record?.machine !== undefined && machine !== record.machine;
}

export function isOnHub(node: NodeInfo, record = edgeRecordOf(node)): boolean {
  const wasSwitched = record?.state === 'converted' || record?.state === 'restarting-pods';
  return wasSwitched && !(OFF_HUB in node.annotations) && !isAnotherMachine(node, record);
}

export function isForeignEdge(node: NodeInfo): boolean {
  const record = recordOf(node);
  return node.labels[EDGE_LABEL] === 'true' && (record?.role !== 'edge' || record.convertedBy !== undefined);
}

/** Returns a damaged record's error instead of throwing it, so that one node does not hide the rest of the fleet. */
export function readRecord(node: NodeInfo): { record?: NodeRecord; damage?: Problem } {
  try {
    return { record: recordOf(node) };
  } catch (error) {
    const { code: reason, message, hint } = toYurtctlError(error);
    return { damage: { reason, message, hint } };
  }
}

export function edgeLabels(pool: string): Labels {
  return { [EDGE_LABEL]: 'true', ...(pool === '' ? {} : { [POOL_LABEL]: pool }) };
}

/** Returns the nodes whose kubelet is behind a hub that yurtctl installed, each with its record. */
export function nodesBehindHubs<N extends NodeInfo>(nodes: readonly N[]): (N & { record: EdgeRecord })[] {
  return nodes.flatMap((node) => {
    const { record } = readRecord(node);
    return record?.role === 'edge' && isOnHub(node, record) ? [{ ...node, record }] : [];
  });
}
