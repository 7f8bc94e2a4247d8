import { readFile } from 'node:fs/promises';
import { Agent } from 'node:https';
import { isIPv6 } from 'node:net';
import { createSecureContext } from 'node:tls';
import type { Route } from './route.js';

export const SERVICE_ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';

type Environment = Readonly<Record<string, string | undefined>>;

export function serverOfPod({
  KUBERNETES_SERVICE_HOST: host,
  KUBERNETES_SERVICE_PORT: port,
}: Environment): string | undefined {
  return host && port ? `https://${isIPv6(host) ? `[${host}]` : host}:${port}` : undefined;
}

/** Connects as the pod's ServiceAccount, without the kubeconfig code. Rereads the files, which the kubelet rotates. */
export function podRoute(env: Environment, userAgent: string, tokenHeader?: string): Route {
  const agent = new Agent({ keepAlive: true });
  const read = (name: string): Promise<string> => readFile(`${SERVICE_ACCOUNT}/${name}`, 'utf8');
  return {
    server: new URL(serverOfPod(env) ?? 'https://kubernetes.default.svc'),
    async credentials() {
      const [ca, token] = await Promise.all([read('ca.crt'), read('token')]);
      return {
        agent,
        // The cluster's CA may be an intermediate one.
        tls: { secureContext: createSecureContext({ ca, allowPartialTrustChain: true }) },
        headers: {
          ...(tokenHeader ? { [tokenHeader]: token.trim() } : { Authorization: `Bearer ${token.trim()}` }),
          'User-Agent': userAgent,
        },
      };
    },
    rejected: () => undefined,
    close: () => agent.destroy(),
  };
}
