import * as v from 'valibot';
import * as keys from '../../releases/keys.js';
import { parseStored, printStored } from '../../stored.js';

const FORMAT = 1;

export const MANAGED_LABELS = [keys.EDGE_LABEL, keys.POOL_LABEL, ...keys.SITE_LABELS] as const;
export const AUTONOMY_ANNOTATIONS = [keys.AUTONOMY_DURATION, keys.AUTONOMY_FLAG, keys.AUTONOMY_BINDING] as const;
export const MANAGED_ANNOTATIONS = [...AUTONOMY_ANNOTATIONS, keys.POOL_ATTRIBUTES, keys.OLDEST_AUTONOMY_FLAG] as const;

// A kubelet can write its own Node's annotations, so a record may restore only keys that yurtctl itself sets.
const prior = v.object({
  labels: v.record(v.picklist(MANAGED_LABELS), v.string()),
  annotations: v.record(v.picklist(MANAGED_ANNOTATIONS), v.string()),
});

export const CONTROLLERS = ['DaemonSet', 'ReplicaSet', 'StatefulSet'] as const;

const FOREIGN_TOOLS = ['go-yurtctl', 'node-servant', 'yurt-manager'] as const;
export type ForeignTool = (typeof FOREIGN_TOOLS)[number];

/** The tool that converted the node. Set if revert has built the record from what that tool left. */
const convertedBy = v.optional(v.picklist(FOREIGN_TOOLS));

/** System pods that convert has evicted, and whose successors it has yet to see ready. */
const awaited = v.object({
  /** Milliseconds by the API server's clock, from before the first eviction. */
  since: v.number(),
  pods: v.array(
    v.object({
      namespace: v.string(),
      name: v.string(),
      uid: v.string(),
      owner: v.picklist(CONTROLLERS),
      ownerName: v.string(),
    }),
  ),
});

const cloudRecord = v.object({ format: v.literal(FORMAT), role: v.literal('cloud'), convertedBy, prior });

const edgeRecord = v.object({
  format: v.literal(FORMAT),
  role: v.literal('edge'),
  /** In any state but `converted`, work on the node has begun and is not known to have ended. */
  state: v.picklist(['converting', 'restarting-pods', 'converted', 'reverting']),
  pool: v.string(),
  /** `forever`, `off` or a Go duration. */
  autonomy: v.string(),
  /** The operator took this node out of the autonomous ones, so a new duration for the fleet passes it by. */
  optedOut: v.optional(v.literal(true)),
  /** The values that a fleet file had set before a command changed them. The file does not apply those values again. */
  overruled: v.optional(v.object({ pool: v.optional(v.string()), autonomy: v.optional(v.string()) })),
  /** Digest of the hub's configuration. */
  hash: v.string(),
  programs: v.optional(v.object({ digest: v.string(), version: v.pipe(v.string(), v.regex(/^\d[\w.+-]{0,63}$/)) })),
  /** The machine that the record is about, where its kubelet names one. */
  machine: v.optional(v.string()),
  /** For each site feature that the host was given, by setting key: `on`, or why the host cannot have it. */
  features: v.optional(v.record(v.string(), v.string())),
  /** An image that the node is known to have, for the revert Job. */
  image: v.string(),
  /** Unix seconds. Containers that started before this do not know the hub's address. */
  since: v.number(),
  /** Unix seconds. When the hub turned private. Pods that started between `since` and this hold a dead address. */
  privateSince: v.optional(v.number()),
  /** Unix seconds. When the host began to sign its hub's certificate. Older containers do not trust the host's CA. */
  certifiedAt: v.optional(v.number()),
  /** A servant has been sent to make the hub non-private, so pods may have used it, whatever `features` says. */
  isOpening: v.optional(v.literal(true)),
  awaited: v.optional(awaited),
  /** Unix seconds. Set once the host is confirmed reverted, while pods and labels are still to do. */
  until: v.optional(v.number()),
  convertedBy,
  prior,
});

const nodeRecord = v.variant('role', [cloudRecord, edgeRecord]);

/** A Node's labels and annotations from before the conversion, which revert restores. */
export type Prior = v.InferOutput<typeof prior>;
export type AwaitedPods = v.InferOutput<typeof awaited>;
export type EdgeRecord = v.InferOutput<typeof edgeRecord>;
/** The conversion state that yurtctl stores in an annotation on each Node. */
export type NodeRecord = EdgeRecord | v.InferOutput<typeof cloudRecord>;

export const NODE_RECORD_FORMAT = FORMAT;

export function parseNodeRecord(node: string, text: string): NodeRecord {
  const what = `Annotation ${keys.NODE_RECORD} of node ${node}`;
  return parseStored(what, text, FORMAT, nodeRecord);
}

export function printNodeRecord(record: NodeRecord): string {
  return printStored(`Annotation ${keys.NODE_RECORD}`, record, nodeRecord);
}
