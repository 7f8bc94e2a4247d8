import type { KubeReader } from '../../kube/client.js';
import { collectionPath } from '../../kube/paths.js';
import type { Secret } from '../../kube/types.js';
import { NAMESPACE } from '../../releases/keys.js';
import { parseJson } from '../../stored.js';

// Redacting a shorter value would hide ordinary words, and a longer value is not a credential.
const [SHORTEST, LONGEST] = [8, 16_384];

/** The one key to redact, by Secret type. These types' other keys are names and dates that a reader needs. */
const ONLY_KEY: Readonly<Record<string, string>> = {
  'bootstrap.kubernetes.io/token': 'token-secret',
  'kubernetes.io/service-account-token': 'token',
  'kubernetes.io/tls': 'tls.key',
};

/** Returns the values of kube-system's Secrets, which yurtctl's components may have logged, so they can be redacted. */
export async function readKnownSecrets(reader: KubeReader): Promise<string[]> {
  const path = collectionPath({ apiVersion: 'v1', kind: 'Secret', namespace: NAMESPACE });
  return (await reader.list(path, {}, (secret: Secret) => secretValuesIn([secret]))).items.flat();
}

export function secretValuesIn(secrets: readonly Secret[]): string[] {
  return secrets.flatMap(valuesOf).filter(({ length }) => length >= SHORTEST && length <= LONGEST);
}

function valuesOf({ type = '', data = {} }: Secret): string[] {
  return Object.entries(data)
    .filter(([key]) => key === (ONLY_KEY[type] ?? key))
    .flatMap(([, encoded]) => {
      const text = decoded(encoded);
      // A certificate is public, and its lines could be those of the cluster's CA.
      if (text.startsWith('-----BEGIN CERTIFICATE') && !text.includes('PRIVATE KEY')) return [];
      return [text, text.trim(), ...passwordsIn(parseJson(text))];
    });
}

const decoded = (encoded: string): string => Buffer.from(encoded, 'base64').toString();

/** Finds the passwords in JSON data, such as a .dockerconfigjson. */
function passwordsIn(data: unknown, key = ''): string[] {
  if (typeof data === 'object' && data !== null)
    return Object.entries(data).flatMap(([name, value]) => passwordsIn(value, name));
  if (typeof data !== 'string' || !/auth|pass|token|secret|key/i.test(key)) return [];
  return key === 'auth' ? [data, decoded(data).replace(/^[^:]*:/, '')] : [data];
}
