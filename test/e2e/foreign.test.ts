import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { differingPaths, EdgeCluster, HUB_IMAGE, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import {
  abandon,
  breakDirectPath,
  deleteServantPods,
  installPauses,
  mendDirectPath,
  pauseAfter,
  STEP,
} from '../support/host-faults/index.js';
import type { Host } from '../support/kubeadm/index.js';
import { waitFor } from '../support/wait.js';
import { podSpec, workload } from '../support/workloads.js';

// The other tools are not run here. Each host gets the edits that their source makes, around a hub that really
// carries its kubelet. The hubs' certificates come from a manager that an earlier convert of ours installed.

const DROP_IN = '/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf';
const MANAGER = '/etc/kubernetes/manifests/kube-controller-manager.yaml';
const THEIR_KUBECONFIG = '/var/lib/openyurt/kubelet.conf';
// What their hub keeps writing for as long as it runs.
const THEIR_LIVE_DATA = ['/etc/kubernetes/cache', '/var/lib/yurthub/autonomy'];

const hubFlags = ({ name }: Host) => [
  `--node-name=${name}`,
  '--nodepool-name=edge',
  '--server-addr=https://10.77.0.10:6443',
  '--bootstrap-mode=kubeletcertificate',
  '--node-ip=127.0.0.1',
];

function staticPod(host: Host): string {
  const paths = ['/etc/kubernetes', '/var/lib/yurthub', '/var/lib/kubelet/pki'];
  const volumeMounts = paths.map((mountPath, index) => ({ name: `v${index}`, mountPath }));
  const container = {
    name: 'yurt-hub',
    image: HUB_IMAGE,
    command: ['yurthub', ...hubFlags(host), '--enable-dummy-if=false'],
    volumeMounts,
  };
  const volumes = paths.map((path, index) => ({ name: `v${index}`, hostPath: { path, type: 'DirectoryOrCreate' } }));
  const pod = {
    apiVersion: 'v1',
    kind: 'Pod',
    metadata: { name: 'yurt-hub', namespace: 'kube-system', labels: { 'k8s-app': 'yurt-hub' } },
    spec: { hostNetwork: true, containers: [container], volumes },
  };
  return `echo '${JSON.stringify(pod)}' >/etc/kubernetes/manifests/yurt-hub.yaml`;
}

const service = (
  host: Host,
) => `ctr -n k8s.io run --rm ${HUB_IMAGE} copy cat /usr/local/bin/yurthub >/usr/local/bin/yurthub
  chmod +x /usr/local/bin/yurthub; cd /etc/systemd/system; mkdir yurthub.service.d
  printf '[Service]\\nExecStart=/usr/local/bin/yurthub\\nRestart=always\\n' >yurthub.service
  printf '[Service]\\nExecStart=\\nExecStart=/usr/local/bin/yurthub ${hubFlags(host).join(' ')}\\n' >yurthub.service.d/10-yurthub.conf
  systemctl daemon-reload; systemctl start yurthub`;

const EDIT_DROP_IN = `cp -p ${DROP_IN} ${DROP_IN}.bk; sed -i 's|--bootstrap-kubeconfig=[^ ]*||; s|--kubeconfig=[^"]*|--kubeconfig=${THEIR_KUBECONFIG}|' ${DROP_IN}`;
const EDIT_FLAGS = `sed -i 's|"$|  --kubeconfig=${THEIR_KUBECONFIG} --bootstrap-kubeconfig= "|' /var/lib/kubelet/kubeadm-flags.env`;

const LAYOUTS: Record<string, { startHub: (host: Host) => string; edit: string }> = {
  'go-v03': { startHub: staticPod, edit: EDIT_DROP_IN },
  'go-v06': { startHub: staticPod, edit: EDIT_FLAGS },
  'openyurt-v17': { startHub: service, edit: EDIT_FLAGS },
};

const KUBECONFIG = {
  apiVersion: 'v1',
  kind: 'Config',
  'current-context': 'hub',
  clusters: [{ name: 'hub', cluster: { server: 'http://127.0.0.1:10261' } }],
  contexts: [{ name: 'hub', context: { cluster: 'hub' } }],
};

describe(`hosts that another tool converted, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let workers: Host[];
  let plainFiles: Record<string, string>[];

  async function convertAsThey(host: Host): Promise<void> {
    const { startHub, edit } = LAYOUTS[host.name];
    await host.sh(startHub(host));
    await waitFor('their hub', () => host.sh('curl --fail --silent 127.0.0.1:10267/v1/readyz'));
    await host.sh(
      `mkdir /var/lib/openyurt; echo '${JSON.stringify(KUBECONFIG)}' >${THEIR_KUBECONFIG}; ${edit}; systemctl daemon-reload; systemctl restart kubelet`,
    );
    await cluster.waitUntilWorking(host, 'hub without agent');
  }

  async function expectOnTheirHub(host: Host, files: Record<string, string>): Promise<void> {
    await cluster.waitForFiles(host, files, THEIR_LIVE_DATA);
    await cluster.waitUntilWorking(host, 'hub without agent');
    expect(await cluster.isLabelledEdge(host)).toBe(true);
  }

  beforeAll(async () => {
    cluster = await EdgeCluster.start(Object.keys(LAYOUTS));
    workers = cluster.rig.workers;
    await Promise.all(workers.map(installPauses));
    plainFiles = await Promise.all(workers.map((host) => host.snapshotFiles()));
    await cluster.rig.kubectl('label', 'nodes', ...Object.keys(LAYOUTS), 'openyurt.io/is-edge-worker=true');
    await cluster.rig.apply(
      workload(
        'Deployment',
        'yurt-controller-manager',
        podSpec(cluster.rig.images.busybox, { nodeName: 'control-plane' }),
        'kube-system',
      ),
    );
    // Their hubs look for their ConfigMap there.
    expect(Object.values((await cluster.attempt('convert', '--hub-namespace=kube-system')).states).sort()).toEqual([
      'converted',
      'skipped',
      'skipped',
      'skipped',
    ]);

    await Promise.all(workers.map(convertAsThey));
  });
  afterAll(() => cluster?.stop());

  test('a revert that is interrupted leaves the host on their hub, or wholly plain once the direct path was proven', async () => {
    const [passedCanaries, cut, killed] = workers;
    const theirFiles = await Promise.all(workers.map((host) => host.snapshotFiles()));
    const pauses = await Promise.all([
      pauseAfter(passedCanaries, STEP.confirmed),
      pauseAfter(cut, STEP['drop-in written']),
      pauseAfter(killed, STEP['kubelet started']),
    ]);
    const run = cluster.attempt('revert', '--canary=0', '--max-failures=100%');
    await abandon(cluster, run, pauses);
    await Promise.all([pauses[0].kill(), cut.powerOff().then(() => cut.powerOn()), pauses[2].kill()]);

    await cluster.waitForFiles(passedCanaries, plainFiles[0]);
    await cluster.waitUntilWorking(passedCanaries, 'direct');
    await Promise.all([expectOnTheirHub(cut, theirFiles[1]), expectOnTheirHub(killed, theirFiles[2])]);
    await deleteServantPods(cluster);
    await convertAsThey(passedCanaries);
  });

  test('a revert onto a broken direct path fails, and the host stays on their hub', async () => {
    const hosts = workers.slice(0, 2);
    await breakDirectPath(hosts[0], 'wrong-port');
    await breakDirectPath(hosts[1], 'wrong-tls-name');
    const theirFiles = await Promise.all(hosts.map((host) => host.snapshotFiles()));

    const only = `--edge-nodes=${hosts.map(({ name }) => name)}`;
    const flags = ['--canary=0', '--max-failures=100%', '--wait-servant-job-timeout=90s'];
    const { code, node } = await cluster.attempt('revert', only, ...flags);
    expect([code, ...hosts.map(({ name }) => node(name).reason)]).toEqual([1, 'DirectPathBroken', 'NotConfirmed']);
    for (const [index, host] of hosts.entries()) {
      await expectOnTheirHub(host, theirFiles[index]);
      await mendDirectPath(host);
    }
  });

  test('revert puts each of the three layouts, and the control plane, back as it was before that tool came', async () => {
    const { controlPlane } = cluster.rig;
    const manifest = await controlPlane.sh(`cat ${MANAGER}`);
    await controlPlane.sh(
      `sed 's/--controllers=/&-nodelifecycle,/' ${MANAGER} >/run/edited; cat /run/edited >${MANAGER}`,
    );
    await waitFor('the stock controller to be off', async () =>
      JSON.stringify(await cluster.readyPods('component=kube-controller-manager', 1)).includes('-nodelifecycle,'),
    );

    const { json } = await cluster.run('revert', '--canary=0');
    expect(json.nodes.filter(({ convertedBy }: { convertedBy?: string }) => convertedBy)).toHaveLength(3);
    await Promise.all(workers.map((host) => cluster.waitUntilWorking(host, 'direct')));
    expect(
      await Promise.all(
        workers.map(async (host, index) => differingPaths(plainFiles[index], await host.snapshotFiles())),
      ),
    ).toEqual([[], [], []]);
    expect(await controlPlane.sh(`cat ${MANAGER}`)).toBe(manifest);
    expect((await cluster.rig.getJson('/apis/apps/v1/deployments')).items).toEqual([]);
  });
});
