import { X509Certificate } from 'node:crypto';
import type { RequestOptions } from 'node:https';
import { isIP } from 'node:net';
import { checkServerIdentity, createSecureContext, rootCertificates, type SecureContext } from 'node:tls';
import type { LocalFiles } from './local-files.js';
import { hostOf } from './proxy-choice.js';
import type { Target } from './target.js';

// Debian and Alpine; Red Hat; SUSE; macOS and the BSDs.
const SYSTEM_BUNDLES = [
  '/etc/ssl/certs/ca-certificates.crt',
  '/etc/pki/tls/certs/ca-bundle.crt',
  '/etc/ssl/ca-bundle.pem',
  '/etc/ssl/cert.pem',
];

export type TlsOptions = Pick<RequestOptions, 'cert' | 'servername' | 'rejectUnauthorized' | 'checkServerIdentity'> & {
  secureContext?: SecureContext;
};

export interface TlsMaterial {
  ca: string[];
  cert?: string;
  key?: string;
}

/** Node's own roots, and the system's, which are the ones that kubectl trusts. */
export async function publicAuthorities({ env }: Target, files: LocalFiles): Promise<string[]> {
  const paths = [...(env.SSL_CERT_FILE ? [env.SSL_CERT_FILE] : SYSTEM_BUNDLES), env.NODE_EXTRA_CA_CERTS ?? ''];
  const bundles = await Promise.all(paths.map((path) => files.read(path).catch(() => '')));
  return [...rootCertificates, ...bundles.filter(Boolean)];
}

export function parseCertificate(pem: string, what: string): X509Certificate {
  try {
    return new X509Certificate(pem);
  } catch (cause) {
    throw new Error(`${what} is not a certificate in PEM`, { cause });
  }
}

export function tlsOptions({ server, proxy, cluster }: Target, material: TlsMaterial): TlsOptions {
  const name = cluster['tls-server-name'] ?? hostOf(server);
  // With no SNI to go by, Node would check the certificate against the host that the socket dialled.
  const needsOwnIdentityCheck = isIP(name) !== 0 && (proxy !== undefined || name !== hostOf(server));
  return {
    secureContext: contextOf(material),
    // HTTP agents pool sockets by `cert`, so a renewed certificate gets new connections.
    cert: material.cert,
    servername: isIP(name) ? '' : name,
    rejectUnauthorized: !cluster['insecure-skip-tls-verify'],
    ...(needsOwnIdentityCheck && { checkServerIdentity: (_, certificate) => checkServerIdentity(name, certificate) }),
  };
}

function contextOf(material: TlsMaterial): SecureContext {
  try {
    // Go trusts whatever the kubeconfig lists, an intermediate authority too.
    return createSecureContext({ ...material, allowPartialTrustChain: true });
  } catch (cause) {
    throw new Error("the client key is not in PEM, is encrypted, or is not the certificate's", { cause });
  }
}
