import type { WatchEvent } from '../kube/client.js';
import { decoder, timeAsText } from '../kube/protobuf-list.js';
import { readProtobufWatch } from '../kube/protobuf-watch.js';
import type { Job } from '../kube/types.js';

// The fields that slimJob and a watch read, under their names in JSON.
const decodeJob = decoder(
  'Job',
  `message Job { Metadata metadata = 1; Spec spec = 2; Status status = 3; }
    message Metadata {
      string name = 1; string uid = 5; string resourceVersion = 6; Time deletionTimestamp = 9;
      map<string, string> labels = 11; map<string, string> annotations = 12; repeated Owner ownerReferences = 13;
    }
    message Time { int64 seconds = 1; }
    message Owner { string kind = 1; }
    message Spec { Template template = 6; }
    message Template { PodSpec spec = 2; }
    message PodSpec { string nodeName = 10; }
    message Status { repeated Condition conditions = 1; }
    message Condition { string type = 1; string status = 2; string message = 6; }`,
);

export function jobEvents(chunks: AsyncIterable<Buffer>): AsyncIterable<WatchEvent<Job>> {
  return readProtobufWatch(chunks, (bytes) => {
    const job = decodeJob(bytes) as Job;
    job.metadata.deletionTimestamp = timeAsText(job.metadata.deletionTimestamp);
    return job;
  });
}
