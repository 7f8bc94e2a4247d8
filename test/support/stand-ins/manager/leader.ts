import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Api, Json } from '../../control-plane/api.js';
import { fatal, log, logError } from '../common/program.js';

const LEASE_SECONDS = 15;
const RENEW_DEADLINE_MS = 10_000;
const RETRY_MS = 2000;

/** Resolves on becoming leader, and ends the program on ceasing to be. The Lease stays behind, as the real one does. */
export async function lead(api: Api, namespace: string, name: string): Promise<void> {
  const leases = `/apis/coordination.k8s.io/v1/namespaces/${namespace}/leases`;
  const holderIdentity = `${hostname()}_${randomUUID()}`;
  let seen = { version: '', at: 0 };

  async function claim(): Promise<Json> {
    const lease = await api.tryGet(`${leases}/${name}`);
    const now = new Date().toISOString().replace('Z', '000Z');
    const spec = { holderIdentity, leaseDurationSeconds: LEASE_SECONDS, acquireTime: now, renewTime: now };
    if (!lease) return api.post(leases, { metadata: { name }, spec });

    if (lease.metadata.resourceVersion !== seen.version)
      seen = { version: lease.metadata.resourceVersion, at: Date.now() };
    if (lease.spec.holderIdentity === holderIdentity) spec.acquireTime = lease.spec.acquireTime;
    else if (lease.spec.holderIdentity && Date.now() - seen.at < LEASE_SECONDS * 1000) return undefined;
    return api.put(`${leases}/${name}`, { ...lease, spec });
  }

  async function keepRenewing(): Promise<never> {
    const deadline = setTimeout(fatal, RENEW_DEADLINE_MS, 'leader election lost');
    for (;;) {
      await sleep(RETRY_MS);
      if (await claim().catch(logError)) deadline.refresh();
    }
  }

  let lease;
  while (!(lease = await claim().catch(logError))) await sleep(RETRY_MS);
  log(`holding the Lease ${namespace}/${name}`);
  void keepRenewing();

  const involvedObject = { apiVersion: lease.apiVersion, kind: 'Lease', namespace, name, uid: lease.metadata.uid };
  const event = { metadata: { generateName: `${name}.x` }, involvedObject, type: 'Normal', reason: 'LeaderElection' };
  await api.post(`/api/v1/namespaces/${namespace}/events`, event).catch(logError);
}
