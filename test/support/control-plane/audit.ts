import { randomUUID } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { waitFor } from '../wait.js';
import type { Api } from './api.js';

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

/** The function that it gives has every request so far, once each and oldest first. It parses only what is new. */
export function auditReader(api: Api, path: string): () => Promise<AuditEvent[]> {
  // By audit ID, since a watch is logged when it starts and again when it ends.
  const events = new Map<string, AuditEvent>();
  let parsedBytes = 0;

  async function catchUp(): Promise<AuditEvent[]> {
    const start = parsedBytes;
    const added = await buffer(createReadStream(path, { start }));
    // The last line may still be being written.
    const whole = added.subarray(0, added.lastIndexOf('\n') + 1);
    for (const line of whole.toString().split('\n').slice(0, -1)) events.set(...parse(line));
    parsedBytes = start + whole.length;
    return [...events.values()];
  }

  return async () => {
    // A request is logged after it is answered, so wait for a later one to show.
    const marker = MARKER + randomUUID();
    await api.get(marker);
    const all = await waitFor('the audit log to catch up', async () => {
      const logged = await catchUp();
      return logged.some(({ requestURI }) => requestURI === marker) && logged;
    });
    return all.filter(({ requestURI }) => !requestURI.startsWith(MARKER));
  };
}

function parse(line: string): [string, AuditEvent] {
  const { auditID, user, userAgent = '', verb, requestURI, objectRef, responseStatus } = JSON.parse(line);
  return [auditID, { user: user.username ?? '', userAgent, verb, requestURI, objectRef, code: responseStatus?.code }];
}
