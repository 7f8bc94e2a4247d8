import { callsOf } from '../../../cluster/pods/calls.js';
import type { Pod } from '../../../kube/types.js';

/** What the pods of one workload on the edge nodes depend on. */
export interface EdgeWorkload {
  namespace: string;
  name: string;
  nodes: Set<string>;
  pullsAlways: boolean;
  /** As NAMESPACE/NAME: what its arguments and environment seem to call. Most are no Service. */
  calls: Set<string>;
}

/** A fleet has far fewer workloads than pods, so this stays small. */
export function addToWorkloads(workloads: Map<string, EdgeWorkload>, { metadata, spec }: Pod): void {
  const { namespace = '', labels = {} } = metadata;
  const owner = metadata.ownerReferences?.find(({ controller, kind }) => controller && kind !== 'Node')?.name;
  const name = owner?.replace(`-${labels['pod-template-hash'] ?? '/'}`, '') ?? metadata.name;
  const containers = [...(spec?.initContainers ?? []), ...(spec?.containers ?? [])];
  const pullsAlways = containers.some(({ imagePullPolicy }) => imagePullPolicy === 'Always');
  const calls = containers.flatMap((container) => callsOf(namespace, container));
  if (!pullsAlways && calls.length === 0) return;
  const key = [namespace, name, pullsAlways, ...calls].join(' ');
  const workload = workloads.get(key) ?? { namespace, name, nodes: new Set(), pullsAlways, calls: new Set(calls) };
  workloads.set(key, workload);
  workload.nodes.add(spec?.nodeName ?? '');
}
