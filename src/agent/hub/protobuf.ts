import { Readable } from 'node:stream';
import { type Listing, PROTOBUF, type ProtobufEvents } from '../../kube/client.js';
import { decoder, readProtobufList, timeAsText } from '../../kube/protobuf-list.js';
import { readProtobufWatch } from '../../kube/protobuf-watch.js';
import type { EndpointSlice, Pod } from '../../kube/types.js';
import type { AskHub } from './client.js';

const SLOWEST_LIST_MS = 300_000;
const KEPT = '[features.field_presence = EXPLICIT]';
const METADATA = `message Metadata {
    string name = 1; string namespace = 3; string uid = 5; string resourceVersion = 6; Time deletionTimestamp = 9;
    map<string, string> labels = 11;
  }
  message Time { int64 seconds = 1; }`;

// Each schema has the fields that the agent reads or passes on, under their names in JSON.
const decodeSlice = decoder(
  'Slice',
  `message Slice { Metadata metadata = 1; repeated Endpoint endpoints = 2; repeated Port ports = 3; string addressType = 4; }
    message Endpoint {
      repeated string addresses = 1; Conditions conditions = 2; string hostname = 3; Reference targetRef = 4;
      string nodeName = 6; string zone = 7; Hints hints = 8;
    }
    message Conditions { bool ready = 1 ${KEPT}; bool serving = 2 ${KEPT}; bool terminating = 3 ${KEPT}; }
    message Reference { string kind = 1; string namespace = 2; string name = 3; string uid = 4; }
    message Hints { repeated Named forZones = 1; repeated Named forNodes = 2; }
    message Named { string name = 1; }
    message Port { string name = 1 ${KEPT}; string protocol = 2; int32 port = 3; string appProtocol = 4; }
    ${METADATA}`,
);

const decodePod = decoder(
  'Pod',
  `message Pod { Metadata metadata = 1; Spec spec = 2; Status status = 3; }
    message Spec {
      repeated Container containers = 2; string hostname = 16; string subdomain = 17; repeated Container initContainers = 20;
    }
    message Container { repeated Port ports = 6; string restartPolicy = 24; }
    message Port { string name = 1; int32 containerPort = 3; string protocol = 4; }
    message Status { string phase = 1; repeated Condition conditions = 2; repeated Address podIPs = 12; }
    message Condition { string type = 1; string status = 2; }
    message Address { string ip = 1; }
    ${METADATA}`,
);

export const sliceOf = (bytes: Buffer): EndpointSlice => decodeSlice(bytes) as EndpointSlice;

export function podOf(bytes: Buffer): Pod {
  const pod = decodePod(bytes) as Pod;
  pod.metadata.deletionTimestamp = timeAsText(pod.metadata.deletionTimestamp);
  return pod;
}

export const eventsOf =
  <T>(decode: (bytes: Buffer) => T): ProtobufEvents<T> =>
  (chunks) =>
    readProtobufWatch(chunks, decode);

export interface ListRequest<T, S> {
  path: string;
  userAgent: string;
  decode: (bytes: Buffer) => T;
  slim: (object: T) => S;
}

/** Lists objects through the hub, which has a large response compressed on the uplink. */
export async function listAtHub<T, S>(
  ask: AskHub,
  { path, userAgent, decode, slim }: ListRequest<T, S>,
): Promise<Listing<S> & { isFromCloud: boolean }> {
  const headers = { 'user-agent': userAgent, accept: `${PROTOBUF},application/json` };
  const answer = await ask({ path: `${path}?resourceVersion=0`, headers, timeoutMs: SLOWEST_LIST_MS });
  const { status, body, rawHeaders, isFromCloud } = answer;
  if (status !== 200) throw new Error(`GET ${path}: the hub answers ${status}`);
  if (rawHeaders.includes(PROTOBUF))
    return { ...(await readProtobufList(Readable.from([body]), (bytes) => slim(decode(bytes)))), isFromCloud };
  const { items, metadata } = JSON.parse(body.toString()) as {
    items: T[] | null;
    metadata: { resourceVersion: string };
  };
  return { items: (items ?? []).map(slim), resourceVersion: metadata.resourceVersion, isFromCloud };
}
