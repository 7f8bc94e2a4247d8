import type { ObjectRef } from '../kube/types.js';

export const IMAGE_NAMES = [
  'yurthub',
  'yurt-manager',
  'yurt-tunnel-server',
  'yurt-tunnel-agent',
  'yurt-controller-manager',
] as const;
export type ImageName = (typeof IMAGE_NAMES)[number];

export type ComponentName = 'manager' | 'hub' | 'tunnel';

export interface Component {
  /** In the release's folder of templates, in the order that they are applied. */
  templates: readonly string[];
  images: readonly ImageName[];
}

/** All that differs between OpenYurt releases. */
export interface Release {
  version: string;
  /** Kubernetes 1.N. Older servers are refused; newer ones get a warning. */
  kubernetes: { oldest: number; newest: number };
  components: Readonly<Record<ComponentName, Component>>;
  nodePoolApi: string;
  /** With a longer name a node converts, but cannot restart its pods offline. */
  longestCacheableNodeName: number;
  hubArgs: (node: { name: string; pool: string }) => string[];
  /** What the manager writes without our mark, and revert must delete. */
  managerResidue: readonly ObjectRef[];
}
