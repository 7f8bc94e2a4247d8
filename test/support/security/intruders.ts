import { createHmac } from 'node:crypto';
import type { Json } from '../control-plane/index.js';
import { createAuthority, createRequest, type Identity } from '../control-plane/pki.js';
import type { EdgeCluster } from '../edge-cluster.js';
import type { Host } from '../kubeadm/index.js';
import { waitFor } from '../wait.js';
import { barePod } from '../workloads.js';

const CSRS = '/apis/certificates.k8s.io/v1/certificatesigningrequests';
const KUBELET_PEM = '/var/lib/kubelet/pki/kubelet-client-current.pem';
const ACCOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
const AS_NOBODY = 'setpriv --reuid=65534 --regid=65534 --clear-groups';
const TOKEN_FILE = '/run/join-token';
// It lasts long enough for the pod to be found by it, and marks that pod's process.
const NAPS = { pod: 'sleep 86399', 'hostNetwork pod': 'sleep 86398' };

export type Local = keyof typeof NAPS | 'host user';

export type Caller = 'node' | 'token';
export type Signer = 'kube-apiserver-client' | 'kube-apiserver-client-kubelet' | 'kubelet-serving';

/** A thief with the first worker's files, the holder of a join token, and on that worker a user and two pods that run as root. */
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
    const deployment = (name: string, nap: string, more: Json) => {
      const containers = [{ name: 'intruder', image: rig.images.client, command: nap.split(' ') }];
      const spec = { nodeName: intruders.host.name, terminationGracePeriodSeconds: 0, containers, ...more };
      const labels = { app: 'intruder', name };
      const template = { metadata: { labels }, spec };
      return {
        apiVersion: 'apps/v1',
        kind: 'Deployment',
        metadata: { name },
        spec: { selector: { matchLabels: labels }, template },
      };
    };
    await rig.kubectl('create', 'serviceaccount', 'exporter');
    await rig.kubectl('create', 'configmap', 'prices');
    await rig.kubectl('create', 'role', 'prices', '--verb=get', '--resource=configmaps', '--resource-name=prices');
    await rig.kubectl('create', 'rolebinding', 'prices', '--role=prices', '--serviceaccount=default:default');
    await rig.apply(
      ...rig.workers.flatMap(vaultOn),
      { apiVersion: 'v1', kind: 'Event', metadata: opened, involvedObject: opened },
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'cloud-config', namespace: 'kube-system' } },
      deployment('intruder', NAPS.pod, {}),
      deployment('exporter', NAPS['hostNetwork pod'], { hostNetwork: true, serviceAccountName: 'exporter' }),
    );
    await cluster.readyPods('app=vault', rig.workers.length);
    await cluster.readyPods('app=intruder', 2);
    return intruders;
  }

  /** So that it has the API's address that a new pod gets. */
  async restartPod(): Promise<void> {
    await this.cluster.rig.kubectl('delete', 'pods', '-l', 'app=intruder');
    await this.cluster.readyPods('app=intruder', 2);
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

  /** Whether curl succeeds. A pod has $API and $TOKEN. It works with the uplink down. */
  async fetches(who: Local, args: string): Promise<boolean> {
    const code = await this.runs(
      who,
      `curl --silent --fail --insecure --max-time 4 --output /dev/null ${args}; echo $?`,
    );
    // It was refused a connection, an answer or a handshake, or was left waiting.
    if (!['0', '7', '22', '28', '35'].includes(code)) throw new Error(`curl ${args} exited with ${code}`);
    return code === '0';
  }

  /** Gives what the commands print. A pod has $CA too. */
  async runs(who: Local, commands: string): Promise<string> {
    const script = `API=https://$KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT CA=${ACCOUNT}/ca.crt
      TOKEN="Authorization: Bearer $(cat ${ACCOUNT}/token 2>/dev/null)"
      ${commands}`;
    const enter =
      who === 'host user'
        ? `${AS_NOBODY} /bin/sh`
        : `pid=$(pgrep --newest --full '^${NAPS[who]}')
          echo $$ >/sys/fs/cgroup/unified$(sed -n 's/^0:://p' /proc/$pid/cgroup)/cgroup.procs
          env $(tr '\\0' '\\n' </proc/$pid/environ | grep -E '^(PATH|KUBERNETES_SERVICE)') \
            "$(command -v nsenter)" --all --target "$pid" /bin/sh`;
    return (await this.host.sh(enter, { input: script })).trim();
  }

  /** A token as the hub makes one up offline, and with the claims that name kube-proxy's pod. */
  async forgedToken(): Promise<string> {
    const [, name, uid] = /kube-system_(kube-proxy-\w+)_(\S+)/.exec(await this.host.sh('ls -t /var/log/pods'))!;
    const claims = {
      ...{ iss: 'openyurt', sub: 'system:serviceaccount:kube-system:kube-proxy' },
      'kubernetes.io': { namespace: 'kube-system', pod: { name, uid } },
    };
    const parts = [{ alg: 'HS256', typ: 'JWT' }, claims].map((part) =>
      Buffer.from(JSON.stringify(part)).toString('base64url'),
    );
    return [...parts, createHmac('sha256', 'openyurt').update(parts.join('.')).digest('base64url')].join('.');
  }

  /** Whether the agent believes a user of the other worker who speaks as a node, with a certificate of their own making. */
  async joinsAsPeer(): Promise<boolean> {
    const name = `ghost-${++this.requests}`;
    const authority = await createAuthority('kubernetes');
    const identity = await authority.issue({ commonName: `system:node:${name}`, organizations: ['system:nodes'] });
    const options = { ...identity, host: this.host.address, port: 10279, rejectUnauthorized: false };
    const message = { format: 1, pool: 'edge', podRanges: [], report: { pods: {}, isComplete: true } };
    const input = `require('tls').connect(${JSON.stringify(options)}).on('error', () => {}).resume()
      .end(${JSON.stringify(`${JSON.stringify(message)}\n`)})`;
    await this.neighbour.sh(`${AS_NOBODY} /opt/rig/node`, { input });
    return (await this.host.sh('cat /var/lib/yurtctl/site/peers.json 2>/dev/null || true')).includes(name);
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
    await this.fetches(
      'pod',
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
