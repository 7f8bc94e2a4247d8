import { readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { dirname, resolve } from 'node:path';
import { load } from 'js-yaml';
import type { Connection, Json } from '../../control-plane/api.js';

/** The current context of a kubeconfig that holds a client certificate or a token. */
export function readKubeconfig(path: string): Connection {
  const { cluster, user } = currentContext(path);
  const material = (holder: Json, field: string) => {
    if (holder[`${field}-data`]) return atob(holder[`${field}-data`]);
    return holder[field] ? readFileSync(resolve(dirname(path), holder[field]), 'utf8') : undefined;
  };
  return {
    server: cluster.server.replace(/\/$/, ''),
    ca: material(cluster, 'certificate-authority'),
    cert: material(user, 'client-certificate'),
    key: material(user, 'client-key'),
    token: user.token ? () => user.token : undefined,
  };
}

export function currentContext(path: string): { cluster: Json; user: Json } {
  const config: Json = load(readFileSync(path, 'utf8'));
  const named = (kind: string, name: string) =>
    config?.[`${kind}s`]?.find((entry: Json) => entry.name === name)?.[kind];
  const context = named('context', config?.['current-context']);
  const cluster = named('cluster', context?.cluster);
  if (!cluster?.server) throw new Error(`${path} has no current context with a server`);
  return { cluster, user: named('user', context.user) ?? {} };
}

const MOUNTED = '/var/run/secrets/kubernetes.io/serviceaccount';

export function inCluster(): Connection {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = process.env;
  if (!host || !port) throw new Error('not in a pod, and no kubeconfig was given');
  return {
    server: `https://${isIPv6(host) ? `[${host}]` : host}:${port}`,
    ca: readFileSync(`${MOUNTED}/ca.crt`, 'utf8'),
    token: () => readFileSync(`${MOUNTED}/token`, 'utf8'),
  };
}
