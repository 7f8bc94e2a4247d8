import { join } from 'node:path';
import { flannelManifests } from '../../../src/commands/init/pod-network.js';
import type { EdgeCluster } from '../edge-cluster.js';
import { cniConfig } from '../kubeadm/host-disk.js';
import { ImageStore } from '../kubeadm/image-store.js';
import type { KubeadmCluster } from '../kubeadm/index.js';
import { buildStandIns } from '../stand-ins/index.js';
import { waitFor } from '../wait.js';

const { FLANNEL_BIN_DIR: flannel, COREDNS_BIN_DIR: coreDns } = process.env;
export const BRIDGE_CONFIG = '/etc/cni/net.d/10-bridge.conflist';

export const NETWORK_UNDER_TEST = flannel ? 'the real flannel' : 'the bridge plugin on dual stack';
export const DNS_UNDER_TEST = coreDns ? 'the real CoreDNS' : 'a stand-in for CoreDNS';
export const APPLY_DNS_ADD_ON = 'kubeadm init phase addon coredns --config /etc/rig/kubeadm.yaml';

export async function addFlannelImages(rig: KubeadmCluster): Promise<void> {
  const daemon = { '/opt/bin/flanneld': `${flannel}/flanneld`, '/opt/bin/install-conf': `${flannel}/install-conf` };
  await rig.addProgramImage('docker.io/flannel/flannel:v0.28.9', daemon);
  await rig.addProgramImage('docker.io/flannel/flannel-cni-plugin:v1.9.1-flannel1', {
    '/flannel': `${flannel}/flannel`,
  });
}

/** Before any pod has an address. */
export async function installPodNetwork(
  cluster: EdgeCluster,
  { isStoreOnDisk = false, isAsShipped = false } = {},
): Promise<void> {
  const { rig } = cluster;
  if (!flannel) {
    for (const [number, host] of rig.hosts.entries()) {
      const config = JSON.parse(cniConfig(number));
      config.plugins[0].ipam.ranges = [[{ subnet: `fd00:244:${number}::/64` }]];
      if (isStoreOnDisk) delete config.plugins[0].ipam.dataDir;
      // The rig's store starts anew at each boot, where a pod must not come by its old address through luck.
      const startHigh = `mkdir -p /run/cni-ipam/rig; printf 10.244.${number}.100 >/run/cni-ipam/rig/last_reserved_ip.0`;
      await host.sh(`${startHigh}; cat >${BRIDGE_CONFIG}`, { input: JSON.stringify(config) });
    }
    return;
  }
  await addFlannelImages(rig);
  for (const host of rig.hosts) await host.sh(`rm ${BRIDGE_CONFIG}`);
  const manifests = flannelManifests([{ family: 'ipv4', text: '10.244.0.0/16' } as never], 'flannel');
  const text = JSON.stringify(manifests).replaceAll('"path":"/opt/cni/bin"', '"path":"/usr/lib/cni"');
  // flannel's own manifest names no link, so flanneld looks for the default route.
  await rig.apply(...JSON.parse(isAsShipped ? text.replace(',"--iface=$(NODE_IP)"', '') : text));
  for (const host of rig.hosts) await waitFor(`flannel on ${host.name}`, () => host.sh('cat /run/flannel/subnet.env'));
}

/** kubeadm's own add-on, on the control plane: there it lands in a cluster whose workers join later. */
export async function installClusterDns(cluster: EdgeCluster): Promise<void> {
  const { rig } = cluster;
  const standIns = join(rig.sandbox.dir, 'dns-stand-in');
  if (!coreDns) await buildStandIns(standIns, ['coredns']);
  const images = await rig.controlPlane.sh('kubeadm config images list --config /etc/rig/kubeadm.yaml');
  const name = images.split('\n').find((image) => image.includes('/coredns:'))!;
  const store = new ImageStore(join(rig.sandbox.dir, 'images'));
  const layers = [rig.baseLayers!.libc, await store.programLayer(join(coreDns ?? standIns, 'coredns'), '/coredns')];
  for (const host of rig.hosts) await store.load(host, [{ name, layers, entrypoint: ['/coredns'] }]);

  const workers = rig.workers.map((host) => host.name);
  await rig.kubectl('cordon', ...workers);
  await rig.controlPlane.sh(APPLY_DNS_ADD_ON);
  await cluster.readyPods('k8s-app=kube-dns', 2);
  await rig.kubectl('uncordon', ...workers);
}
