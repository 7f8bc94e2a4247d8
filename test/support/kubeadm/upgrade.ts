import { copyFile } from 'node:fs/promises';
import { join } from 'node:path';
import { kubernetesBinaries } from '../binaries/index.js';
import { mustRun } from '../run.js';
import type { KubeadmCluster } from './cluster.js';
import type { Host } from './host.js';
import { ImageStore } from './image-store.js';

const CONTROL_PLANE = ['kube-apiserver', 'kube-controller-manager', 'kube-scheduler'];

/** An upgrade of Kubernetes by kubeadm's own steps. The hosts have the new images, as if from a registry. */
export class KubeadmUpgrade {
  private constructor(
    private readonly rig: KubeadmCluster,
    private readonly dir: string,
    readonly version: string,
  ) {}

  static async prepare(rig: KubeadmCluster, wanted: string): Promise<KubeadmUpgrade> {
    const { dir, version } = await kubernetesBinaries(wanted);
    const list = ['config', 'images', 'list', `--kubernetes-version=v${version}`];
    const names = (await mustRun(join(dir, 'kubeadm'), list)).split('\n');
    const nameOf = (program: string, among = names) => among.find((name) => name.includes(`/${program}:`))!;
    const store = new ImageStore(join(rig.sandbox.dir, 'images'));
    const { libc, netfilter } = rig.baseLayers!;
    const imageOf = async (program: string) => ({
      name: nameOf(program),
      layers: [libc, netfilter, await store.programLayer(join(dir, program))],
    });
    const proxy = await imageOf('kube-proxy');
    for (const host of rig.hosts) await store.load(host, [proxy]);
    await store.load(rig.controlPlane, await Promise.all(CONTROL_PLANE.map(imageOf)));
    const present = (await rig.controlPlane.sh('ctr --namespace k8s.io images list --quiet')).split('\n');
    for (const program of ['pause', 'coredns'])
      if (!present.includes(nameOf(program))) await rig.addImage(nameOf(program), nameOf(program, present));
    return new KubeadmUpgrade(rig, dir, `v${version}`);
  }

  async upgradeControlPlane(): Promise<void> {
    const host = this.rig.controlPlane;
    await this.install(host, 'kubeadm');
    const apply = {
      ...{ kubernetesVersion: this.version, forceUpgrade: true, etcdUpgrade: false, imagePullPolicy: 'Never' },
      // That Job runs `pause -v`, which the rig's stand-in for the pause image cannot.
      ignorePreflightErrors: ['CreateJob'],
      patches: { directory: '/etc/rig/patches' },
    };
    const input = JSON.stringify({ apiVersion: 'kubeadm.k8s.io/v1beta4', kind: 'UpgradeConfiguration', apply });
    await host.sh('cat >/etc/rig/upgrade.yaml; kubeadm upgrade apply --config /etc/rig/upgrade.yaml', { input });
    await this.upgradeKubelet(host);
  }

  async upgradeWorker(host: Host): Promise<void> {
    await this.install(host, 'kubeadm');
    await host.sh('kubeadm upgrade node');
    await this.rig.kubectl('drain', host.name, '--ignore-daemonsets', '--delete-emptydir-data');
    await this.upgradeKubelet(host);
    await this.rig.kubectl('uncordon', host.name);
  }

  private async upgradeKubelet(host: Host): Promise<void> {
    await this.install(host, 'kubelet');
    await host.sh('systemctl daemon-reload; systemctl restart kubelet');
  }

  /** As a package would replace it. */
  private async install(host: Host, program: string): Promise<void> {
    await copyFile(join(this.dir, program), join(host.dir, 'settings', program));
    await host.sh(`mv /run/rig/settings/${program} /usr/bin/${program}`);
  }
}
