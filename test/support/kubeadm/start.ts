import { mkdir, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { kubernetesBinaries, type KubernetesBinaries } from '../binaries/index.js';
import { waitFor } from '../wait.js';
import { baseLayers } from './base-layers.js';
import { KubeadmCluster } from './cluster.js';
import type { Host } from './host.js';
import { ImageStore } from './image-store.js';
import { kubernetesImages, openYurtImages, openYurtPrograms, type OpenYurtPrograms } from './images.js';
import { initControlPlane, joinWorker } from './kubeadm.js';
import { debianRootfs } from './rootfs.js';
import { openSandbox, cpuShareOf, setCpuShare } from './sandbox.js';
import { containerSpec, SHARED_NODE } from './shared-programs.js';
import { VirtualHost } from './virtual-host.js';

interface Parts {
  rootfs: string;
  binaries: KubernetesBinaries;
  openYurt: OpenYurtPrograms;
  isBlank: boolean;
  hasOwnRanges: boolean;
  withOwnDisk: string[];
}

/** Starts a control plane and the named workers, and returns when they are Ready and Services work. Blank hosts get their images, and no Kubernetes. */
export async function startKubeadmCluster({
  workers,
  isBlank = false,
  areVirtual = false,
  hasOwnRanges = false,
  withOwnDisk = [],
}: {
  workers: string[];
  isBlank?: boolean;
  /** Whether the workers are virtual machines. */
  areVirtual?: boolean;
  /** Each Node's podCIDR is then its host's podSubnet. */
  hasOwnRanges?: boolean;
  /** The names of the workers whose disk a test will fill. */
  withOwnDisk?: string[];
}): Promise<KubeadmCluster> {
  const [rootfs, binaries] = await Promise.all([debianRootfs(), kubernetesBinaries()]);
  if (areVirtual) await debianRootfs(true);
  const sandbox = await openSandbox();
  let cluster: KubeadmCluster | undefined;
  try {
    await setCpuShare(sandbox, cpuShareOf(workers.length + 1));
    const openYurt = await openYurtPrograms(sandbox.dir);
    cluster = new KubeadmCluster(sandbox, openYurt, workers, areVirtual ? VirtualHost : undefined);
    await bringUp(cluster, { rootfs, binaries, openYurt, isBlank, hasOwnRanges, withOwnDisk });
    if (!isBlank) await waitUntilUsable(cluster);
    return cluster;
  } catch (error) {
    const diagnostics = (await cluster?.diagnostics()) ?? '';
    await sandbox.close();
    throw new Error(`The cluster did not start: ${(error as Error).message}\n${diagnostics}`, { cause: error });
  }
}

async function bringUp(
  cluster: KubeadmCluster,
  { rootfs, binaries, openYurt, isBlank, hasOwnRanges, withOwnDisk }: Parts,
): Promise<void> {
  const { sandbox, controlPlane, workers, hosts } = cluster;
  // scripts/boot.sh mounts the first three into each host.
  await symlink(rootfs, join(sandbox.dir, 'rootfs'));
  await symlink(binaries.dir, join(sandbox.dir, 'kubernetes'));
  await symlink(process.execPath, join(sandbox.dir, 'node'));
  await mkdir(join(sandbox.dir, 'images'));

  const store = new ImageStore(join(sandbox.dir, 'images'));
  const base = (cluster.baseLayers = await baseLayers(store, rootfs));
  const images = await kubernetesImages(store, base, binaries, isBlank);
  const runtime = { pauseImage: images.pause, containerSpec: await containerSpec(rootfs) };
  await Promise.all(
    hosts.map(async (host) => {
      await host.install(runtime, isBlank);
      if (withOwnDisk.includes(host.name)) await host.addOwnDisk();
      await host.powerOn();
    }),
  );
  // Fails early, and clearly, if this Node needs libraries that the hosts lack.
  if (openYurt.hub === 'stand-in') await controlPlane.sh(`${SHARED_NODE} --version`);
  await store.load(controlPlane, [...images.everyHost, ...images.controlPlane]);

  // kubeadm mostly waits, which leaves time for the other images.
  const loadTheRest = async (): Promise<void> => {
    const ofOpenYurt = await openYurtImages(store, base, openYurt);
    await Promise.all(workers.map((host) => store.load(host, [...images.everyHost, ...ofOpenYurt])));
    await store.load(controlPlane, ofOpenYurt);
  };
  const versions = (cluster.versions = { kubernetes: binaries.version, etcdTag: images.etcdTag });
  if (isBlank) return loadTheRest();
  const [invitation] = await Promise.all([initControlPlane(controlPlane, versions), loadTheRest()]);

  // A join that comes before the signature sleeps for five seconds.
  await waitFor('cluster-info to be signed', async () => {
    const { data } = await cluster.getJson('/api/v1/namespaces/kube-public/configmaps/cluster-info');
    return Object.keys(data).some((key) => key.startsWith('jws-'));
  });
  if (hasOwnRanges) await giveRanges(cluster);
  await Promise.all(workers.map((host) => joinWorker(host, invitation)));
}

/** The controller manager gives out ranges in any order, and at times skips one. It keeps those that a Node comes with. */
async function giveRanges(cluster: KubeadmCluster): Promise<void> {
  const { controlPlane, workers } = cluster;
  const rangeOf = async ({ name }: Host) => (await cluster.getJson(`/api/v1/nodes/${name}`)).spec.podCIDR;
  await waitFor('the first range', async () => (await rangeOf(controlPlane)) === controlPlane.podSubnet);
  await cluster.apply(
    ...workers.map(({ name, podSubnet }) => ({
      apiVersion: 'v1',
      kind: 'Node',
      metadata: { name },
      spec: { podCIDR: podSubnet },
    })),
  );
}

async function waitUntilUsable(cluster: KubeadmCluster): Promise<void> {
  for (const host of cluster.hosts) {
    await waitFor(`the kubernetes Service to answer on ${host.name}`, () =>
      host.sh('curl -fsS --max-time 1 --cacert /etc/kubernetes/pki/ca.crt https://10.96.0.1/livez'),
    );
    await waitFor(`${host.name} to be Ready and lose its start-up taints`, async () => {
      const { spec, status } = await cluster.getJson(`/api/v1/nodes/${host.name}`);
      const ready = status.conditions.some((it: Record<string, string>) => it.type === 'Ready' && it.status === 'True');
      return ready && !spec.taints?.some(({ key }: { key: string }) => key.startsWith('node.kubernetes.io/'));
    });
  }
  await waitFor('the default ServiceAccount', () => cluster.kubectl('get', 'serviceaccount', 'default'));
}
