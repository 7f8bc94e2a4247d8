import { isDeepStrictEqual } from 'node:util';
import { repeat } from '../../async.js';
import { messageOf } from '../../errors.js';
import type { KubeClient } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import { objectPath } from '../../kube/paths.js';
import type { Manifest } from '../../kube/types.js';
import { LOCAL_DNS, NAMESPACE } from '../../releases/keys.js';
import { POLICIES, policyForLocalDns, type PolicyInput, slimPolicy } from './policy.js';

const DAEMON_SET = { apiVersion: 'apps/v1', kind: 'DaemonSet', name: LOCAL_DNS };
const COMPARE_EVERY_MS = 250;
const RETRY_AFTER_MS = 2000;

/** Keeps local DNS's NetworkPolicy in step with the policies that select CoreDNS, until the signal fires. */
export async function syncPolicy(
  client: KubeClient,
  input: PolicyInput,
  signal: AbortSignal,
  log: (line: string) => void,
): Promise<void> {
  let dueAt = 0;
  const policies = new Informer(client, { path: POLICIES, slim: slimPolicy, onChange: () => (dueAt = 0) });
  const sync = async (): Promise<void> => {
    const spec = policyForLocalDns(policies.values(), input);
    if (isDeepStrictEqual(policies.get(LOCAL_DNS)?.spec, spec)) return;
    // The DaemonSet owns the policy, so that Kubernetes deletes it with the pods that it is for.
    const owner = await client.get<Manifest>(objectPath({ ...DAEMON_SET, namespace: NAMESPACE }));
    const ownerReferences = [{ ...DAEMON_SET, uid: owner.metadata.uid }];
    await client.apply(`${POLICIES}/${LOCAL_DNS}`, {
      apiVersion: 'networking.k8s.io/v1',
      kind: 'NetworkPolicy',
      metadata: { name: LOCAL_DNS, ownerReferences },
      // An absent list would leave in place the rules that someone else has written.
      spec: { ingress: [], ...spec },
    });
    log(`Updated NetworkPolicy ${LOCAL_DNS}`);
  };
  try {
    await policies.start();
    await repeat(COMPARE_EVERY_MS, signal, async () => {
      if (Date.now() < dueAt) return;
      dueAt = Infinity;
      await sync().catch((error: unknown) => {
        log(`warning: Cannot update NetworkPolicy ${LOCAL_DNS}: ${messageOf(error)}`);
        dueAt = Date.now() + RETRY_AFTER_MS;
      });
    });
  } finally {
    policies.stop();
  }
}
