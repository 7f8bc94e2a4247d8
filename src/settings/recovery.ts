import type { Deployment, Manifest, PodSpec } from '../kube/types.js';

// Helpers for `Setting.recover`, which reads a setting back from the objects that were rendered with it.

/** Returns the pod spec of the workload with this name, or of the first workload that the predicate accepts. */
export function podOf(
  objects: readonly Manifest[],
  which: string | ((workload: Manifest) => boolean),
): PodSpec | undefined {
  const fits = (object: Manifest): boolean =>
    typeof which === 'string' ? object.metadata.name === which : which(object);
  const workload = objects.find((object) => object.apiVersion === 'apps/v1' && fits(object));
  return (workload as Deployment | undefined)?.spec?.template.spec;
}

/** Returns the first container's arguments, with the kubelet's escape for $ undone. */
export function argsOf(pod: PodSpec | undefined): string[] {
  return (pod?.containers[0]?.args ?? []).map((arg) => arg.replaceAll('$$', '$'));
}

export function flagValuesOf(pod: PodSpec | undefined, flag: string): string[] {
  return argsOf(pod).flatMap((arg) => (arg.startsWith(`${flag}=`) ? [arg.slice(flag.length + 1)] : []));
}
