import type { TLSSocket } from 'node:tls';

const NODE_USER = 'system:node:';

/** The node that the other end's certificate names. TLS has already checked that the cluster's CA signed it. */
export function nodeOf(socket: TLSSocket): string | undefined {
  const { subject } = socket.getPeerCertificate() as { subject?: Record<string, string | string[] | undefined> };
  const isNode = [subject?.O].flat().includes('system:nodes');
  return isNode && typeof subject?.CN === 'string' && subject.CN.startsWith(NODE_USER)
    ? subject.CN.slice(NODE_USER.length)
    : undefined;
}
