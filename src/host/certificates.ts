import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { type Document, textOf } from './config/documents.js';
import { readHostConfig } from './config/file.js';
import type { HostRecorder } from './record.js';

const USUAL_FOLDER = '/etc/kubernetes/pki';
export const USUAL_CA = `${USUAL_FOLDER}/ca.crt`;

const PAIRS = [
  ...['ca', 'apiserver', 'apiserver-kubelet-client', 'apiserver-etcd-client', 'front-proxy-ca', 'front-proxy-client'],
  ...['etcd/ca', 'etcd/server', 'etcd/peer', 'etcd/healthcheck-client'],
];
const KUBEADM_FILES = [...PAIRS.flatMap((name) => [`${name}.crt`, `${name}.key`]), 'sa.key', 'sa.pub'];

export function caPathOf(joinConfiguration: Document | undefined): string {
  return textOf(joinConfiguration?.caCertPath) ?? USUAL_CA;
}

/**
 * Records the certificates that kubeadm is about to write outside /etc/kubernetes/pki, the only folder that
 * `kubeadm reset` empties. Another folder may hold its owner's files too, such as a CA that is to outlive the cluster,
 * so reset removes only the recorded files.
 */
export async function expectCertificates(
  recorder: HostRecorder,
  { ClusterConfiguration, JoinConfiguration }: Readonly<Record<string, Document | undefined>>,
): Promise<void> {
  const folder = textOf(ClusterConfiguration?.certificatesDir) ?? USUAL_FOLDER;
  const paths = JoinConfiguration ? [caPathOf(JoinConfiguration)] : KUBEADM_FILES.map((name) => join(folder, name));
  for (const path of paths.map((path) => resolve(path))) {
    if (!path.startsWith(`${USUAL_FOLDER}/`)) await recorder.expectFile(path);
  }
}

/** The private keys that are in the certificatesDir of this configuration. */
export async function keysLeftBy(kubeadmConfig: string): Promise<string[]> {
  const { documents } = await readHostConfig(existsSync(kubeadmConfig) ? kubeadmConfig : undefined);
  const folder = textOf(documents.ClusterConfiguration?.certificatesDir);
  const keys = KUBEADM_FILES.filter((name) => name.endsWith('.key'));
  return folder ? keys.map((name) => join(folder, name)).filter((path) => existsSync(path)) : [];
}

/** Whether the file holds one of these certificates, however its lines are wrapped. */
export function holdsOneOf(path: string, certificates: readonly string[]): boolean {
  const bare = (text: string): string => text.replace(/\s/g, '');
  return certificates.some((pem) => bare(readFileSync(path, 'utf8')).includes(bare(pem)));
}
