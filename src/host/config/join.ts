import type { Machine } from '../machine.js';
import { type Document, merged, section, textOf } from './documents.js';
import { type HostConfig, refuseFaults } from './file.js';
import { flagEntries } from './kubeadm.js';

/** The flags that override keys of the configuration file. */
export interface JoinFlags {
  endpoint?: string;
  token?: string;
  caCertHashes?: readonly string[];
  skipsCaVerification?: boolean;
  nodeName?: string;
  criSocket?: string;
  /** Node labels, each as KEY=VALUE. */
  labels?: readonly string[];
}

export interface JoinCredentials {
  endpoint: string;
  token: string;
  /** Empty only if the operator has chosen to skip CA verification. */
  caCertHashes: readonly string[];
}

export interface JoinConfig extends JoinCredentials {
  document: Document;
  nodeName: string;
  criSocket?: string;
  labels: Record<string, string>;
}

export function joinConfigOf(file: HostConfig, flags: JoinFlags, machine: Machine): JoinConfig {
  const { endpoint: apiServerEndpoint, token, caCertHashes, skipsCaVerification, nodeName: name, criSocket } = flags;
  const given = file.documents.JoinConfiguration;
  const kubeletFlags = new Map(flagEntries(section(given?.nodeRegistration).kubeletExtraArgs));
  const labels = [...(kubeletFlags.get('node-labels')?.split(',') ?? []), ...(flags.labels ?? [])];
  if (labels.length > 0) kubeletFlags.set('node-labels', labels.join());
  const document = merged({ nodeRegistration: { name: machine.hostname.toLowerCase() } }, given, {
    discovery: {
      bootstrapToken: { apiServerEndpoint, token, caCertHashes, unsafeSkipCAVerification: skipsCaVerification },
    },
    nodeRegistration: { name, criSocket, kubeletExtraArgs: flags.labels && Object.fromEntries(kubeletFlags) },
  });

  const found = section(section(document.discovery).bootstrapToken);
  const hashes = Array.isArray(found.caCertHashes) ? found.caCertHashes.map(String) : [];
  const required = (flag: string, nodeadmKey: string, key: string): string =>
    `${flag} is required, or ${file.isPlain ? `JoinConfiguration.discovery.bootstrapToken.${key}` : `nodeConfiguration.${nodeadmKey}`}`;
  refuseFaults(file, [
    found.apiServerEndpoint === undefined && required('ENDPOINT', 'discoveryTokenAPIServers', 'apiServerEndpoint'),
    found.token === undefined && required('--token', 'token', 'token'),
    hashes.length === 0 &&
      found.unsafeSkipCAVerification !== true &&
      required('--discovery-token-ca-cert-hash', 'discoveryTokenCACertHashes', 'caCertHashes'),
    document.controlPlane !== undefined &&
      'controlPlane is not supported; add a control-plane node with kubeadm itself',
  ]);

  const registration = section(document.nodeRegistration);
  return {
    document,
    endpoint: String(found.apiServerEndpoint),
    token: String(found.token),
    caCertHashes: hashes,
    nodeName: String(registration.name),
    criSocket: textOf(registration.criSocket),
    labels: Object.fromEntries(labels.map((label) => [label.replace(/=.*/, ''), label.replace(/^[^=]*=?/, '')])),
  };
}
