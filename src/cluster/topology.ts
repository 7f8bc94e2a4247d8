/** OpenYurt's annotation. Ours is read on a Service, or else on its Namespace. */
export const TOPOLOGY = 'openyurt.io/topologyKeys';
export const SLICE_OF = 'kubernetes.io/service-name';

/** Whose endpoints a caller is led to. */
export type Reach = 'node' | 'pool' | 'cluster';

export function reachOf(topology: string | undefined): Reach {
  if (topology === 'kubernetes.io/hostname') return 'node';
  return topology === 'openyurt.io/nodepool' || topology === 'kubernetes.io/zone' ? 'pool' : 'cluster';
}
