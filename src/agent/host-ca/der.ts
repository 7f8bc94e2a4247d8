// As much of DER as two certificates need. An X.509 library would be 350 KB more for each site to download.

export function tagged(tag: number, ...parts: Buffer[]): Buffer {
  const body = Buffer.concat(parts);
  const { length } = body;
  const size = length < 0x80 ? [length] : length < 0x100 ? [0x81, length] : [0x82, length >> 8, length & 0xff];
  return Buffer.concat([Buffer.from([tag, ...size]), body]);
}

export const hex = (text: string): Buffer => Buffer.from(text, 'hex');
export const sequence = (...parts: Buffer[]): Buffer => tagged(0x30, ...parts);
export const integer = (bytes: Buffer): Buffer => tagged(0x02, bytes);
export const octets = (bytes: Buffer): Buffer => tagged(0x04, bytes);
export const bits = (bytes: Buffer, unused = 0): Buffer => tagged(0x03, Buffer.from([unused]), bytes);
export const TRUE = hex('0101ff');

export const OID = {
  commonName: hex('0603550403'),
  organization: hex('060355040a'),
  subjectKeyIdentifier: hex('0603551d0e'),
  keyUsage: hex('0603551d0f'),
  subjectAltName: hex('0603551d11'),
  basicConstraints: hex('0603551d13'),
  authorityKeyIdentifier: hex('0603551d23'),
  extendedKeyUsage: hex('0603551d25'),
  serverAuth: hex('06082b06010505070301'),
  ecdsaWithSha256: hex('06082a8648ce3d040302'),
};

export function addressBytes(address: string): Buffer {
  if (!address.includes(':')) return Buffer.from(address.split('.').map(Number));
  // The URL parser leaves one spelling, with no dots.
  const [head = [], tail = []] = new URL(`http://[${address}]`).hostname
    .slice(1, -1)
    .split('::')
    .map((half) => half.split(':').filter(Boolean));
  const groups = [...head, ...Array<string>(8 - head.length - tail.length).fill(''), ...tail];
  return hex(groups.map((group) => group.padStart(4, '0')).join(''));
}
