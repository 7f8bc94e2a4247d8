import type { Json } from '../control-plane/api.js';
import type { Verdict } from './pod-status.js';

export interface ServantRun {
  node: string;
  action: 'convert' | 'revert' | 'pull';
  /** The first container's plain values. */
  env: Record<string, string>;
  pod: Json;
}

/** Stands in for the script. The pod is Running until it settles; undefined means success. */
export type ServantHandler = (run: ServantRun) => Verdict | void | Promise<Verdict | void>;

export function asServantRun(pod: Json): ServantRun | undefined {
  const labels = pod.metadata.labels ?? {};
  // The Go yurtctl's pods have no label, and their container has this name.
  if (![labels['app.kubernetes.io/name'], pod.spec.containers[0].name].includes('yurtctl-servant')) return undefined;
  const plain = (pod.spec.containers[0].env ?? []).filter(({ valueFrom }: Json) => !valueFrom);
  const env = Object.fromEntries(plain.map(({ name, value = '' }: Json) => [name, value]));
  return { node: pod.spec.nodeName, action: labels['yurtctl.openyurt.io/action'], env, pod };
}

export function success({ action }: ServantRun): Verdict {
  const outcome = action === 'revert' ? 'reverted' : 'converted';
  return { exitCode: 0, message: `outcome=${outcome}\nswitchedAt=${Math.floor(Date.now() / 1000)}\n` };
}
