import { randomUUID } from 'node:crypto';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { kubernetesBinaries, type KubernetesBinaries } from '../binaries/index.js';
import { goSettings } from '../go-runtime.js';
import { mustRun } from '../run.js';
import { type Api, connect } from './api.js';
import { AUDIT_POLICY, type AuditEvent, auditReader } from './audit.js';
import { apiServerFlags, controllerManagerFlags, etcdFlags, schedulerFlags } from './flags.js';
import { type Authority, createAuthority, type KeyPair } from './pki.js';
import { freePorts, openWorkspace, type Workspace } from './workspace.js';

export { type Api, ApiError, type Json } from './api.js';
export type { AuditEvent };

export interface ControlPlane {
  server: string;
  etcd: string;
  /** With no leading v. */
  version: string;
  /** The path of a self-contained kubeconfig for the user `admin`. */
  kubeconfig: string;
  /** Holds ca.crt and each program's log and process ID, as NAME.log and NAME.pid. */
  dir: string;
  /** Acts as the user `rig`, so that the audit log tells it from whoever holds `kubeconfig`. */
  api: Api;
  kubectl(...args: string[]): Promise<string>;
  kubeconfigFor(user: string, groups?: readonly string[]): Promise<string>;
  auditEvents(): Promise<AuditEvent[]>;
  stop(): Promise<void>;
}

export interface ControlPlaneOptions {
  /** Unless given, as KUBERNETES_VERSION says. */
  version?: string;
  /** Leaves the controller manager its default rate limits, which are otherwise raised. */
  isThrottled?: boolean;
  /** Keeps the API server from comparing its whole cache with etcd every few minutes, as it does from 1.34. */
  trustsCache?: boolean;
}

const MASTERS = ['system:masters'];

const KUBELET_BOOTSTRAP = {
  metadata: { name: 'kubeadm:kubelet-bootstrap' },
  roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'system:node-bootstrapper' },
  subjects: [{ kind: 'Group', name: 'system:bootstrappers:kubeadm:default-node-token' }],
};

/** Real etcd, API server, controller manager and scheduler on loopback, with no nodes. */
export async function startControlPlane({ version, ...options }: ControlPlaneOptions = {}): Promise<ControlPlane> {
  const binaries = await kubernetesBinaries(version);
  for (let attempt = 1; ; attempt++) {
    const workspace = await openWorkspace();
    try {
      return await start(workspace, binaries, options);
    } catch (error) {
      await workspace.close();
      // Another process can take a free port before our program binds it.
      if (attempt === 3 || !String(error).includes('address already in use')) throw error;
    }
  }
}

async function start(
  workspace: Workspace,
  binaries: KubernetesBinaries,
  { isThrottled, trustsCache }: ControlPlaneOptions,
): Promise<ControlPlane> {
  const { dir } = workspace;
  const { version } = binaries;
  const minor = Number(version.split('.')[1]);
  const [apiPort, etcdPort, peerPort] = await freePorts(3);
  const ports = { api: apiPort!, etcd: etcdPort!, peer: peerPort! };
  const server = `https://127.0.0.1:${ports.api}`;
  const launch = (name: string, flags: string[]) =>
    workspace.start(name, join(binaries.dir, name), flags, goSettings());

  const etcd = launch('etcd', etcdFlags(ports));
  const ca = await createAuthority('rig-ca');
  await writeServerFiles(dir, ca);
  const api = connect({ server, ca: ca.cert, ...(await ca.issue({ commonName: 'rig', organizations: MASTERS })) });

  async function kubeconfigFor(user: string, groups: readonly string[] = []) {
    const path = join(dir, `${randomUUID()}.kubeconfig`);
    const credentials = await ca.issue({ commonName: user, organizations: groups });
    await writeFile(path, kubeconfigText(server, ca.cert, user, credentials), { mode: 0o600 });
    return path;
  }

  await etcd.until('etcd to serve', () => etcd.log().includes('ready to serve client requests'));
  await launch('kube-apiserver', apiServerFlags(ports, minor, trustsCache)).until('the API server', () =>
    api.get('/readyz'),
  );

  const managerConfig = await kubeconfigFor('system:kube-controller-manager');
  const manager = launch('kube-controller-manager', controllerManagerFlags(managerConfig, minor, isThrottled));
  const scheduler = launch('kube-scheduler', schedulerFlags(await kubeconfigFor('system:kube-scheduler'), minor));
  await api.post('/apis/rbac.authorization.k8s.io/v1/clusterrolebindings', KUBELET_BOOTSTRAP);
  await manager.until('the controllers to fill in a new cluster', () => isSettled(api, minor));
  await scheduler.until('the scheduler to be alive', () => true);

  const kubeconfig = await kubeconfigFor('admin', MASTERS);
  const kubectlFlags = [`--kubeconfig=${kubeconfig}`, `--cache-dir=${join(dir, 'kubectl-cache')}`];
  return {
    server,
    etcd: `http://127.0.0.1:${ports.etcd}`,
    version,
    kubeconfig,
    dir,
    api,
    kubectl: (...args) => mustRun(join(binaries.dir, 'kubectl'), [...kubectlFlags, ...args]),
    kubeconfigFor,
    auditEvents: auditReader(api, join(dir, 'audit.log')),
    async stop() {
      api.close();
      await workspace.close();
    },
  };
}

async function writeServerFiles(dir: string, ca: Authority): Promise<void> {
  const serving = await ca.issue({ commonName: 'kube-apiserver', hosts: ['127.0.0.1', 'localhost', 'kubernetes'] });
  const files = {
    'ca.crt': ca.cert,
    'ca.key': ca.key,
    'api.crt': serving.cert,
    'api.key': serving.key,
    'sa.key': (await ca.issue({ commonName: 'service-accounts' })).key,
    'audit-policy.json': JSON.stringify(AUDIT_POLICY),
  };
  for (const [name, content] of Object.entries(files)) await writeFile(join(dir, name), content, { mode: 0o600 });
}

/** Whether the controllers have made what they make unasked, so that a snapshot taken now stays true. */
async function isSettled(api: Api, minor: number): Promise<boolean> {
  const count = async (path: string) => (await api.get(path)).items.length;
  const namespaces = await count('/api/v1/namespaces');
  const roles = await api.get('/apis/rbac.authorization.k8s.io/v1/clusterroles/admin');
  return (
    roles.rules?.some((rule: { resources?: string[] }) => rule.resources?.includes('pods/log')) === true &&
    (await count('/api/v1/serviceaccounts?fieldSelector=metadata.name=default')) === namespaces &&
    (minor < 20 || (await count('/api/v1/configmaps?fieldSelector=metadata.name=kube-root-ca.crt')) === namespaces)
  );
}

function kubeconfigText(server: string, ca: string, user: string, { cert, key }: KeyPair): string {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': 'rig',
    contexts: [{ name: 'rig', context: { cluster: 'rig', user } }],
    clusters: [{ name: 'rig', cluster: { server, 'certificate-authority-data': btoa(ca) } }],
    users: [{ name: user, user: { 'client-certificate-data': btoa(cert), 'client-key-data': btoa(key) } }],
  };
  return JSON.stringify(config, undefined, 2);
}
