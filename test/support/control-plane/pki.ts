import { KeyObject, webcrypto } from 'node:crypto';
import { isIP } from 'node:net';
import * as x509 from '@peculiar/x509';

const ALGORITHM = { name: 'ECDSA', namedCurve: 'P-256', hash: 'SHA-256' };
const HOUR_MS = 3600_000;

x509.cryptoProvider.set(webcrypto as Crypto);

export interface Identity {
  commonName: string;
  organizations?: readonly string[];
  /** DNS names and IP addresses. Given, they make the certificate a server's. */
  hosts?: readonly string[];
  notAfter?: Date;
}

/** Both in PEM. */
export interface KeyPair {
  cert: string;
  key: string;
}

export interface Authority extends KeyPair {
  issue(identity: Identity): Promise<KeyPair>;
}

export async function createAuthority(commonName: string): Promise<Authority> {
  const own = await generateKeys();
  const root = await x509.X509CertificateGenerator.createSelfSigned({
    name: subjectOf({ commonName }),
    keys: own.keys,
    signingAlgorithm: ALGORITHM,
    ...validity(),
    extensions: [
      new x509.BasicConstraintsExtension(true, undefined, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.digitalSignature, true),
    ],
  });

  async function issue(identity: Identity): Promise<KeyPair> {
    const { keys, key } = await generateKeys();
    const usage = identity.hosts ? x509.ExtendedKeyUsage.serverAuth : x509.ExtendedKeyUsage.clientAuth;
    const leaf = await x509.X509CertificateGenerator.create({
      subject: subjectOf(identity),
      issuer: root.subjectName,
      publicKey: keys.publicKey,
      signingKey: own.keys.privateKey,
      signingAlgorithm: ALGORITHM,
      ...validity(),
      ...(identity.notAfter && { notAfter: identity.notAfter }),
      extensions: [new x509.ExtendedKeyUsageExtension([usage]), ...alternativeNames(identity)],
    });
    return { cert: `${leaf.toString('pem')}\n`, key };
  }

  return { cert: `${root.toString('pem')}\n`, key: own.key, issue };
}

/** A new key and a PKCS #10 request for it, in PEM. */
export async function createRequest(identity: Identity): Promise<{ request: string; key: string }> {
  const { keys, key } = await generateKeys();
  const request = await x509.Pkcs10CertificateRequestGenerator.create({
    name: subjectOf(identity),
    keys,
    signingAlgorithm: ALGORITHM,
    extensions: alternativeNames(identity),
  });
  return { request: `${request.toString('pem')}\n`, key };
}

async function generateKeys() {
  const keys = await webcrypto.subtle.generateKey(ALGORITHM, true, ['sign', 'verify']);
  const key = KeyObject.from(keys.privateKey).export({ type: 'sec1', format: 'pem' }).toString();
  return { keys: keys as CryptoKeyPair, key };
}

const subjectOf = ({ commonName, organizations = [] }: Identity) =>
  new x509.Name([...organizations.map((name) => ({ O: [name] })), { CN: [commonName] }]);

const alternativeNames = ({ hosts }: Identity) =>
  hosts
    ? [
        new x509.SubjectAlternativeNameExtension(
          hosts.map((value) => ({ type: isIP(value) ? ('ip' as const) : ('dns' as const), value })),
        ),
      ]
    : [];

const validity = () => ({
  notBefore: new Date(Date.now() - HOUR_MS),
  notAfter: new Date(Date.now() + 365 * 24 * HOUR_MS),
});
