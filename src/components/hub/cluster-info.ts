import { dump } from 'js-yaml';
import { appliedHashOf } from '../../cluster/objects/objects.js';
import { YurtctlError } from '../../errors.js';
import type { KubeReader } from '../../kube/client.js';
import { collectionPath, objectPath } from '../../kube/paths.js';
import type { ConfigMap, Secret } from '../../kube/types.js';

const PUBLIC = { apiVersion: 'v1', namespace: 'kube-public' };

/** What kube-public/cluster-info is to hold, or nothing where someone else has made it. Ours never changes. */
export async function clusterInfoToApply(reader: KubeReader, server: string): Promise<string | undefined> {
  const live = await reader.find<ConfigMap>(objectPath({ ...PUBLIC, kind: 'ConfigMap', name: 'cluster-info' }));
  if (live) return appliedHashOf(live) === undefined ? undefined : live.data?.kubeconfig;
  const cluster = { server, 'certificate-authority-data': await rootCa(reader) };
  return dump({ apiVersion: 'v1', kind: 'Config', clusters: [{ name: '', cluster }] }, { lineWidth: -1 });
}

/** In base64: the CA that the cluster gives its pods. The operator's may be that of a proxy, or absent. */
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
