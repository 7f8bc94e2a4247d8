import { snapshotApi } from './api-snapshot.js';
import type { Json } from './control-plane/index.js';
import { type Host, type KubeadmCluster, startKubeadmCluster } from './kubeadm/index.js';
import { IS_OLD_LINE } from './release-line.js';
import { waitFor } from './wait.js';
import { barePod, isPodReady } from './workloads.js';
import { type JsonRun, SHORT_RUN, succeeded, withJson } from './yurtctl.js';

export const HUB_IMAGE = 'docker.io/openyurt/yurthub:v1.7.0';

// The way to the hub leads through the site agent, on a host that has one.
const PORTS = { hub: IS_OLD_LINE ? '10261' : '10277', 'hub without agent': '10261', direct: '6443' };
const NODE_LEASES = '/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases';
const TOKEN_DIR = '/var/run/secrets/kubernetes.io/serviceaccount';
// The discovery endpoint needs a valid token, and no further rights.
const CALL_API = `curl --silent --fail --max-time 5 --output /dev/null --cacert ${TOKEN_DIR}/ca.crt \
  --header "Authorization: Bearer $(cat ${TOKEN_DIR}/token)" \
  "https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT/api" && echo "$KUBERNETES_SERVICE_HOST"`;

/** A host's command that lists the EndpointSlices as kube-proxy gets them. */
export const LIST_SLICES = `sed 's/^/Authorization: Bearer /' /proc/$(pgrep -xn kube-proxy)/root${TOKEN_DIR}/token |
  curl -sfk -A kube-proxy/test -H @- https://127.0.0.1:10278/apis/discovery.k8s.io/v1/endpointslices`;

/** A real kubeadm cluster, and yurtctl pointed at it. */
export class EdgeCluster {
  private probes = 0;

  private constructor(readonly rig: KubeadmCluster) {}

  static async start(
    workers: string[],
    options: Omit<Parameters<typeof startKubeadmCluster>[0], 'workers'> = {},
  ): Promise<EdgeCluster> {
    return new EdgeCluster(await startKubeadmCluster({ workers, ...options }));
  }

  async attempt(...args: string[]): Promise<JsonRun> {
    return withJson(
      await this.rig.run(process.execPath, [...SHORT_RUN, ...args, '-o', 'json', '--kubeconfig', this.rig.kubeconfig]),
    );
  }

  async run(...args: string[]): Promise<JsonRun> {
    return succeeded(await this.attempt(...args));
  }

  /** Runs a command line of the manual. */
  async follow([program, ...args]: string[]): Promise<JsonRun | undefined> {
    return program === 'kubectl' ? void (await this.rig.kubectl(...args)) : this.run(...args);
  }

  node({ name }: Host): Promise<Json> {
    return this.rig.getJson(`/api/v1/nodes/${name}`);
  }

  readyPods(selector: string, wanted: number): Promise<Json[]> {
    return waitFor(`${wanted} ready pods with ${selector}`, async () => {
      const { items } = await this.rig.getJson(`/api/v1/pods?labelSelector=${selector}`);
      return items.length === wanted && items.every(isPodReady) && items;
    });
  }

  /** Gives the address at which the pod reached the API. */
  apiAddressFrom({ metadata }: Json): Promise<string> {
    const exec = ['exec', '--namespace', metadata.namespace, metadata.name, '--', 'sh', '-c', CALL_API];
    return waitFor(`${metadata.name} to reach the API`, async () => (await this.rig.kubectl(...exec)).trim());
  }

  /** The ports of the API server, the hub and the agent to which the host's kubelet has a connection. */
  async kubeletPeers(host: Host): Promise<string[]> {
    const sockets = await host.sh('ss --no-header --tcp --numeric --processes state established');
    const peers = sockets
      .split('\n')
      .filter((line) => line.includes('"kubelet"'))
      .map((line) => line.trim().split(/\s+/)[3]);
    return [
      ...new Set(
        peers.map((peer) => peer.split(':').at(-1)!).filter((port) => ['6443', '10261', '10277'].includes(port)),
      ),
    ];
  }

  async isLabelledEdge(host: Host): Promise<boolean> {
    return (await this.node(host)).metadata.labels['openyurt.io/is-edge-worker'] === 'true';
  }

  /**
   * Waits until the node is Ready and its kubelet, connected to that port alone, has run a new pod. Ready by itself
   * proves little: it lingers after a kubelet is lost, and a hub renews the lease for it.
   */
  async waitUntilWorking(host: Host, through: keyof typeof PORTS): Promise<void> {
    const name = `probe-${++this.probes}`;
    const containers = [{ name, image: this.rig.images.busybox, command: ['true'] }];
    const tolerations = [{ operator: 'Exists' }];
    await this.rig.apply(
      barePod(name, {
        nodeName: host.name,
        restartPolicy: 'Never',
        hostNetwork: true,
        automountServiceAccountToken: false,
        tolerations,
        containers,
      }),
    );
    await waitFor(
      `${host.name} to be Ready and run a pod, ${through}`,
      async () => {
        const pod = await this.rig.getJson(`/api/v1/namespaces/default/pods/${name}`);
        if (pod.status.phase !== 'Succeeded' || !(await this.isReady(host))) return false;
        return (await this.kubeletPeers(host)).join() === PORTS[through];
      },
      { timeoutMs: 180_000 },
    );
    await this.rig.kubectl('delete', 'pod', name);
  }

  async isReady(host: Host): Promise<boolean> {
    return (await this.node(host)).status.conditions.some(
      ({ type, status }: Json) => type === 'Ready' && status === 'True',
    );
  }

  /** Waits for the host's files to be these, but for the contents of folders in use. Fails with the paths that differ. */
  async waitForFiles(host: Host, wanted: Record<string, string>, foldersInUse: string[] = []): Promise<void> {
    const isCompared = (path: string) => !foldersInUse.some((folder) => path.startsWith(`${folder}/`));
    await waitFor(`the files of ${host.name}`, async () => {
      const differing = differingPaths(wanted, await host.snapshotFiles()).filter(isCompared);
      if (differing.length > 0) throw new Error(`these differ: ${differing.join(', ')}`);
      return true;
    });
  }

  hubArguments(host: Host): Promise<string[]> {
    return host.sh('cat /proc/$(systemctl show -P MainPID yurthub)/cmdline').then((text) => text.split('\0'));
  }

  /** Waits first for what kubelets make in their own time, which would otherwise show up as a difference. */
  async snapshotApi(): Promise<Record<string, Json>> {
    const { hosts } = this.rig;
    await this.readyPods('tier=control-plane', 4);
    await this.readyPods('k8s-app=kube-proxy', hosts.length);
    for (const collection of [NODE_LEASES, '/apis/storage.k8s.io/v1/csinodes']) {
      await waitFor(
        `each node in ${collection}`,
        async () => (await this.rig.getJson(collection)).items.length === hosts.length,
      );
    }
    return waitFor('a snapshot of the API', () => snapshotApi((path) => this.rig.getJson(path)));
  }

  stop(): Promise<void> {
    return this.rig.stop();
  }
}

export function differingPaths(one: Record<string, string>, other: Record<string, string>): string[] {
  return Object.keys({ ...one, ...other }).filter((path) => one[path] !== other[path]);
}

export const HUB_UNDER_TEST = process.env.OPENYURT_BIN_DIR ? 'the real OpenYurt' : 'stand-ins';
