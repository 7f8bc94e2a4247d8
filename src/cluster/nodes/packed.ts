import type { KubeReader, WatchEvent } from '../../kube/client.js';
import { decoder, readProtobufList, timeAsText } from '../../kube/protobuf-list.js';
import { readProtobufWatch } from '../../kube/protobuf-watch.js';
import type { Node } from '../../kube/types.js';
import { type NodeInfo, NODES_PATH, slimNode } from './nodes.js';

// The fields that slimNode and a watch read, under their names in JSON. The decoder steps over the rest: mostly images.
const decodeNode = decoder(
  'Node',
  `message Node { Metadata metadata = 1; Spec spec = 2; Status status = 3; }
    message Metadata {
      string name = 1; string uid = 5; string resourceVersion = 6;
      map<string, string> labels = 11; map<string, string> annotations = 12;
    }
    message Spec { repeated Taint taints = 5; repeated string podCIDRs = 7; }
    message Taint { string key = 1; string value = 2; string effect = 3; Time timeAdded = 4; }
    message Time { int64 seconds = 1; }
    message Status {
      map<string, Quantity> allocatable = 2; repeated Condition conditions = 4; repeated Address addresses = 5;
      System nodeInfo = 7;
    }
    message Quantity { string text = 1; }
    message Condition { string type = 1; string status = 2; Time lastTransitionTime = 4; string reason = 5; }
    message Address { string type = 1; string address = 2; }
    message System {
      string machineID = 1 [features.field_presence = EXPLICIT];
      string systemUUID = 2 [features.field_presence = EXPLICIT];
      string osImage = 5; string kubeletVersion = 7; string operatingSystem = 9; string architecture = 10;
    }`,
);

/** Lists the remaining Nodes from the continue token `next`, in protobuf. */
export async function restOfNodes(reader: KubeReader, next: string): Promise<NodeInfo[]> {
  const chunks = reader.protobufList(NODES_PATH, { continue: next, limit: '0' });
  return (await readProtobufList(chunks, (bytes) => slimNode(nodeOf(bytes)))).items;
}

export function nodeEvents(chunks: AsyncIterable<Buffer>): AsyncIterable<WatchEvent<Node>> {
  return readProtobufWatch(chunks, nodeOf);
}

function nodeOf(bytes: Buffer): Node {
  const node = decodeNode(bytes) as Node;
  const { conditions = [], allocatable = {} } = node.status ?? {};
  for (const taint of node.spec?.taints ?? []) if (taint.timeAdded) taint.timeAdded = timeAsText(taint.timeAdded);
  for (const condition of conditions) condition.lastTransitionTime = timeAsText(condition.lastTransitionTime);
  for (const [name, quantity] of Object.entries<unknown>(allocatable))
    allocatable[name] = (quantity as { text: string }).text;
  return node;
}
