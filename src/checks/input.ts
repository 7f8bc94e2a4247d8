import type { NodeInfo } from '../cluster/nodes/nodes.js';
import type { CheckInput } from '../components/component.js';
import type { Inventory } from '../engine/inventory.js';
import type { ClusterSnapshot, NodeStatus } from '../engine/nodes/node-status.js';
import type { EdgePods } from './edge-pods.js';

export interface FleetCheckInput extends CheckInput, ClusterSnapshot {
  inventory: Inventory;
  nodes: readonly (NodeInfo & { nodeStatus: NodeStatus })[];
  /** Selected or not. */
  allNodes: readonly NodeInfo[];
  /** Of every edge node in the cluster, selected or not. */
  poolOf: ReadonlyMap<string, string>;
  pods: Promise<EdgePods>;
}
