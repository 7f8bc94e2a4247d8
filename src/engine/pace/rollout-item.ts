import type { NodeIdentity } from '../../cluster/nodes/nodes.js';

/** One node's place in a rollout. */
export interface RolloutItem {
  node: NodeIdentity;
  /** The pool that the node is in, or else is to join. */
  site?: string;
  /** Undefined if the item needs no canary, because others of its group have passed already. */
  canaryGroup?: string;
  /** The hash of the hub configuration that the node is to get. A failure stops only items with the same one. */
  config?: string;
}
