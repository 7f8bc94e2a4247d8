import type { Cidr } from '../../cluster/cidr.js';
import { flannelImages } from '../../host/images/needed.js';
import { unlessStatus } from '../../kube/api-error.js';
import type { KubeClient } from '../../kube/client.js';
import { collectionPath, objectPath, refOf } from '../../kube/paths.js';
import type { DaemonSet, Manifest } from '../../kube/types.js';
import { NAMESPACE } from '../../releases/keys.js';
import { render } from '../../releases/render.js';

const KUBE_PROXY = objectPath({ apiVersion: 'apps/v1', kind: 'DaemonSet', namespace: NAMESPACE, name: 'kube-proxy' });

export function flannelManifests(ranges: readonly Cidr[], registry: string): Manifest[] {
  const [ipv4, ipv6] = ['ipv4', 'ipv6'].map((wanted) => ranges.find(({ family }) => family === wanted)?.text);
  const network = {
    EnableIPv4: Boolean(ipv4),
    Network: ipv4,
    EnableIPv6: Boolean(ipv6),
    IPv6Network: ipv6,
    Backend: { Type: 'vxlan' },
  };
  return render('flannel', {
    network: JSON.stringify(network),
    ...flannelImages(registry),
  });
}

/** Creates objects without our annotation, so revert leaves them. Returns those that existed, which stay as tuned. */
export async function createMissing(client: KubeClient, manifests: readonly Manifest[]): Promise<Manifest[]> {
  const kept: Manifest[] = [];
  for (const manifest of manifests) {
    if (!(await unlessStatus(client.create(collectionPath(refOf(manifest)), manifest), 409))) kept.push(manifest);
  }
  return kept;
}

/** Adds --hostname-override, or kube-proxy takes the hostname for the node's name. kubeadm has passed it since 1.13. */
export async function tellKubeProxyItsNode(client: KubeClient): Promise<void> {
  const container = (await client.find<DaemonSet>(KUBE_PROXY))?.spec?.template.spec?.containers[0];
  const { name, command = [], args = [] } = container ?? {};
  if (!container || [...command, ...args].some((word) => word.startsWith('--hostname-override'))) return;
  const env = [{ name: 'NODE_NAME', valueFrom: { fieldRef: { fieldPath: 'spec.nodeName' } } }];
  const containers = [{ name, command: [...command, '--hostname-override=$(NODE_NAME)'], env }];
  await client.patch(KUBE_PROXY, { spec: { template: { spec: { containers } } } }, { type: 'strategic-merge' });
}
