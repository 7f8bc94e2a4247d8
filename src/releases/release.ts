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
  /** Kubernetes 1.N. Other servers are refused, except that a newer one may only get a warning. */
  kubernetes: { oldest: number; newest: number; newerMayWork: boolean };
  /** Those that some server in that range lacks. */
  neededApis: readonly string[];
  /** The manager's stock image crashes on a server older than this. */
  oldestForStockManager?: number;
  /** The name of its Deployment and image. */
  manager: 'yurt-manager' | 'yurt-controller-manager';
  /** The manager has a node lifecycle controller, and the stock one would evict the pods that it spares. */
  replacesNodeController: boolean;
  /** Paths below templates/, in the order that they are applied. */
  templates: Readonly<Record<'manager' | 'managerApprover' | 'hub' | 'hubConfig', readonly string[]>>;
  templateValues: Readonly<Record<string, string | boolean>>;
  /** Absent in a release without pools. */
  nodePoolApi?: string;
  /** Without them a node is autonomous for ever, or not at all. */
  hasAutonomyDurations: boolean;
  /** Its hub caches what local DNS reads, and its hosts can run the site agent. */
  servesSites: boolean;
  /** Its hub can do with the loopback address, and with a ConfigMap outside kube-system. */
  isHubConfinable: boolean;
  /** Its certificates come from kubernetes.io/legacy-unknown. */
  hasLegacySigner: boolean;
  /** The hub learns the cluster's CA from kube-public/cluster-info. */
  needsClusterInfo: boolean;
  defaultBootstrapMode: 'auto' | 'token';
  /** Tells the servant where this hub differs from the one that the script assumes. */
  servantEnv: Readonly<Record<string, string>>;
  /** With a longer name a node converts, but cannot restart its pods offline. */
  longestCacheableNodeName: number;
  hubArgs: (node: { name: string; pool: string; namespace: string }) => string[];
  /** What the manager writes without our mark, and revert must delete. */
  managerResidue: readonly ObjectRef[];
}
