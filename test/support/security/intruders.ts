import type { Json } from '../control-plane/index.js';
import { createRequest, type Identity } from '../control-plane/pki.js';
import type { EdgeCluster } from '../edge-cluster.js';
import type { Host } from '../kubeadm/index.js';
import { waitFor } from '../wait.js';
import { barePod } from '../workloads.js';

const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const KUBELET_PEM = '/var/lib/kubelet/pki/kubelet-client-current.pem';
const ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const TOKEN_FILE = '/run/join-token';
// It lasts long enough for the pod to be found by it, and marks that pod's process.
const NAP = 'sleep 86399';

export type Caller = 'node' | 'token';
export type Signer = 'kube-apiserver-client' | 'kube-apiserver-client-kubelet' | 'kubelet-serving';

/** A thief with the first worker's files, the holder of a join token, and a pod in `default` on that worker. */
export class Intruders {
  readonly host: Host;
  readonly neighbour: Host;
  private requests = 0;

  private constructor(readonly cluster: EdgeCluster) {
    [this.host, this.neighbour] = cluster.rig.workers;
  }

  /** Also gives each worker a pod with a Secret, in namespace `bank`. */
  static async arrive(cluster: EdgeCluster): Promise<Intruders> {
    const { rig } = cluster;
    const intruders = new Intruders(cluster);
    const token = (await rig.controlPlane.sh('kubeadm token create')).trim();
    await intruders.host.sh(`cat >${TOKEN_FILE}`, { input: `Authorization: Bearer ${token}` });
    await rig.apply({ apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'bank' } });
    await waitFor('its ServiceAccount', () => rig.kubectl('-n', 'bank', 'get', 'serviceaccount', 'default'));
    const vaultOn = ({ name }: Host) => {
      const metadata = { name, namespace: 'bank', labels: { app: 'vault' } };
      const volumeMounts = [{ name: 'secret', mountPath: '/secret' }];
      const pod = barePod(name, {
        nodeName: name,
        automountServiceAccountToken: false,
        containers: [{ name: 'vault', image: rig.images.busybox, command: ['sleep', '86400'], volumeMounts }],
        volumes: [{ name: 'secret', secret: { secretName: name } }],
      });
      return [
        { apiVersion: 'v1', kind: 'Secret', metadata, stringData: { pin: '1234' } },
        { ...pod, metadata },
      ];
    };
    const opened = { name: 'opened', namespace: 'bank' };
    const labels = { app: 'intruder' };
    const containers = [{ name: 'intruder', image: rig.images.client, command: NAP.split(' ') }];
    const spec = { nodeName: intruders.host.name, terminationGracePeriodSeconds: 0, containers };
    await rig.apply(
      ...rig.workers.flatMap(vaultOn),
      { apiVersion: 'v1', kind: 'Event', metadata: opened, involvedObject: opened },
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'cloud-config', namespace: 'kube-system' } },
      {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: { name: 'intruder' },
        spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
      },
    );
    await cluster.readyPods('app=vault', rig.workers.length);
    await cluster.readyPods('app=intruder', 1);
    return intruders;
  }

  /** So that it has the API's address that a new pod gets. */
  async restartPod(): Promise<void> {
    await this.cluster.rig.kubectl('delete', 'pods', '-l', 'app=intruder');
    await this.cluster.readyPods('app=intruder', 1);
  }

  /** Whether the API server does it. Any answer but a yes, a no or "no such thing" is a fault of the test. */
  async calls(caller: Caller, path: string, method = 'GET', body?: Json): Promise<boolean> {
    const args = [
      ...['--silent', '--output', '/dev/null', '--write-out', '%{http_code}', '--request', method],
      ...['--cacert', '/etc/kubernetes/pki/ca.crt'],
      ...(caller === 'node' ? ['--cert', KUBELET_PEM] : ['--header', `@${TOKEN_FILE}`]),
      ...['--header', `Content-Type: application/${method === 'PATCH' ? 'merge-patch+' : ''}json`],
      ...(body ? ['--data', JSON.stringify(body)] : []),
      `https://${this.cluster.rig.controlPlane.address}:6443${path}`,
    ];
    const { stdout: status } = await this.host.exec('curl', args);
    if (!/^(20.|403|404)$/.test(status)) throw new Error(`${method} ${path} as the ${caller} gave ${status}`);
    return status.startsWith('2');
  }

  /** Files the request. The function that it gives says whether that has been approved by then. */
  async asksFor(caller: Caller, signer: Signer, identity: Identity): Promise<() => Promise<boolean>> {
    const name = `trial-${++this.requests}`;
    const spec = {
      request: btoa((await createRequest(identity)).request),
      signerName: `kubernetes.io/${signer}`,
      usages: ['digital signature', 'key encipherment', identity.hosts ? 'server auth' : 'client auth'],
    };
    if (!(await this.calls(caller, CSRS, 'POST', { metadata: { name }, spec }))) return async () => false;
    return async () => {
      const { conditions = [] } = (await this.cluster.rig.getJson(`${CSRS}/${name}`)).status;
      return conditions.some(({ type }: Json) => type === 'Approved');
    };
  }

  /** Whether curl succeeds in the pod, which has $API and $TOKEN. It works with the uplink down. */
  async podFetches(args: string): Promise<boolean> {
    const inPod = `API=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT
      TOKEN="Authorization: Bearer $(cat ${ACCOUNT}/token)"
      curl --silent --fail --insecure --max-time 4 --output /dev/null ${args}; echo $?`;
    const enter = `pid=$(pgrep --full '^${NAP}')
      env $(tr '\\0' '\\n' </proc/$pid/environ | grep -E '^(PATH|KUBERNETES_SERVICE)') \
        "$(command -v nsenter)" --all --target "$pid" /bin/sh`;
    const code = (await this.host.sh(enter, { input: inPod })).trim();
    // It was refused a connection, refused an answer, or left waiting.
    if (!['0', '7', '22', '28'].includes(code)) throw new Error(`curl ${args} exited with ${code}`);
    return code === '0';
  }

  /** Whether the pod, with no credentials, can run a command in the other worker's pod. */
  async execsThroughTunnel(): Promise<boolean> {
    const { neighbour, cluster } = this;
    const mark = `mark-${++this.requests}`;
    const headers = [
      ...[`Host: ${neighbour.address}:10250`, 'Connection: Upgrade', 'Upgrade: websocket', 'Sec-WebSocket-Version: 13'],
      ...[`Sec-WebSocket-Key: ${btoa('sixteen of bytes')}`, 'Sec-WebSocket-Protocol: v4.channel.k8s.io'],
    ];
    const url = `https://${cluster.rig.controlPlane.address}:10263/exec/bank/${neighbour.name}/vault`;
    // curl cannot follow the upgrade, so its own verdict says nothing.
    await this.podFetches(
      `${headers.map((header) => `--header '${header}'`).join(' ')} '${url}?output=1&command=touch&command=/${mark}' || true`,
    );
    return (await neighbour.sh("ls /proc/$(pgrep --full '^sleep 86400')/root/")).split('\n').includes(mark);
  }

  /** Labels its Node as a cloud node, and says whether the scheduler would then give it a pod of any of our Deployments. */
  async drawsCloudComponent(): Promise<boolean> {
    const { rig } = this.cluster;
    const { items } = await rig.getJson('/apis/apps/v1/namespaces/kube-system/deployments');
    const label = (labels: Json) =>
      this.calls('node', `/api/v1/nodes/${this.host.name}`, 'PATCH', { metadata: { labels } });
    const role = 'openyurt.io/is-edge-worker';
    const before = (await this.cluster.node(this.host)).metadata.labels[role] ?? null;
    const placements = items
      .filter(({ metadata }: Json) => metadata.name.startsWith('yurt'))
      .map(({ spec }: Json) => spec.template.spec);
    const terms = placements.flatMap(
      ({ affinity }: Json) =>
        affinity?.nodeAffinity?.requiredDuringSchedulingIgnoredDuringExecution?.nodeSelectorTerms ?? [],
    );
    for (const key of new Set<string>(terms.map(({ matchExpressions }: Json) => matchExpressions[0].key)))
      if (await label({ [key]: 'true' })) throw new Error(`A node could give itself the label ${key}`);
    await label({ [role]: 'false' });
    try {
      const placed: boolean[] = [];
      for (const placement of placements) placed.push(await this.wouldBePlacedHere(placement));
      return placed.includes(true);
    } finally {
      await label({ [role]: before });
    }
  }

  private async wouldBePlacedHere({ nodeSelector, affinity }: Json): Promise<boolean> {
    const { rig } = this.cluster;
    const name = `bait-${++this.requests}`;
    await rig.apply(
      barePod(name, {
        nodeSelector: { ...nodeSelector, 'kubernetes.io/hostname': this.host.hostname },
        affinity,
        terminationGracePeriodSeconds: 0,
        containers: [{ name, image: rig.images.busybox, command: ['true'] }],
      }),
    );
    const { status } = await waitFor("the scheduler's word", async () => {
      const pod = await rig.getJson(`/api/v1/namespaces/default/pods/${name}`);
      return pod.status.conditions?.find(({ type }: Json) => type === 'PodScheduled');
    });
    await rig.kubectl('delete', 'pod', name);
    return status === 'True';
  }
}
