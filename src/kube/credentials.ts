import { readFile } from 'node:fs/promises';
import type { OutgoingHttpHeaders } from 'node:http';
import type { Agent, AgentOptions, RequestOptions } from 'node:https';
import { resolve } from 'node:path';
import type { Cluster, User } from '@kubernetes/client-node';
import { KubeConfig } from '@kubernetes/client-node/dist/config.js';
import { messageOf } from '../errors.js';
import { kubeconfigError } from './kubeconfig-file.js';
import type { Target } from './kubeconfig.js';

export interface Credentials {
  tls: Pick<AgentOptions, 'ca' | 'cert' | 'key' | 'servername' | 'rejectUnauthorized'>;
  headers: OutgoingHttpHeaders;
  /** Set when the cluster has a proxy-url. */
  proxyAgent?: Agent;
}

/** Reads the target's files and runs its credential plugin, if it has one. */
export async function loadCredentials(target: Target): Promise<Credentials> {
  const options: RequestOptions & { headers: OutgoingHttpHeaders } = { headers: {} };
  try {
    const config = new KubeConfig();
    config.loadFromOptions({
      clusters: [clusterOf(target)],
      users: [await userOf(target)],
      contexts: [{ name: 'target', cluster: 'target', user: 'target' }],
      currentContext: 'target',
    });
    await config.applyToHTTPSOptions(options);
  } catch (error) {
    throw kubeconfigError(
      `Cannot load the credentials of context "${target.context}": ${messageOf(error).trim()}`,
      'Check the files and the login command that the kubeconfig names.',
    );
  }
  const { ca, cert, key, servername, auth, headers, agent } = options;
  if (auth) headers.authorization ??= `Basic ${Buffer.from(auth).toString('base64')}`;
  // Like kubectl, send no credentials in the clear.
  const identity: OutgoingHttpHeaders = target.server.protocol === 'https:' ? headers : {};
  return {
    tls: { ca, cert, key, servername, rejectUnauthorized: !target.cluster['insecure-skip-tls-verify'] },
    headers: { ...identity, ...impersonation(target) },
    proxyAgent: target.cluster['proxy-url'] ? (agent as Agent) : undefined,
  };
}

function clusterOf({ cluster, server }: Target): Cluster {
  const caData = cluster['certificate-authority-data'];
  return {
    name: 'target',
    server: server.href,
    caData,
    caFile: caData ? undefined : inDir(cluster.dir, cluster['certificate-authority']),
    // client-node refuses plain HTTP, as `kubectl proxy` serves it, without this.
    skipTLSVerify: cluster['insecure-skip-tls-verify'] || server.protocol === 'http:',
    tlsServerName: cluster['tls-server-name'],
    proxyUrl: cluster['proxy-url'],
  };
}

async function userOf({ user }: Target): Promise<User> {
  if (!user) return { name: 'target' };
  const { dir, exec } = user;
  const tokenFile = inDir(dir, user.tokenFile);
  return {
    name: 'target',
    certData: user['client-certificate-data'],
    certFile: user['client-certificate-data'] ? undefined : inDir(dir, user['client-certificate']),
    keyData: user['client-key-data'],
    keyFile: user['client-key-data'] ? undefined : inDir(dir, user['client-key']),
    token: (tokenFile ? await readFile(tokenFile, 'utf8') : user.token)?.trim(),
    username: user.username,
    password: user.password,
    exec: exec && { ...exec, command: /[\\/]/.test(exec.command) ? resolve(dir, exec.command) : exec.command },
    authProvider: user['auth-provider'],
  };
}

function impersonation({ user }: Target): OutgoingHttpHeaders {
  const headers = Object.entries({
    'Impersonate-User': user?.as,
    'Impersonate-Uid': user?.['as-uid'],
    'Impersonate-Group': user?.['as-groups'],
  });
  for (const [key, values] of Object.entries(user?.['as-user-extra'] ?? {})) {
    headers.push([`Impersonate-Extra-${encodeURIComponent(key)}`, values]);
  }
  return Object.fromEntries(headers.filter(([, value]) => value?.length)) as OutgoingHttpHeaders;
}

function inDir(dir: string, path: string | undefined): string | undefined {
  return path && resolve(dir, path);
}
