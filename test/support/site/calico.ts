import { cp, readFile, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { loadAll } from 'js-yaml';
import type { Json } from '../control-plane/index.js';
import type { EdgeCluster } from '../edge-cluster.js';
import { copyWithLibraries } from '../kubeadm/base-layers.js';
import { ImageStore } from '../kubeadm/image-store.js';
import type { KubeadmCluster } from '../kubeadm/index.js';
import { BRIDGE_CONFIG } from './cluster-services.js';

export const { CALICO_DIR = '' } = process.env;

/** The names of Calico's own manifests. The first has flannel and host-local, and the second Calico's IPAM. */
export type CalicoManifest = 'canal' | 'calico-vxlan';

// The hosts' /sys is read-only, and they have no eBPF tools.
const NEEDS_SYSFS = ['ebpf-bootstrap', 'sys-fs', 'bpffs', 'sys-kernel-security', 'nodeproc'];
const ENV = {
  // The hosts share a subnet, where Calico's default would not use VXLAN.
  CALICO_IPV4POOL_VXLAN: 'Always',
  FELIX_IPTABLESBACKEND: 'NFT',
  FELIX_XDPENABLED: 'false',
  FELIX_USAGEREPORTINGENABLED: 'false',
};

/** Before any pod has an address. calico-kube-controllers, which runs in the cloud, is left out. */
export async function installCalico(cluster: EdgeCluster, manifest: CalicoManifest): Promise<void> {
  const { rig } = cluster;
  const text = await readFile(join(CALICO_DIR, `${manifest}.yaml`), 'utf8');
  const objects = (loadAll(text.replace('path: /opt/cni/bin', 'path: /usr/lib/cni')) as Json[]).filter(
    (object) => object && !['Deployment', 'PodDisruptionBudget'].includes(object.kind),
  );
  const daemonSet = objects.find(({ kind }) => kind === 'DaemonSet');
  const pod = daemonSet.spec.template.spec;
  const isUsable = ({ name }: Json) => !NEEDS_SYSFS.includes(name);
  const [node, flannel] = pod.containers;
  pod.initContainers = pod.initContainers.filter(isUsable);
  pod.volumes = pod.volumes.filter(isUsable);
  node.volumeMounts = node.volumeMounts.filter(isUsable);
  node.env = [
    ...node.env.filter(({ name }: Json) => !(name in ENV)),
    ...Object.entries(ENV).map(([name, value]) => ({ name, value })),
  ];

  await addImages(rig, node.image, pod.initContainers[0].image);
  if (flannel)
    await rig.addProgramImage(flannel.image, { '/opt/bin/flanneld': `${process.env.FLANNEL_BIN_DIR}/flanneld` });
  for (const host of rig.hosts) await host.sh(`rm ${BRIDGE_CONFIG}`);
  await rig.apply(...objects.filter(({ kind }) => kind === 'CustomResourceDefinition'));
  await rig.apply(...objects.filter(({ kind }) => kind !== 'CustomResourceDefinition'));
  await cluster.readyPods(`k8s-app=${daemonSet.metadata.name}`, rig.hosts.length);
}

async function addImages(rig: KubeadmCluster, nodeImage: string, cniImage: string): Promise<void> {
  const store = new ImageStore(join(rig.sandbox.dir, 'images'));
  const { busybox, libc, netfilter } = rig.baseLayers!;
  const program = (name: string, folder: string) => store.programLayer(join(CALICO_DIR, name), `${folder}/${name}`);
  const [node, tools, plugin, installer, ipam] = await Promise.all([
    program('calico-node', '/bin'),
    store.layer(async (root) => {
      const programs = '/usr/bin/{runsv,runsvdir,ip} /usr/sbin/ipset';
      await copyWithLibraries(join(rig.sandbox.dir, 'rootfs'), root, programs);
      await symlink('/bin/busybox', join(root, 'usr/bin/which'));
      await cp(join(CALICO_DIR, 'filesystem'), root, { recursive: true });
    }),
    program('calico', '/opt/cni/bin'),
    program('install', '/opt/cni/bin'),
    store.programLayer(join(CALICO_DIR, 'calico'), '/opt/cni/bin/calico-ipam'),
  ]);
  const images = [
    { name: nodeImage, layers: [busybox, libc, netfilter, tools, node], command: ['start_runit'] },
    { name: cniImage, layers: [busybox, plugin, installer, ipam] },
  ];
  await Promise.all(rig.hosts.map((host) => store.load(host, images)));
}
