import { CertificationRequest } from '@peculiar/asn1-csr';
import { AsnConvert } from '@peculiar/asn1-schema';
import { Extensions, id_ce_subjectAltName, SubjectAlternativeName } from '@peculiar/asn1-x509';

/** All that a signer would copy from a request into the certificate. */
export interface Names {
  commonName: string;
  organizations: string[];
  dnsNames: string[];
  addresses: string[];
}

const [COMMON_NAME, ORGANIZATION, EXTENSION_REQUEST] = ['2.5.4.3', '2.5.4.10', '1.2.840.113549.1.9.14'];
const LONGEST_REQUEST = 64 * 1024;
const ONE_BLOCK = /^-----BEGIN CERTIFICATE REQUEST-----\n([A-Za-z0-9+/\n]+[=\n]*)-----END CERTIFICATE REQUEST-----\n?$/;

/**
 * Parses a CertificateSigningRequest's `spec.request`. The signer has another parser, so this returns undefined for
 * anything that the two could read differently: a second block, name or list of hosts, and every field that our
 * programs never ask for.
 */
export function namesIn(request: string): Names | undefined {
  try {
    const [, block] = (request.length <= LONGEST_REQUEST && ONE_BLOCK.exec(atob(request))) || [];
    return block === undefined ? undefined : namesOf(Buffer.from(block, 'base64'));
  } catch {
    return undefined;
  }
}

function namesOf(der: Buffer): Names | undefined {
  const { subject, attributes } = AsnConvert.parse(der, CertificationRequest).certificationRequestInfo;
  const fields = [...subject].flatMap((set) => [...set]);
  const valuesOf = (wanted: string): string[] =>
    fields.filter(({ type }) => type === wanted).map(({ value }) => value.utf8String ?? value.printableString ?? '');
  const [[commonName], organizations] = [valuesOf(COMMON_NAME), valuesOf(ORGANIZATION)];
  if (commonName === undefined || fields.length !== organizations.length + 1) return undefined;
  if ([...attributes].some(({ type }) => type !== EXTENSION_REQUEST)) return undefined;

  const [extension, another] = [...attributes].flatMap(({ values }) =>
    values.flatMap((list) => [...AsnConvert.parse(list, Extensions)]),
  );
  if (another || (extension && extension.extnID !== id_ce_subjectAltName)) return undefined;
  const hosts = extension ? [...AsnConvert.parse(extension.extnValue, SubjectAlternativeName)] : [];
  const dnsNames = hosts.flatMap(({ dNSName }) => dNSName ?? []);
  const addresses = hosts.flatMap(({ iPAddress }) => iPAddress ?? []);
  return dnsNames.length + addresses.length === hosts.length
    ? { commonName, organizations, dnsNames, addresses }
    : undefined;
}
