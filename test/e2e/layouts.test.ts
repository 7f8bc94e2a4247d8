import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/index.js';
import { differingPaths, EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';

const PACKAGED = '/usr/lib/systemd/system/kubelet.service.d';
const KUBECONFIG = '/etc/kubernetes/kubelet.conf';

const OLD_KERNEL = '/usr/local/sbin/uname';

const FORWARDER = `require("net").createServer((near) => { const far = require("net").connect(6443, "10.77.0.10");
  for (const [from, to] of [[near, far], [far, near]]) from.on("error", () => to.destroy()).pipe(to); }).listen(6443, "::1")`.replace(
  '\n',
  '',
);

// The other e2e files use the drop-in under /usr/lib, of which /lib is an alias on these hosts.
const LAYOUTS: Record<string, string> = {
  // A drop-in under /etc with a continued line, no kubeadm arguments, and the server by name.
  etc: `mv ${PACKAGED} /etc/systemd/system/
    sed -i 's| $KUBELET_CONFIG_ARGS | \\\\\\n  $KUBELET_CONFIG_ARGS --node-labels="spaced=no" |' /etc/systemd/system/kubelet.service.d/*
    echo 'KUBELET_KUBEADM_ARGS=""' >/var/lib/kubelet/kubeadm-flags.env
    echo '10.77.0.10 control-plane' >>/etc/hosts; sed -i 's|//10.77.0.10|//control-plane|' ${KUBECONFIG}`,
  // Literal arguments, and the binary and the CA elsewhere, so the hub needs a certificate of its own.
  minikube: `mkdir -p /var/lib/minikube/certs /var/lib/minikube/binaries /etc/systemd/system/kubelet.service.d; rm -r ${PACKAGED}
    ln -s /usr/bin/kubelet /var/lib/minikube/binaries/; mv /etc/kubernetes/pki/ca.crt /var/lib/minikube/certs/
    sed -i 's|/etc/kubernetes/pki|/var/lib/minikube/certs|' /var/lib/kubelet/config.yaml
    printf '%s\\n' '[Service]' ExecStart= 'ExecStart=/var/lib/minikube/binaries/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --config=/var/lib/kubelet/config.yaml --hostname-override=minikube --kubeconfig ${KUBECONFIG}' >/etc/systemd/system/kubelet.service.d/10-kubeadm.conf`,
  // The server at an IPv6 address, and what another cluster's hub left in the hub's default folders.
  ipv6: `systemd-run --quiet --unit=forwarder /opt/rig/node -e '${FORWARDER}'; sed -i 's|//10.77.0.10|//[::1]|' ${KUBECONFIG}
    mkdir -p /etc/kubernetes/cache/kubelet/pods.v1.core /var/lib/yurthub/pki
    echo foreign | tee /var/lib/yurthub/yurthub.conf /var/lib/yurthub/pki/ca.crt /var/lib/yurthub/pki/yurthub-server-current.pem >/dev/null`,
};

describe(`hosts of different kinds, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let workers: Host[];

  beforeAll(async () => {
    cluster = await EdgeCluster.start(Object.keys(LAYOUTS));
    workers = cluster.rig.workers;
    await Promise.all(
      workers.map((host) => host.sh(`${LAYOUTS[host.name]}\nsystemctl daemon-reload; systemctl restart kubelet`)),
    );
    await Promise.all(workers.map((host) => cluster.waitUntilWorking(host, 'direct')));
  });
  afterAll(() => cluster?.stop());

  test('every layout converts with no extra flag, and reverts exactly', async () => {
    const before = await Promise.all(workers.map((host) => host.snapshotFiles()));
    // What a yurtctl of another cluster would have left, had it been killed while removing itself.
    await workers[2].sh('mkdir -p /var/lib/yurtctl/hub/cache/foreign; echo foreign >/var/lib/yurtctl/cluster-ca.crt');

    // A private hub needs no dummy link, and a host that cannot have one keeps its hub open.
    await workers[0].setHubLink(false);
    await workers[2].sh(`cat >${OLD_KERNEL}; chmod +x ${OLD_KERNEL}`, { input: '#!/bin/sh\necho 4.9.337-tegra' });

    const { json } = await cluster.run('convert');
    await workers[2].sh(`rm ${OLD_KERNEL}`);
    expect(json.warnings).toContainEqual(expect.stringMatching(/^--private-hub is left out where .* older than 4.18/));
    const listeners = await Promise.all(workers.map((host) => host.sh("ss -Hltn 'sport :10268' | awk '{ print $4 }'")));
    expect(listeners).toEqual(['127.0.0.1:10268\n', '127.0.0.1:10268\n', '169.254.2.1:10268\n']);
    expect(await cluster.rig.kubectl('get', 'csr')).not.toMatch(/kube-apiserver-client +system:bootstrap/);
    await Promise.all(workers.map((host) => cluster.waitUntilWorking(host, 'hub')));
    expect(await Promise.all(workers.map((host) => cluster.hubArguments(host)))).toEqual([
      expect.arrayContaining(['--server-addr=https://control-plane:6443', '--bootstrap-mode=kubeletcertificate']),
      expect.arrayContaining(['--bootstrap-mode=token']),
      expect.arrayContaining(['--server-addr=https://[::1]:6443']),
    ]);
    expect(await workers[2].sh('ls /var/lib/yurtctl/hub/cache')).not.toContain('foreign');

    await cluster.run('revert', '--canary=0');
    await workers[0].setHubLink(true);
    expect(
      await Promise.all(workers.map(async (host, index) => differingPaths(before[index], await host.snapshotFiles()))),
    ).toEqual([[], [], []]);
  });

  test('cut off and power-cycled, an autonomous node keeps its pod and runs it again, and a plain node does neither', async () => {
    const [edge, plain] = workers;
    await cluster.run('convert', `--edge-nodes=${edge.name}`);
    const tolerations = ['not-ready', 'unreachable'].map((state) => ({
      key: `node.kubernetes.io/${state}`,
      operator: 'Exists',
      effect: 'NoExecute',
      tolerationSeconds: 3,
    }));
    await cluster.rig.apply(
      ...[edge, plain].map(({ name }) =>
        barePod(name, podSpec(cluster.rig.images.busybox, { nodeName: name, tolerations })),
      ),
    );
    await cluster.readyPods('app', 2);
    const podOn = (host: Host): Promise<Json> => cluster.rig.getJson(`/api/v1/namespaces/default/pods/${host.name}`);
    const runsPod = async (host: Host) => (await host.exec('pgrep', ['--full', '^sleep 86400'])).code === 0;

    await Promise.all(
      [edge, plain].map(async (host) => {
        await host.setLink(false);
        await host.powerOff();
        await host.powerOn();
      }),
    );
    await waitFor('the edge node to run its pod offline', () => runsPod(edge));
    await waitFor("the plain node's pod to be evicted", async () => (await podOn(plain)).metadata.deletionTimestamp);
    // By then the toleration that the pod was created with has run out twice over.
    await waitFor('the edge node to have been unreachable for long enough', async () => {
      const taint = (await cluster.node(edge)).spec.taints?.find(({ effect }: Json) => effect === 'NoExecute');
      return Date.now() - Date.parse(taint?.timeAdded) > 7000;
    });
    expect((await podOn(edge)).metadata.deletionTimestamp).toBeUndefined();
    expect([await runsPod(edge), await runsPod(plain)]).toEqual([true, false]);

    await edge.setLink(true);
    await waitFor(
      'the restart to be reported',
      async () => (await podOn(edge)).status.containerStatuses[0].restartCount === 1,
    );
  });

  test('after `kubeadm reset` the hub goes too, so that the host can join a cluster again', async () => {
    const [edge] = workers;
    await edge.sh('kubeadm reset --force');
    await waitFor(
      'the guard to remove the hub',
      async () =>
        (await edge.sh('ls /opt /var/lib /etc/systemd/system /etc/systemd/system/kubelet.service.d')).match(/yurt/) ===
        null,
    );
    expect(await edge.sh('systemctl cat kubelet')).not.toContain('yurtctl');
  });
});
