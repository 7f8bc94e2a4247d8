import type { ConvertedInput } from '../commands/check/components.js';
import { readWebhookCertificate, RENEW_WITHIN_MS } from '../components/webhooks/certificate.js';
import { unlessStatus } from '../kube/api-error.js';
import type { Finding } from './check.js';

/** `whose` and `harm` complete "… certificate has expired, so …". */
export async function certificateFinding(
  { reader, mend }: ConvertedInput,
  webhook: string,
  { whose, harm }: { whose: string; harm: string },
): Promise<Finding | undefined> {
  const certificate = await unlessStatus(readWebhookCertificate(reader, webhook), 403);
  const leftMs = (certificate?.expiresAt ?? Infinity) - reader.serverNow();
  if (leftMs >= RENEW_WITHIN_MS) return undefined;
  return {
    severity: leftMs > 0 ? 'warning' : 'error',
    message: `${whose} certificate ${leftMs > 0 ? 'is about to expire' : `has expired, so ${harm}`}`,
    remedy: 'Renew it:',
    command: mend(),
  };
}
