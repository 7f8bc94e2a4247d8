import { isDeepStrictEqual } from 'node:util';
import { repeat } from '../../async.js';
import { messageOf } from '../../errors.js';
import type { KubeClient } from '../../kube/client.js';
import { Informer } from '../../kube/informer.js';
import { collectionPath, objectPath } from '../../kube/paths.js';
import type { Deployment, Manifest } from '../../kube/types.js';
import { LOCAL_DNS, NAMESPACE } from '../../releases/keys.js';
import { POLICIES, POLICY_CONTROLLER, policyForLocalDns, slimPolicy } from './policy.js';

// Convert deletes this ConfigMap after the last DNS pod, and the policy then goes too. The DaemonSet would orphan it.
const OWNER = { apiVersion: 'v1', kind: 'ConfigMap', name: POLICY_CONTROLLER };
const COMPARE_EVERY_MS = 250;
const RETRY_AFTER_MS = 2000;

/** Keeps local DNS's NetworkPolicy in step with the policies that select CoreDNS, until the signal fires. */
export async function syncPolicy(
  client: KubeClient,
  { deployment, hubPort }: { deployment: string; hubPort: number },
  signal: AbortSignal,
  log: (line: string) => void,
): Promise<void> {
  let dueAt = 0;
  const onChange = (): number => (dueAt = 0);
  const policies = new Informer(client, { path: POLICIES, slim: slimPolicy, onChange });
  const deployments = new Informer(client, {
    path: collectionPath({ apiVersion: 'apps/v1', kind: 'Deployment', namespace: NAMESPACE }),
    query: { fieldSelector: `metadata.name=${deployment}` },
    slim: ({ metadata, spec }: Deployment) => ({ name: metadata.name, labels: spec?.template.metadata?.labels }),
    onChange,
  });
  const sync = async (): Promise<void> => {
    // Without CoreDNS, the local pods keep the policy that they have.
    const coreDnsLabels = deployments.get(deployment)?.labels;
    const spec = coreDnsLabels && policyForLocalDns(policies.values(), { coreDnsLabels, hubPort });
    if (!spec || isDeepStrictEqual(policies.get(LOCAL_DNS)?.spec, spec)) return;
    const { metadata } = await client.get<Manifest>(objectPath({ ...OWNER, namespace: NAMESPACE }));
    await client.apply(`${POLICIES}/${LOCAL_DNS}`, {
      apiVersion: 'networking.k8s.io/v1',
      kind: 'NetworkPolicy',
      metadata: { name: LOCAL_DNS, ownerReferences: [{ ...OWNER, uid: metadata.uid }] },
      // An absent list would leave in place the rules that someone else has written.
      spec: { ingress: [], ...spec },
    });
    log(`Updated NetworkPolicy ${LOCAL_DNS}`);
  };
  try {
    await Promise.all([policies.start(), deployments.start()]);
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
    deployments.stop();
  }
}
