import type { Json } from './control-plane/index.js';

export function podSpec(image: string, more: Json = {}): Json {
  const containers = [{ name: 'main', image, imagePullPolicy: 'IfNotPresent', command: ['sleep', '86400'] }];
  return { terminationGracePeriodSeconds: 1, containers, ...more };
}

export function barePod(name: string, spec: Json, namespace = 'default'): Json {
  return { apiVersion: 'v1', kind: 'Pod', metadata: { name, namespace, labels: { app: name } }, spec };
}

export function workload(kind: 'Deployment' | 'DaemonSet', name: string, spec: Json, namespace = 'default'): Json {
  const labels = { app: name };
  return {
    apiVersion: 'apps/v1',
    kind,
    metadata: { name, namespace },
    spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
  };
}

export const isPodReady = (pod: Json): boolean =>
  !pod.metadata.deletionTimestamp &&
  pod.status.conditions?.some(({ type, status }: Json) => type === 'Ready' && status === 'True') === true;

/** A command for a pod that calls many times a second. BusyBox starts in a fraction of the time that curl takes. */
export const fetchLine = (url: string, seconds: number) => `timeout ${seconds} wget -qO- ${url} 2>/dev/null`;
