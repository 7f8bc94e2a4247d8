import { repeat } from '../async.js';
import type { ObjectStep } from '../cluster/objects/steps.js';
import { randomText } from '../cluster/tokens/servant-tokens.js';
import { unlessStatus } from '../kube/api-error.js';
import type { KubeClient, KubeReader } from '../kube/client.js';
import { collectionPath, objectPath, refOf } from '../kube/paths.js';
import type { Manifest } from '../kube/types.js';
import { NAMESPACE, SERVANT_APP } from '../releases/keys.js';
import type { Action } from './actions.js';
import { type Inspection, scriptManifest } from './job.js';

// `check --on-nodes`, drill, renew and image pulls add nothing to the inventory. Each run has its own ConfigMap, and
// renews it to show that it is alive. All are labelled `check`, so that one list finds any that was abandoned.

const CONFIG_MAPS = { apiVersion: 'v1', kind: 'ConfigMap', namespace: NAMESPACE };
const ACTION = 'yurtctl.openyurt.io/action';
const RENEWED = 'yurtctl.openyurt.io/renewed';
const RENEW_EVERY_MS = 10_000;
// Longer than the retries of one request, so that an API server's absence does not pass for the run's.
const ABANDONED_AFTER_MS = 120_000;

/** Runs `work` with its own script ConfigMap, then deletes that. Kubernetes garbage-collects the Jobs it owns. */
export async function withRunConfigMap<T>(
  client: KubeClient,
  serverMinor: number,
  action: Action,
  work: (inspection: Inspection) => Promise<T>,
): Promise<T> {
  for (const { ref, live } of await abandonedInspections(client))
    await client.delete(objectPath(ref), { uid: live?.metadata.uid });

  const script = scriptManifest(serverMinor);
  const name = `${SERVANT_APP}-${action}-${randomText(5)}`;
  const path = objectPath({ ...CONFIG_MAPS, name });
  const renewal = (): object => ({ annotations: { [RENEWED]: new Date(client.serverNow()).toISOString() } });
  const ended = new AbortController();
  const renew = async (): Promise<void> => {
    await client.patch(path, { metadata: renewal() }, { once: true }).catch(() => undefined);
  };
  try {
    const metadata = {
      ...script.metadata,
      name,
      labels: { ...script.metadata.labels, [ACTION]: 'check' },
      ...renewal(),
    };
    const { uid = '' } = (await client.apply<Manifest>(path, { ...script, metadata })).metadata;
    void repeat(RENEW_EVERY_MS, ended.signal, renew);
    return await work({ name, uid });
  } finally {
    ended.abort();
    await client.delete(path, {});
  }
}

/** Steps that delete killed runs' ConfigMaps. With `isForLock`, that includes any whose run needed the lock. */
export async function abandonedInspections(reader: KubeReader, { isForLock = false } = {}): Promise<ObjectStep[]> {
  const ifAbandoned = ({ metadata }: Manifest): ObjectStep | undefined => {
    const live = { ...CONFIG_MAPS, metadata };
    const idleMs = reader.serverNow() - Date.parse(metadata.annotations?.[RENEWED] ?? '');
    const neededLock = !metadata.name.startsWith(`${SERVANT_APP}-check-`);
    return idleMs > ABANDONED_AFTER_MS || (isForLock && neededLock)
      ? { ref: refOf(live), live, action: 'delete' }
      : undefined;
  };
  const listing = reader.list(collectionPath(CONFIG_MAPS), { labelSelector: `${ACTION}=check` }, ifAbandoned);
  return (await unlessStatus(listing, 403))?.items ?? [];
}
