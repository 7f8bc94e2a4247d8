import {
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  hash,
  type KeyObject,
  randomBytes,
  sign,
  X509Certificate,
} from 'node:crypto';
import { isIP } from 'node:net';
import { API_SERVER_NAMES } from '../../releases/keys.js';
import { addressBytes, bits, hex, integer, octets, OID, sequence, tagged, TRUE } from './der.js';

const attribute = (oid: Buffer, text: string): Buffer => tagged(0x31, sequence(oid, tagged(0x0c, Buffer.from(text))));
const extension = (oid: Buffer, value: Buffer): Buffer => sequence(oid, octets(value));
const critical = (oid: Buffer, value: Buffer): Buffer => sequence(oid, TRUE, octets(value));

const VERSION_3 = tagged(0xa0, integer(hex('02')));
const ALGORITHM = sequence(OID.ecdsaWithSha256);
const CA_NAME = sequence(attribute(OID.commonName, 'yurtctl host CA'));
// The certificates never expire in practice, whatever the clock or outage: only this host trusts them or has the keys.
const FROM_1970_TO_2170 = sequence(
  tagged(0x17, Buffer.from('700101000000Z')),
  tagged(0x18, Buffer.from('21700101000000Z')),
);
const [SIGNS_CERTIFICATES, SIGNS_HANDSHAKES] = [bits(hex('04'), 2), bits(hex('80'), 7)];

const newKey = (): KeyObject => generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey;
const publicPartOf = (key: KeyObject): Buffer => createPublicKey(key).export({ type: 'spki', format: 'der' });
const idOf = (key: KeyObject): Buffer => hash('sha256', publicPartOf(key), 'buffer').subarray(0, 20);

/** Returns the certificate and its key, in PEM. */
function issue(subject: Buffer, key: KeyObject, caKey: KeyObject, extensions: Buffer[]): string {
  const serial = integer(Buffer.concat([hex('01'), randomBytes(15)]));
  const fields = [serial, ALGORITHM, CA_NAME, FROM_1970_TO_2170, subject, publicPartOf(key)];
  const body = sequence(VERSION_3, ...fields, tagged(0xa3, sequence(...extensions)));
  const certificate = new X509Certificate(sequence(body, ALGORITHM, bits(sign('sha256', body, caKey))));
  return certificate.toString() + key.export({ type: 'pkcs8', format: 'pem' }).toString();
}

export function createHostCa(): string {
  const key = newKey();
  return issue(CA_NAME, key, key, [
    critical(OID.basicConstraints, sequence(TRUE, integer(hex('00')))),
    critical(OID.keyUsage, SIGNS_CERTIFICATES),
    extension(OID.subjectKeyIdentifier, octets(idOf(key))),
  ]);
}

/** Issues the hub's serving certificate. If the subject or a name that the hub expects is missing, it sends a CSR. */
export function issueForHub(caPem: string, nodeName: string, addresses: readonly string[]): string {
  const caKey = createPrivateKey(caPem);
  const subject = sequence(
    attribute(OID.organization, 'system:nodes'),
    attribute(OID.commonName, `system:node:${nodeName}`),
  );
  const names = [
    ...API_SERVER_NAMES.map((name) => tagged(0x82, Buffer.from(name))),
    ...[...new Set(addresses)].filter(isIP).map((address) => tagged(0x87, addressBytes(address))),
  ];
  return issue(subject, newKey(), caKey, [
    critical(OID.keyUsage, SIGNS_HANDSHAKES),
    extension(OID.extendedKeyUsage, sequence(OID.serverAuth)),
    extension(OID.authorityKeyIdentifier, sequence(tagged(0x80, idOf(caKey)))),
    extension(OID.subjectAltName, sequence(...names)),
  ]);
}
