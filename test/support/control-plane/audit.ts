import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { waitFor } from '../wait.js';
import type { Api } from './api.js';
import { linesOf } from './follow.js';

export interface AuditEvent {
  user: string;
  userAgent: string;
  verb: string;
  requestURI: string;
  objectRef?: { resource: string; namespace?: string; name?: string; apiGroup?: string; subresource?: string };
  code: number;
}

export const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [
    { level: 'None', users: ['system:apiserver', 'system:kube-controller-manager', 'system:kube-scheduler'] },
    { level: 'Metadata' },
  ],
};

const MARKER = '/version?audit-marker=';

/** Every request so far, once each and oldest first. */
export async function readAuditLog(api: Api, path: string): Promise<AuditEvent[]> {
  // A request is logged after it is answered, so wait for a later one to show.
  const marker = MARKER + randomUUID();
  await api.get(marker);
  const events = await waitFor('the audit log to catch up', async () => {
    const logged = await parse(path);
    return logged.some(({ requestURI }) => requestURI === marker) && logged;
  });
  return events.filter(({ requestURI }) => !requestURI.startsWith(MARKER));
}

async function parse(path: string): Promise<AuditEvent[]> {
  // A watch is logged when it starts and again when it ends.
  const events = new Map<string, AuditEvent>();
  for await (const line of linesOf(createReadStream(path, 'utf8'))) {
    const { auditID, user, userAgent = '', verb, requestURI, objectRef, responseStatus } = JSON.parse(line);
    events.set(auditID, {
      user: user.username ?? '',
      userAgent,
      verb,
      requestURI,
      objectRef,
      code: responseStatus?.code,
    });
  }
  return [...events.values()];
}
