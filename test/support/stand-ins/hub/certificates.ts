import { X509Certificate } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { dump } from 'js-yaml';
import { connect, type Connection, type Json } from '../../control-plane/api.js';
import { createRequest, type Identity } from '../../control-plane/pki.js';
import { currentContext, readKubeconfig } from '../common/kubeconfig.js';
import { log, logError, persist } from '../common/program.js';
import { fixedPath, type HubOptions } from './options.js';

const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const SERVICE_NAMES = [
  'kubernetes',
  'kubernetes.default',
  'kubernetes.default.svc',
  'kubernetes.default.svc.cluster.local',
];
const CLIENT = { userAgent: 'yurthub', timeoutMs: 10_000 };

/** All in PEM. `client` and `serving` each hold a certificate and its key. */
export interface Certificates {
  ca: string;
  client: string;
  serving: string;
}

export const hasExpired = (pem: string) => Date.parse(new X509Certificate(pem).validTo) < Date.now();

/** Waits for as long as it takes someone to approve the requests. Needs no API server once it has them on disk. */
export async function obtainCertificates(options: HubOptions): Promise<Certificates> {
  const fromKubelet = options['bootstrap-mode'] === 'kubeletcertificate';
  const { ca, client, kubeconfig } = fromKubelet ? borrowFromKubelet() : await bootstrap(options);
  const serving = await storedOrIssued(options, 'yurthub-server', async () => {
    // Not --server-addr: the real hub also asks the server that this kubeconfig names.
    const connection = readKubeconfig(kubeconfig);
    const api = connect({ ...connection, ...CLIENT });
    const service = await api.get('/api/v1/namespaces/default/services/kubernetes').finally(api.close);
    const own = [options['dummy-if-ip'], options['bind-address'], options['bind-proxy-address'], options['node-ip']];
    const hosts = [...new Set([...SERVICE_NAMES, service.spec.clusterIP, ...own])];
    return issue(connection, { commonName: nodeUser(options), organizations: ['system:nodes'], hosts });
  });
  return { ca, client, serving };
}

const nodeUser = (options: HubOptions) => `system:node:${options['node-name']}`;

function borrowFromKubelet() {
  const kubeconfig = fixedPath('/etc/kubernetes/kubelet.conf');
  if (!existsSync(kubeconfig)) throw new Error(`${kubeconfig} does not exist`);
  return {
    kubeconfig,
    ca: readFileSync(fixedPath('/etc/kubernetes/pki/ca.crt'), 'utf8'),
    client: readFileSync(fixedPath('/var/lib/kubelet/pki/kubelet-client-current.pem'), 'utf8'),
  };
}

async function bootstrap(options: HubOptions) {
  const { 'root-dir': root, 'bootstrap-file': bootstrapFile, servers } = options;
  const kubeconfig = join(root, 'yurthub.conf');
  const caFile = join(root, 'pki/ca.crt');
  if (existsSync(kubeconfig) && !servers.includes(new URL(currentContext(kubeconfig).cluster.server).origin)) {
    // The real hub spares nothing here, not even a bootstrap file.
    log(`${kubeconfig} names a server that --server-addr does not; emptying ${root}`);
    for (const entry of readdirSync(root)) rmSync(join(root, entry), { recursive: true });
  }
  mkdirSync(join(root, 'pki'), { recursive: true });
  if (!existsSync(kubeconfig)) {
    writeKubeconfig(kubeconfig, currentContext(bootstrapFile).cluster, join(root, 'pki/yurthub-current.pem'));
  }
  if (!existsSync(caFile))
    writeFileSync(caFile, atob(currentContext(kubeconfig).cluster['certificate-authority-data'] ?? ''));
  const ca = readFileSync(caFile, 'utf8');
  if (!ca) throw new Error(`${bootstrapFile} has no embedded CA`);

  let attempt = 0;
  const organizations = [...new Set(['openyurt:yurthub', 'system:nodes', ...options['hub-cert-organizations']])];
  const client = await storedOrIssued(options, 'yurthub', () => {
    const server = servers[attempt++ % servers.length]!;
    return issue({ ...readKubeconfig(bootstrapFile), server }, { commonName: nodeUser(options), organizations });
  });
  return { ca, client, kubeconfig };
}

function writeKubeconfig(path: string, cluster: Json, pem: string): void {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'default-context',
    contexts: [{ name: 'default-context', context: { cluster: 'default-cluster', user: 'default-auth' } }],
    clusters: [{ name: 'default-cluster', cluster }],
    users: [{ name: 'default-auth', user: { 'client-certificate': pem, 'client-key': pem } }],
  };
  writeFileSync(path, dump(config, { lineWidth: -1 }), { mode: 0o600 });
}

async function storedOrIssued(options: HubOptions, name: string, request: () => Promise<string>): Promise<string> {
  const dir = join(options['root-dir'], 'pki');
  const current = join(dir, `${name}-current.pem`);
  const stored = existsSync(current) && readFileSync(current, 'utf8');
  if (stored && !hasExpired(stored)) return stored;

  const pem = await persist(request, 2000);
  const dated = join(dir, `${name}-${new Date().toISOString().slice(0, 19).replace(/\D/g, '-')}.pem`);
  mkdirSync(dir, { recursive: true });
  writeFileSync(dated, pem, { mode: 0o600 });
  rmSync(current, { force: true });
  symlinkSync(dated, current);
  return pem;
}

async function issue(connection: Connection, identity: Identity): Promise<string> {
  const [signer, usage] = identity.hosts
    ? ['kubelet-serving', 'server auth']
    : ['kube-apiserver-client', 'client auth'];
  const { request, key } = await createRequest(identity);
  const api = connect({ ...connection, ...CLIENT });
  try {
    const { metadata } = await api.post(CSRS, {
      metadata: { generateName: 'csr-' },
      spec: {
        request: btoa(request),
        signerName: `kubernetes.io/${signer}`,
        usages: ['key encipherment', 'digital signature', usage],
      },
    });
    log(`waiting for ${metadata.name} (${signer}) to be approved and signed`);
    for (; ; await sleep(500)) {
      const found = await api.get(`${CSRS}?fieldSelector=metadata.name=${metadata.name}`).catch(logError);
      if (!found) continue;
      const status = found.items[0]?.status;
      if (status?.certificate) return atob(status.certificate) + key;
      if (!status || status.conditions?.some(({ type }: Json) => type !== 'Approved')) {
        throw new Error(`${metadata.name} was denied, has failed or is gone`);
      }
    }
  } finally {
    api.close();
  }
}
