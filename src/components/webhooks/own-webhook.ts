import type { Finding } from '../../findings/check.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { Settings } from '../../settings/core.js';
import type { CheckInput, Component } from '../component.js';
import { programValues } from '../pod-program.js';
import {
  certificateToApply,
  readTrustedEnd,
  readWebhookCertificate,
  RENEW_WITHIN_MS,
  type WebhookCertificate,
} from './certificate.js';

const NO_CERTIFICATE: WebhookCertificate = { cert: '', key: '', trusted: '' };

/**
 * What yurtctl's own admission webhooks have in common. Each has the name yurtctl-FOLDER for all its objects, runs the
 * program of its folder in the cloud, and has a certificate that convert renews.
 */
export function ownWebhook<S extends Settings>(
  folder: string,
  { values }: { values?: (settings: S) => object } = {},
): Omit<Component<S, WebhookCertificate>, 'rank'> {
  const name = `yurtctl-${folder}`;
  return {
    observe: (reader) => certificateToApply(reader, name),
    render: ({ settings, seen: certificate = NO_CERTIFICATE, templates }) =>
      templates([`add-ons/${folder}`], { ...values?.(settings), ...programValues(folder), certificate }),
    needsCluster: () => true,
    workloads: () => [{ name, image: 'nodejs', on: 'cloud' }],
    isLate: (ref) => ref.name === name && ref.kind.startsWith('Mutating'),
  };
}

/** Reports a certificate at or near its expiry. `whose` and `harm` complete "… certificate has expired, so …". */
export async function certificateFinding(
  { reader, repairCommand }: CheckInput,
  webhook: string,
  { whose, harm }: { whose: string; harm: string },
): Promise<Finding | undefined> {
  const certificate = await unlessStatus(readWebhookCertificate(reader, webhook), 403);
  const leftMs = (certificate?.expiresAt ?? (await readTrustedEnd(reader, webhook)) ?? Infinity) - reader.serverNow();
  if (leftMs >= RENEW_WITHIN_MS) return undefined;
  return {
    severity: leftMs > 0 ? 'warning' : 'error',
    message: `${whose} certificate ${leftMs > 0 ? 'is about to expire' : `has expired, so ${harm}`}`,
    remedy: 'Renew it:',
    command: repairCommand(),
  };
}
