import type { KubeReader, Listing } from '../../kube/client.js';
import { Informer, type InformerSource } from '../../kube/informer.js';
import type { Node } from '../../kube/types.js';
import { type NodeInfo, NODES_PATH, slimNode } from './nodes.js';

/** Lists the current Nodes. All after the first page come in one response, which saves many round trips. */
export function listNodes(reader: KubeReader): Promise<Listing<NodeInfo>> {
  return reader.list(NODES_PATH, {}, slimNode, async (next) => (await import('./packed.js')).restOfNodes(reader, next));
}

export function nodeInformer(
  reader: KubeReader,
  options: Pick<InformerSource<Node, NodeInfo>, 'onChange' | 'watchSeconds'>,
): Informer<Node, NodeInfo> {
  return new Informer(reader, {
    ...options,
    path: NODES_PATH,
    slim: slimNode,
    list: () => listNodes(reader),
    async *unpack(chunks) {
      yield* (await import('./packed.js')).nodeEvents(chunks);
    },
  });
}
