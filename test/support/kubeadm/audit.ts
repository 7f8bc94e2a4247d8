import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Host } from './host.js';

export const AUDIT_LOG_DIR = '/var/log/kubernetes';
export const AUDIT_LOG = `${AUDIT_LOG_DIR}/audit.log`;

export const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['RequestReceived'],
  rules: [{ level: 'Metadata' }],
};

/** The fields that tests use of an audit.k8s.io/v1 Event. */
export interface AuditEvent {
  /** A watch is logged twice, when it starts and when it ends. */
  stage: 'ResponseStarted' | 'ResponseComplete' | 'Panic';
  requestReceivedTimestamp: string;
  requestURI: string;
  verb: string;
  user: { username?: string; groups?: string[] };
  userAgent?: string;
  sourceIPs: string[];
  objectRef?: { apiGroup?: string; resource?: string; subresource?: string; namespace?: string; name?: string };
  annotations?: Record<string, string>;
  responseStatus?: { code: number; message?: string };
}

/** Every request that the API server has answered, oldest first. */
export async function readAuditEvents(controlPlane: Host): Promise<AuditEvent[]> {
  const lines = (await readFile(join(controlPlane.dir, 'disk', AUDIT_LOG), 'utf8')).split('\n');
  // The last piece is empty, or a line that is still being written.
  return lines.slice(0, -1).map((line) => JSON.parse(line));
}
