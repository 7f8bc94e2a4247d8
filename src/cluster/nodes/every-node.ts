import type { KubeReader, Listing } from '../../kube/client.js';
import { type NodeInfo, NODES_PATH, slimNode } from './nodes.js';

/** As they are now. Those past the first page come in one answer, which spares a far cluster many round trips. */
export function listNodes(reader: KubeReader): Promise<Listing<NodeInfo>> {
  return reader.list(NODES_PATH, {}, slimNode, async (next) => (await import('./packed.js')).restOfNodes(reader, next));
}
