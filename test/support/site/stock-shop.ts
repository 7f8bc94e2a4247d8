import type { Json } from '../control-plane/index.js';
import { EdgeCluster } from '../edge-cluster.js';
import type { Host } from '../kubeadm/index.js';
import { waitFor } from '../wait.js';
import { barePod } from '../workloads.js';
import { type CalicoManifest, installCalico } from './calico.js';
import { installClusterDns, installPodNetwork } from './cluster-services.js';

// On each host, so within reach while the site is cut off, and empty after each boot.
const FOLDER = '/run/shop';
export const LOST = 'lost';
const CALLS_IN_A_RUN = 20;

// The calls overlap, so that one which hangs holds up no other. A query is sent once, so that a lost one shows.
const till = (seconds: number) => `while sleep ${seconds}; do
  { timeout 15 wget -qO- http://stock.shop || { echo ${LOST}; date +%T >&2; }; } >>${FOLDER}/calls 2>>${FOLDER}/losses &
done`;
const ONE_ATTEMPT = [
  { name: 'attempts', value: '1' },
  { name: 'timeout', value: '10' },
];
const SERVER = 'hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp';

/** Two workers, each with a server of the Service `stock.shop`, and a till that keeps calling it by that name. */
export class StockShop {
  readonly hosts: Host[];

  private constructor(readonly cluster: EdgeCluster) {
    this.hosts = cluster.rig.workers;
  }

  static async open({
    secondsBetweenCalls = 0.2,
    areVirtual = false,
    calico = undefined as CalicoManifest | undefined,
  } = {}): Promise<StockShop> {
    const shop = new StockShop(await EdgeCluster.start(['edge-1', 'edge-2'], { areVirtual }));
    try {
      if (calico) await installCalico(shop.cluster, calico);
      else await installPodNetwork(shop.cluster, { isStoreOnDisk: areVirtual });
      await shop.furnish(secondsBetweenCalls);
      return shop;
    } catch (error) {
      const diagnostics = await shop.cluster.rig.diagnostics();
      await shop.cluster.stop();
      throw new Error(`The shop did not open: ${(error as Error).message}\n${diagnostics}`, { cause: error });
    }
  }

  /** Who answered each of this host's calls since it booted, or `lost`. */
  async calls(host: Host): Promise<string[]> {
    return (await host.sh(`cat ${FOLDER}/calls`)).split('\n').slice(0, -1);
  }

  /** The function that it gives counts each till's lost calls since. */
  async countLosses(): Promise<() => Promise<number[]>> {
    const count = () =>
      Promise.all(this.hosts.map(async (host) => (await this.calls(host)).filter((call) => call === LOST).length));
    await this.waitUntilServing();
    const before = await count();
    return async () => {
      await this.waitUntilServing();
      const lost = (await count()).map((losses, index) => losses - before[index]);
      for (const [index, host] of this.hosts.entries())
        if (lost[index] > 0) console.error(await this.describeLosses(host, lost[index]));
      return lost;
    };
  }

  /** Waits until each till has had a run of new calls answered, by both servers, and none is older than that run. */
  async waitUntilServing(): Promise<void> {
    const servers = this.hosts.map(({ name }) => `stock-${name}`).join();
    const onHost = async (host: Host) => {
      const from = (await waitFor(`the till on ${host.name} to start`, () => this.calls(host))).length;
      const isServed = async () => {
        const run = (await this.calls(host)).slice(from).slice(-CALLS_IN_A_RUN);
        const answering = [...new Set(run)].sort().join();
        if (answering !== servers) throw new Error(`the last were answered by ${answering}`);
        return run.length === CALLS_IN_A_RUN && !(await this.hasHangingCall(host));
      };
      await waitFor(`both servers to answer the till on ${host.name}`, isServed, { timeoutMs: 180_000 });
    };
    await Promise.all(this.hosts.map(onHost));
  }

  /** By pod, as its host has them now. */
  async addresses(): Promise<Record<string, string[]>> {
    const lines = await Promise.all(
      this.hosts.map((host) => host.sh(`cat /var/lib/kubelet/pods/*/etc-hosts | grep -E '\\s(stock|till)-'`)),
    );
    const found: Record<string, string[]> = {};
    for (const [address, pod] of lines.flatMap((text) => text.trim().split('\n')).map((line) => line.split('\t')))
      found[pod] = [...(found[pod] ?? []), address].sort();
    return found;
  }

  /** Runs a pod on the pod network to its end. */
  async runPod(host: Host): Promise<void> {
    const pod = this.pod('errand', 'default', host, 'true');
    const { name } = pod.metadata;
    await this.cluster.rig.apply({ ...pod, spec: { ...pod.spec, restartPolicy: 'Never' } });
    await this.cluster.rig.kubectl('wait', '--for=jsonpath={.status.phase}=Succeeded', '--timeout=2m', 'pod', name);
    await this.cluster.rig.kubectl('delete', 'pod', name);
  }

  async powerCycle(): Promise<void> {
    await Promise.all(this.hosts.map((host) => host.powerOff()));
    await Promise.all(this.hosts.map((host) => host.powerOn()));
  }

  /** When and why the last calls were lost, and what the host did meanwhile. */
  private describeLosses(host: Host, count: number): Promise<string> {
    return host.sh(`hostname; tail -n ${2 * Math.min(count, 20)} ${FOLDER}/losses
      journalctl --boot --no-pager --lines=40 --unit=yurtctl-site`);
  }

  private async hasHangingCall(host: Host): Promise<boolean> {
    const ages = await host.sh('ps -e -o etimes=,args= | awk \'$2 == "wget" && /stock.shop/ { print $1 }\'');
    return ages.split('\n').some((seconds) => Number(seconds) >= 3);
  }

  private async furnish(secondsBetweenCalls: number): Promise<void> {
    const { cluster, hosts } = this;
    await installClusterDns(cluster);
    await cluster.rig.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'shop' } });
    await waitFor('its ServiceAccount', () => cluster.rig.kubectl('-n', 'shop', 'get', 'serviceaccount', 'default'));
    await cluster.rig.apply(
      {
        apiVersion: 'v1',
        kind: 'Service',
        metadata: { name: 'stock', namespace: 'shop' },
        spec: { selector: { app: 'stock' }, ports: [{ port: 80, targetPort: 8080 }] },
      },
      ...hosts.map((host) => this.pod('stock', 'shop', host, SERVER)),
    );
    await cluster.readyPods('app=stock', hosts.length);
    await cluster.rig.apply(...hosts.map((host) => this.pod('till', 'default', host, till(secondsBetweenCalls))));
    await this.waitUntilServing();
  }

  private pod(app: string, namespace: string, { name: nodeName }: Host, script: string): Json {
    const volumeMounts = [{ name: 'shop', mountPath: FOLDER }];
    const pod = barePod(`${app}-${nodeName}`, {
      nodeName,
      automountServiceAccountToken: false,
      terminationGracePeriodSeconds: 1,
      dnsConfig: { options: ONE_ATTEMPT },
      containers: [{ name: app, image: this.cluster.rig.images.client, command: ['sh', '-c', script], volumeMounts }],
      volumes: [{ name: 'shop', hostPath: { path: FOLDER, type: 'DirectoryOrCreate' } }],
    });
    return { ...pod, metadata: { ...pod.metadata, namespace, labels: { app } } };
  }
}
