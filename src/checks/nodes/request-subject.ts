import { Pkcs10CertificateRequest } from '@peculiar/x509';

/** Returns a CSR's common names and organisations. Anyone may have written the request, so it may not parse. */
export function subjectOf(request: string): string[] {
  try {
    const { subjectName } = new Pkcs10CertificateRequest(Buffer.from(request, 'base64').toString());
    return [...subjectName.getField('CN'), ...subjectName.getField('O')];
  } catch {
    return [];
  }
}
