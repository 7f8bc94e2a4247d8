import { readFileSync } from 'node:fs';
import { shortHash } from '../hash.js';
import type { Deployment, Manifest, PodSpec } from '../kube/types.js';
import { POD_PROGRAMS } from '../package.js';

/** The values with which a template puts components/FOLDER/program.ts in a ConfigMap. */
export function programValues(folder: string): { program: string; programHash: string } {
  const program = readFileSync(new URL(`${folder}.js`, POD_PROGRAMS), 'utf8');
  return { program, programHash: shortHash(program) };
}

export function podOf(objects: readonly Manifest[], name: string): PodSpec | undefined {
  const workload = objects.find(({ apiVersion, metadata }) => apiVersion === 'apps/v1' && metadata.name === name);
  return (workload as Deployment | undefined)?.spec?.template.spec;
}

/** With the kubelet's escape for $ undone. */
export function argsOf(pod: PodSpec | undefined): string[] {
  return (pod?.containers[0]?.args ?? []).map((arg) => arg.replaceAll('$$', '$'));
}

export function flagValuesOf(pod: PodSpec | undefined, flag: string): string[] {
  return argsOf(pod).flatMap((arg) => (arg.startsWith(`${flag}=`) ? [arg.slice(flag.length + 1)] : []));
}
