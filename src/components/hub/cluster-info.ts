import { dump } from 'js-yaml';
import { appliedHashOf } from '../../cluster/objects/objects.js';
import { YurtctlError } from '../../errors.js';
import type { KubeReader } from '../../kube/client.js';
import { collectionPath, objectPath } from '../../kube/paths.js';
import type { ConfigMap, Secret } from '../../kube/types.js';

const PUBLIC = { apiVersion: 'v1', namespace: 'kube-public' };

/**
 * Returns the kubeconfig for kube-public/cluster-info, or undefined if someone else created that. Ours never changes.
 */
export async function clusterInfoToApply(reader: KubeReader, server: string): Promise<string | undefined> {
  const live = await reader.find<ConfigMap>(objectPath({ ...PUBLIC, kind: 'ConfigMap', name: 'cluster-info' }));
  if (live) return appliedHashOf(live) === undefined ? undefined : live.data?.kubeconfig;
  const cluster = { server, 'certificate-authority-data': await rootCa(reader) };
  return dump({ apiVersion: 'v1', kind: 'Config', clusters: [{ name: '', cluster }] }, { lineWidth: -1 });
}

/** Returns the CA that the cluster gives its pods, in base64. The user's kubeconfig may have a proxy's CA, or none. */
async function rootCa(reader: KubeReader): Promise<string> {
  const query = { fieldSelector: 'type=kubernetes.io/service-account-token' };
  const secrets = collectionPath({ ...PUBLIC, kind: 'Secret' });
  const [ca] = (await reader.list(secrets, query, ({ data }: Secret) => data?.['ca.crt'])).items;
  if (ca !== undefined) return ca;
  throw new YurtctlError(
    'NoClusterCa',
    "The hub needs kube-public/cluster-info, and no ServiceAccount token there holds the cluster's CA to make it from",
    'Create it with `kubeadm init phase bootstrap-token`, or give kube-controller-manager a --root-ca-file.',
  );
}
