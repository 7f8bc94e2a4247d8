import { X509Certificate } from 'node:crypto';
import type { TLSSocket } from 'node:tls';

const NODE_USER = 'system:node:';

/** The node that the other end's certificate names. The caller must know that the cluster's CA signed it. */
export function nodeOf(socket: TLSSocket): string | undefined {
  const { subject } = socket.getPeerCertificate() as { subject?: Record<string, string | string[] | undefined> };
  const isNode = [subject?.O].flat().includes('system:nodes');
  return isNode && typeof subject?.CN === 'string' && subject.CN.startsWith(NODE_USER)
    ? subject.CN.slice(NODE_USER.length)
    : undefined;
}

/** Verifies the certificate by hand: a node has only a client certificate, which TLS rejects from a server. */
export function isSignedBy(bundle: string, shown: X509Certificate | undefined): boolean {
  if (!shown || Date.now() < Date.parse(shown.validFrom) || Date.now() > Date.parse(shown.validTo)) return false;
  const authorities = (bundle.match(/-+BEGIN CERTIFICATE[^]*?END CERTIFICATE-+/g) ?? []).map(
    (pem) => new X509Certificate(pem),
  );
  return authorities.some((ca) => ca.ca && shown.checkIssued(ca) && shown.verify(ca.publicKey));
}
