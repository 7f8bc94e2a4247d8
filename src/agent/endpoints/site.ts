import * as v from 'valibot';
import { isAddress } from '../network.js';
import { backend } from './backend-schema.js';

/** The most nodes that a site may have. A larger pool is treated as a fleet, not as a site. */
export const MOST_MEMBERS = 64;

export const podState = v.object({ isReady: v.boolean(), addresses: v.array(v.pipe(v.string(), v.check(isAddress))) });

/** A node's pods in the site-only Services, so that the site need not watch every site's. */
export const backendReport = v.object({
  /** The Service names that this report covers, in every namespace. */
  names: v.array(v.string()),
  /** By NAMESPACE/NAME, for each Service that selects a pod there. */
  services: v.record(v.string(), v.array(backend)),
});

/** The current state of a node's pods, as its kubelet reports it. */
export const nodeReport = v.object({
  /** The state of each pod, by uid. */
  pods: v.record(v.string(), podState),
  /** The agent has heard the kubelet since the host booted, so a pod that is not listed does not run yet. */
  isComplete: v.boolean(),
  /** Maps the uid of each pod that `rollout` is replacing to that of its offline stand-in, or to an empty string. */
  swaps: v.optional(v.record(v.string(), v.string())),
  backends: v.optional(backendReport),
});

export type PodState = v.InferOutput<typeof podState>;
export type BackendReport = v.InferOutput<typeof backendReport>;
export type NodeReport = v.InferOutput<typeof nodeReport>;

/** What is known of a node. `silent`: its agent does not report, but its host may run. `dead`: its host is down. */
export type NodeView = NodeReport | 'silent' | 'dead';

/** What this host knows of its site. */
export interface Site {
  nodeName: string;
  /** This node's own pod ranges. */
  podRanges: readonly string[];
  /** The nodes of this node's pool. */
  members: ReadonlySet<string>;
  /** This node and its peers. Empty where readiness is left to the API server. */
  nodes: ReadonlyMap<string, NodeView>;
  isUplinkUp: boolean;
}
