import type { NodeIdentity } from '../../cluster/nodes/nodes.js';

export interface RolloutItem {
  node: NodeIdentity;
  /** The pool that it is in, or else is to join. */
  site?: string;
  /** Left out where the item needs no canary, because others of its kind have gone this way already. */
  canaryGroup?: string;
  /** The hub configuration that it is to get. A failure stops only the items of its own. */
  config?: string;
}
