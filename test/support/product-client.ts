import { load } from 'js-yaml';
import { readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { KubeClient } from '../../src/kube/client.js';
import { Transport } from '../../src/kube/transport.js';
import type { ControlPlane, Json } from './control-plane/index.js';

/** The product's own client, with only the rights of that user, for running a controller outside a pod. */
export async function clientAs(cp: ControlPlane, name: string, signal: AbortSignal): Promise<KubeClient> {
  const { clusters, users } = load(readFileSync(await cp.kubeconfigFor(name), 'utf8')) as Json;
  const [{ cluster }, { user }] = [clusters[0], users[0]];
  const [ca, cert, key] = [
    cluster['certificate-authority-data'],
    user['client-certificate-data'],
    user['client-key-data'],
  ].map((text) => Buffer.from(text, 'base64'));
  const credentials = { agent: new Agent({ ca, cert, key }), tls: {}, headers: {} };
  const route = { server: new URL(cluster.server), credentials: async () => credentials, rejected() {}, close() {} };
  return new KubeClient(new Transport(route, { signal, emit() {} }));
}
