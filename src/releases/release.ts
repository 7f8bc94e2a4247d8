import type { ObjectRef } from '../kube/types.js';

export const IMAGE_NAMES = [
  'yurthub',
  'yurt-manager',
  'yurt-tunnel-server',
  'yurt-tunnel-agent',
  'yurt-controller-manager',
  'nodejs',
] as const;
export type ImageName = (typeof IMAGE_NAMES)[number];

/** All that differs between OpenYurt releases. */
export interface Release {
  version: string;
  /** The supported Kubernetes minor versions. Others are refused, but with `newerMayWork` a newer one is a warning. */
  kubernetes: { oldest: number; newest: number; newerMayWork: boolean };
  /** The APIs that the release needs, and that some supported Kubernetes version lacks. */
  neededApis: readonly string[];
  /** The manager's stock image crashes on a server older than this. */
  oldestForStockManager?: number;
  /** The name of the manager's Deployment and image. */
  manager: 'yurt-manager' | 'yurt-controller-manager';
  /** The manager has its own node lifecycle controller. The stock one would evict the pods that the manager keeps. */
  replacesNodeController: boolean;
  /** Paths below templates/, in the order that they are applied. */
  templates: Readonly<Record<'manager' | 'managerApprover' | 'hub' | 'hubConfig', readonly string[]>>;
  templateValues: Readonly<Record<string, string | boolean>>;
  /** The NodePool's apiVersion. Undefined in a release without pools. */
  nodePoolApi?: string;
  /** Whether autonomy can have a duration. If not, a node is autonomous for ever, or not at all. */
  hasAutonomyDurations: boolean;
  /** Whether the hub caches what local DNS reads, and hosts can run the site agent. */
  servesSites: boolean;
  /** Whether the hub can work on the loopback address alone, and with a ConfigMap outside kube-system. */
  isHubConfinable: boolean;
  /** Whether the release's certificates come from the signer kubernetes.io/legacy-unknown. */
  hasLegacySigner: boolean;
  /** The hub learns the cluster's CA from kube-public/cluster-info. */
  needsClusterInfo: boolean;
  defaultBootstrapMode: 'auto' | 'token';
  /** Tells the servant where this hub differs from the one that the script assumes. */
  servantEnv: Readonly<Record<string, string>>;
  /** With a longer name a node converts, but cannot restart its pods offline. */
  longestCacheableNodeName: number;
  hubArgs: (node: { name: string; pool: string; namespace: string }) => string[];
  /** The objects that the manager writes without yurtctl's annotation, and that revert must delete. */
  managerResidue: readonly ObjectRef[];
}
