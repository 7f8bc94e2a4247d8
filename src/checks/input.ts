import type { NodeInfo } from '../cluster/nodes/nodes.js';
import type { CheckInput } from '../components/component.js';
import type { Inventory } from '../engine/inventory.js';
import type { ClusterSnapshot, NodeStatus } from '../engine/nodes/node-status.js';
import type { EdgePods } from './edge-pods.js';

/** The input of a check of a converted cluster. Checks that run before a conversion get `PreflightInput`. */
export interface FleetCheckInput extends CheckInput, ClusterSnapshot {
  /** What convert has stored about the cluster: its settings, and the objects that it created. */
  inventory: Inventory;
  /** The nodes that the user selected, each with its status. The Components and Security checks get every node. */
  nodes: readonly (NodeInfo & { nodeStatus: NodeStatus })[];
  /** Every node in the cluster, selected or not. */
  allNodes: readonly NodeInfo[];
  /** The pool of every edge node, selected or not, by node name. */
  poolOf: ReadonlyMap<string, string>;
  /** A summary of the pods on the selected edge nodes, read once and shared by all checks. */
  pods: Promise<EdgePods>;
}
