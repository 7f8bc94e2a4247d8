import { X509Certificate } from 'node:crypto';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeReader } from '../../kube/client.js';
import { objectPath } from '../../kube/paths.js';
import type { Secret, WebhookConfiguration } from '../../kube/types.js';
import { NAMESPACE } from '../../releases/keys.js';

const DAY_MS = 86_400_000;
// The life is long because our webhooks fail open, so an expiry would go unnoticed. The key is good for nothing else.
const LIFE_MS = 5 * 365 * DAY_MS;
export const RENEW_WITHIN_MS = 90 * DAY_MS;

/** A webhook's serving certificate. Each field is PEM in base64. */
export interface WebhookCertificate {
  cert: string;
  key: string;
  /** The CA bundle for the API server to trust. */
  trusted: string;
}

export async function readWebhookCertificate(
  reader: KubeReader,
  name: string,
): Promise<(WebhookCertificate & { expiresAt: number }) | undefined> {
  const { data = {} } =
    (await reader.find<Secret>(objectPath({ apiVersion: 'v1', kind: 'Secret', namespace: NAMESPACE, name }))) ?? {};
  const { 'tls.crt': cert = '', 'tls.key': key = '', 'ca.crt': trusted = '' } = data;
  const expiresAt = endOf(cert);
  return expiresAt === undefined ? undefined : { cert, key, trusted, expiresAt };
}

/**
 * Reads the expiry from the webhook's caBundle, whose first entry is the newest, for a user who may not read Secrets.
 */
export async function readTrustedEnd(reader: KubeReader, name: string): Promise<number | undefined> {
  const ref = { apiVersion: 'admissionregistration.k8s.io/v1', kind: 'MutatingWebhookConfiguration', name };
  return endOf((await reader.find<WebhookConfiguration>(objectPath(ref)))?.webhooks?.[0]?.clientConfig.caBundle ?? '');
}

function endOf(cert: string): number | undefined {
  try {
    return Date.parse(new X509Certificate(Buffer.from(cert, 'base64')).validTo);
  } catch {
    return undefined;
  }
}

/**
 * Returns the cluster's certificate, or a new one if that is missing, near expiry, or unreadable as in some dry runs.
 */
export async function certificateToApply(reader: KubeReader, name: string): Promise<WebhookCertificate> {
  const [live, now] = [await unlessStatus(readWebhookCertificate(reader, name), 403), reader.serverNow()];
  if (live && live.expiresAt > now + RENEW_WITHIN_MS) return live;

  // The X.509 library is large, and few runs need it.
  const { selfSigned } = await import('./self-signed.js');
  const { cert: pem, key } = await selfSigned(`${name}.${NAMESPACE}.svc`, now - DAY_MS, now + LIFE_MS);
  // The pods serve the old certificate until their kubelets update the Secret volume, so it stays trusted.
  return { cert: btoa(pem), key: btoa(key), trusted: btoa(pem + atob(live?.cert ?? '')) };
}
