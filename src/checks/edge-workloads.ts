import { callsOf } from '../cluster/pods/calls.js';
import { containersOf, hasRunImage } from '../cluster/pods/images.js';
import type { Container, Pod } from '../kube/types.js';

/** What the pods of one workload on the edge nodes depend on. */
export interface EdgeWorkload {
  namespace: string;
  name: string;
  nodes: Set<string>;
  /** The workload's pods could not start without its registry. */
  pullsAlways: boolean;
  /** The audiences of its projected tokens, which programs other than the API server verify. */
  audiences: string[];
  /** The hosts that its arguments and environment seem to call, as NAMESPACE/NAME. Most are not Services. */
  calls: Set<string>;
}

const API_SERVER_AUDIENCE = /^(https:\/\/)?kubernetes(\.default(\.svc\b.*)?)?$/;

function audiencesOf({ spec }: Pod): string[] {
  const all = (spec?.volumes ?? [])
    .flatMap(({ projected }) => projected?.sources ?? [])
    .flatMap(({ serviceAccountToken }) => serviceAccountToken?.audience || []);
  return [...new Set(all)].filter((audience) => !API_SERVER_AUDIENCE.test(audience));
}

/** Merges a pod into its workload's entry. A fleet has far fewer workloads than pods, so the map stays small. */
export function addToWorkloads(workloads: Map<string, EdgeWorkload>, pod: Pod, startsWithoutPull: boolean): void {
  const { metadata, spec, status } = pod;
  const { namespace = '', labels = {} } = metadata;
  const owner = metadata.ownerReferences?.find(({ controller, kind }) => controller && kind !== 'Node')?.name;
  const name = owner?.replace(`-${labels['pod-template-hash'] ?? '/'}`, '') ?? metadata.name;
  const containers = containersOf(pod);
  // A pod that is still starting has yet to pull.
  const mustPull = (container: Container): boolean =>
    !startsWithoutPull || (status?.phase === 'Running' && !hasRunImage(pod, container));
  const pullsAlways = containers.some((container) => container.imagePullPolicy === 'Always' && mustPull(container));
  const calls = containers.flatMap((container) => callsOf(namespace, container));
  const audiences = audiencesOf(pod);
  if (!pullsAlways && calls.length === 0 && audiences.length === 0) return;
  const key = [namespace, name, pullsAlways, audiences, ...calls].join(' ');
  const workload = workloads.get(key) ?? {
    namespace,
    name,
    nodes: new Set(),
    pullsAlways,
    audiences,
    calls: new Set(calls),
  };
  workloads.set(key, workload);
  workload.nodes.add(spec?.nodeName ?? '');
}
