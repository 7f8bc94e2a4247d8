import { unlessJsonMayServe } from '../../kube/api-error.js';
import type { KubeReader, Listing } from '../../kube/client.js';
import { decoder, readProtobufList, timeAsText } from '../../kube/protobuf-list.js';
import type { Pod } from '../../kube/types.js';
import { PODS_PATH } from './pods.js';

/** `lean` has the fields that slimPod reads. `detailed` adds what containers run, call and mount, at a cost in time. */
export type PodFields = 'lean' | 'detailed';

// The fields to decode, under their names in JSON. Skipping all other fields is what saves the time.
const schemaOf = (
  ifDetailed: (fields: string) => string,
): string => `message Pod { Metadata metadata = 1; Spec spec = 2; Status status = 3; }
    message Metadata {
      string name = 1; string namespace = 3; string uid = 5; Time deletionTimestamp = 9;
      map<string, string> labels = 11; map<string, string> annotations = 12; repeated Owner ownerReferences = 13;
      ${ifDetailed('Time creationTimestamp = 8;')}
    }
    message Owner { string kind = 1; string name = 3; string uid = 4; bool controller = 6; }
    message Time { int64 seconds = 1; }
    message Spec {
      repeated Container containers = 2; map<string, string> nodeSelector = 7; string nodeName = 10;
      bool hostNetwork = 11; Affinity affinity = 18; repeated Container initContainers = 20; repeated Toleration tolerations = 22;
      string priorityClassName = 24; ${ifDetailed('repeated Volume volumes = 1;')}
    }
    message Volume { VolumeSource source = 2; }
    message VolumeSource { Projected projected = 26; }
    message Projected { repeated Projection sources = 1; }
    message Projection { Token serviceAccountToken = 4; }
    message Token { string audience = 1; }
    message Container {
      repeated Mount volumeMounts = 9;
      ${ifDetailed('string name = 1; string image = 2; repeated string command = 3; repeated string args = 4;')}
      ${ifDetailed('repeated Variable env = 7; string imagePullPolicy = 14;')}
    }
    message Variable { string name = 1; string value = 2; }
    message Mount { string mountPath = 3; }
    message Affinity { NodeAffinity nodeAffinity = 1; }
    message NodeAffinity { Terms requiredDuringSchedulingIgnoredDuringExecution = 1; }
    message Terms { repeated Term nodeSelectorTerms = 1; }
    message Term { repeated Requirement matchExpressions = 1; repeated Requirement matchFields = 2; }
    message Requirement { string key = 1; string operator = 2; repeated string values = 3; }
    message Toleration {
      string key = 1; string operator = 2; string value = 3; string effect = 4;
      int64 tolerationSeconds = 5 [features.field_presence = EXPLICIT];
    }
    message Status {
      string phase = 1; repeated Condition conditions = 2; repeated ContainerStatus containerStatuses = 8;
      repeated ContainerStatus initContainerStatuses = 10;
    }
    message Condition { string type = 1; string status = 2; ${ifDetailed('Time lastTransitionTime = 4;')} }
    message ContainerStatus { State state = 2; ${ifDetailed('string name = 1; string image = 6; string imageID = 7;')} }
    message State { Running running = 2; }
    message Running { Time startedAt = 1; }`;

/** Gives a decoded pod the form that it has in JSON, where times are text and a volume's source is inline. */
function asInJson(pod: Pod): Pod {
  const { metadata, spec, status } = pod;
  if (spec?.volumes)
    spec.volumes = spec.volumes.map((volume) => ({ ...volume, ...(volume as { source?: object }).source }));
  if (metadata.creationTimestamp) metadata.creationTimestamp = timeAsText(metadata.creationTimestamp);
  for (const condition of status?.conditions ?? [])
    if (condition.lastTransitionTime) condition.lastTransitionTime = timeAsText(condition.lastTransitionTime);
  if (metadata.deletionTimestamp) metadata.deletionTimestamp = timeAsText(metadata.deletionTimestamp);
  for (const { state } of [...(status?.containerStatuses ?? []), ...(status?.initContainerStatuses ?? [])])
    if (state?.running) state.running.startedAt = timeAsText(state.running.startedAt);
  return pod;
}

/**
 * Lists every pod, with only the fields above, in a tenth of the time that pages of JSON take. The list may be a moment
 * old, so keep it current with a watch. If that one long response fails, falls back to pages, which are retried.
 */
export async function listEveryPod<S>(
  reader: KubeReader,
  slim: (pod: Pod) => S | undefined,
  fields: PodFields = 'lean',
): Promise<Listing<S>> {
  const decode = decoder(
    'Pod',
    schemaOf((more) => (fields === 'detailed' ? more : '')),
  );
  // The cache answers in one piece, whatever the limit.
  const chunks = reader.protobufList(PODS_PATH, { resourceVersion: '0', limit: '500' });
  const listing = readProtobufList(chunks, (bytes) => slim(asInJson(decode(bytes) as Pod)));
  return (await listing.catch(unlessJsonMayServe)) ?? reader.list(PODS_PATH, {}, slim);
}
