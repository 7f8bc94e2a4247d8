import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { differingPaths, EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import {
  addFaultyHub,
  breakDirectPath,
  FAULTY_HUB,
  mendDirectPath,
  setHubFault,
} from '../support/host-faults/index.js';
import type { Host } from '../support/kubeadm/index.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';

const ALL_AT_ONCE = ['--canary=0', '--max-failures=100%'];
// The servant gives the hub 40% of this, and the proof 30%.
const IMPATIENT = [...ALL_AT_ONCE, '--wait-servant-job-timeout=60s'];
// For a kubelet that must restart and report before its proof fails, on a busy machine too.
const ROOMY = [...ALL_AT_ONCE, '--wait-servant-job-timeout=150s'];

// Each test plants a different fault on each worker, and goes on from where the one before it left the cluster.
describe(`faults on real hosts, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let workers: Host[];
  let a: Host, b: Host, c: Host;
  let plainFiles: Record<string, string>[];

  const onAll = <T>(work: (host: Host, index: number) => Promise<T>) => Promise.all(workers.map(work));
  const pidOf = (host: Host, unit: string) => host.sh(`systemctl show -P MainPID ${unit}`);
  const expectPlainHosts = async () => {
    expect(await onAll(async (host, index) => differingPaths(plainFiles[index], await host.snapshotFiles()))).toEqual([
      [],
      [],
      [],
    ]);
    expect(await onAll((host) => cluster.isLabelledEdge(host))).toEqual([false, false, false]);
  };
  const failures = ({ code, json }: Json) => [
    code,
    ...workers
      .map(({ name }) => json.nodes.find((node: Json) => node.name === name))
      .map(({ reason, message }) => `${reason}: ${message}`),
  ];

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['a', 'b', 'c']);
    await cluster.rig.favour();
    [a, b, c] = workers = cluster.rig.workers;
    await addFaultyHub(cluster.rig);
    plainFiles = await onAll((host) => host.snapshotFiles());
  });
  afterAll(() => cluster?.stop());

  test('a hub that never gets ready, a taken port and a full disk leave the kubelet untouched and the host clean', async () => {
    const kubelets = await onAll((host) => pidOf(host, 'kubelet'));
    await setHubFault(a, 'never-ready');
    await b.sh(
      `systemd-run --quiet --unit=squatter /opt/rig/node -e 'require("net").createServer().listen(10261, "127.0.0.1")'`,
    );
    await waitFor('the port to be taken', () => b.sh('ss -ltn | grep :10261'));
    await c.sh('mkdir /opt/yurtctl; mount -t tmpfs -o size=1m tmpfs /opt/yurtctl');

    const result = await cluster.attempt('convert', `--yurthub-image=${FAULTY_HUB}`, ...IMPATIENT);
    await b.sh('systemctl stop squatter');
    await c.sh('umount /opt/yurtctl; rmdir /opt/yurtctl');
    expect(failures(result)).toEqual([
      1,
      expect.stringMatching(/^HubNotReady: .*planted delay/),
      expect.stringMatching(/^PortInUse: .*10261/),
      expect.stringMatching(/^DiskFull: \/opt\/yurtctl has 1 MiB/),
    ]);
    expect(await onAll((host) => pidOf(host, 'kubelet'))).toEqual(kubelets);
    await expectPlainHosts();
  });

  test("a hub of the wrong architecture is refused, and so are a full node and one whose pod's selector no longer matches", async () => {
    // The header of a 64-bit ELF executable for IBM Z.
    await cluster.rig.addHubImage(
      'rig.invalid/s390x-hub:1',
      Buffer.from(`7f454c46020201${'00'.repeat(9)}00020016${'00'.repeat(100)}`, 'hex'),
    );
    await b.sh('echo KUBELET_EXTRA_ARGS=--max-pods=2 >/etc/default/kubelet; systemctl restart kubelet');
    await waitFor('the new pod limit', async () => (await cluster.node(b)).status.allocatable.pods === '2');
    await cluster.rig.kubectl('label', 'node', 'c', 'disk=ssd');
    const { busybox } = cluster.rig.images;
    const pods = [
      barePod('filler', podSpec(busybox, { nodeName: 'b' })),
      barePod('picky', podSpec(busybox, { nodeSelector: { disk: 'ssd' } })),
    ];
    await cluster.rig.apply(...pods);
    const containers = async () =>
      (await cluster.readyPods('app', 2)).map(({ status }) => status.containerStatuses[0].containerID);
    const [running, kubelets] = [await containers(), await onAll((host) => pidOf(host, 'kubelet'))];
    await cluster.rig.kubectl('label', 'node', 'c', 'disk-');

    const result = await cluster.attempt('convert', '--yurthub-image=rig.invalid/s390x-hub:1', ...IMPATIENT);
    expect(failures(result)).toEqual([
      1,
      expect.stringMatching(/^HubCannotRun: .*Exec format error/),
      expect.stringMatching(/^NodeFull/),
      expect.stringMatching(/^PodWouldBeRejected: .*default\/picky/),
    ]);
    expect(result.states).toMatchObject({ b: 'skipped', c: 'skipped' });
    expect([await containers(), await onAll((host) => pidOf(host, 'kubelet'))]).toEqual([running, kubelets]);

    await cluster.rig.kubectl('delete', 'pod', 'filler', 'picky');
    await b.sh('rm /etc/default/kubelet; systemctl restart kubelet');
    await waitFor('the old pod limit', async () => (await cluster.node(b)).status.allocatable.pods === '110');
    await expectPlainHosts();
  });

  test('behind a ready hub that carries nothing, only leases, or no watches, the node rolls itself back', async () => {
    await Promise.all([setHubFault(a, 'carries-nothing'), setHubFault(b, 'only-leases'), setHubFault(c, 'no-watches')]);
    const result = await cluster.attempt('convert', `--yurthub-image=${FAULTY_HUB}`, ...ROOMY);
    const noHeartbeat = expect.stringMatching(
      /^NotConfirmed: .*did not report the node Ready; the node rolled itself back/,
    );
    expect(failures(result)).toEqual([
      1,
      expect.stringMatching(/^SiteServiceFailed: .*did not get ready; it said: .*503/),
      noHeartbeat,
      expect.stringMatching(/^NotConfirmed: .*did not see changes.*rolled itself back/),
    ]);
    await onAll((host) => cluster.waitUntilWorking(host, 'direct'));
    await expectPlainHosts();
  });

  test('an upgrade to a broken hub ends back on the previous hub', async () => {
    await cluster.run('convert', '--yurthub-image=', ...ALL_AT_ONCE);
    const hubs = await onAll((host) => cluster.hubArguments(host));
    await Promise.all([setHubFault(a, 'crashes'), setHubFault(b, 'never-ready')]);

    const result = await cluster.attempt('convert', `--yurthub-image=${FAULTY_HUB}`, ...IMPATIENT);
    expect(failures(result)).toEqual([
      1,
      expect.stringMatching(/^HubNotReady: .*planted crash/),
      expect.stringMatching(/^HubNotReady/),
      expect.stringMatching(/^NotConfirmed/),
    ]);
    await onAll((host) => cluster.waitUntilWorking(host, 'hub'));
    expect(await onAll((host) => cluster.hubArguments(host))).toEqual(hubs);
    expect((await cluster.run('convert', '--yurthub-image=')).states).toMatchObject({
      a: 'unchanged',
      b: 'unchanged',
      c: 'unchanged',
    });
  });

  test('a node stays converted through a reboot, a hub that is killed again and again, and `kubeadm upgrade node`', async () => {
    const killHubOften = async () => {
      // More often than systemd's default start limit allows.
      for (let kills = 0; kills < 6; kills++) {
        const pid = await waitFor('the hub to run', async () => Number(await pidOf(b, 'yurthub')) || false);
        await b.sh(`kill -9 ${pid}`);
        await waitFor('the hub to die', async () => Number(await pidOf(b, 'yurthub')) !== pid);
      }
    };
    const upgrade = async () => {
      await c.sh(
        'echo "# to be rewritten" >>/var/lib/kubelet/config.yaml; kubeadm upgrade node; systemctl daemon-reload; systemctl restart kubelet',
      );
      expect(await c.sh('cat /var/lib/kubelet/config.yaml')).not.toContain('to be rewritten');
      // kubeadm keeps a backup, which is no leftover of ours.
      await c.sh('rm -rf /etc/kubernetes/tmp');
    };
    await Promise.all([a.powerOff().then(() => a.powerOn()), killHubOften(), upgrade()]);
    await onAll((host) => cluster.waitUntilWorking(host, 'hub'));
  });

  test('a revert onto a broken direct path fails, and the node stays on its hub', async () => {
    await breakDirectPath(a, 'wrong-port');
    await breakDirectPath(b, 'wrong-tls-name');
    const result = await cluster.attempt('revert', '--edge-nodes=a,b', ...IMPATIENT);
    expect([result.code, result.node('a').reason, result.node('b').reason]).toEqual([
      1,
      'DirectPathBroken',
      'NotConfirmed',
    ]);
    for (const host of [a, b]) {
      await cluster.waitUntilWorking(host, 'hub');
      expect((await cluster.node(host)).metadata.annotations['node.beta.openyurt.io/autonomy']).toBe('true');
      await mendDirectPath(host);
    }
    await cluster.run('unhold', '--edge-nodes=a,b');
  });

  test('a node whose hub is dead for good, or ready and useless, goes past it, and returns by itself or by a convert', async () => {
    const dropIn = '/run/systemd/system/yurtctl-guard.service.d';
    const whyOffHub = async (host: Host) =>
      (await cluster.node(host)).metadata.annotations['yurtctl.openyurt.io/off-hub'];
    const fallBack = async (host: Host, fault: string) => {
      await host.sh(`mkdir -p ${dropIn}; printf '[Service]\\nEnvironment=YURTCTL_FALL_BACK_SECONDS=10\\n' >${dropIn}/soon.conf
        ${fault}; systemctl daemon-reload; systemctl restart yurtctl-guard; systemctl kill yurthub`);
      const why = await waitFor('the guard to go past the hub', () => whyOffHub(host), { timeoutMs: 240_000 });
      await cluster.waitUntilWorking(host, 'direct');
      await host.sh(`rm -r ${dropIn}`);
      return why;
    };
    const reasons = await Promise.all([
      fallBack(a, 'rm /opt/yurtctl/hub-*/yurthub'),
      fallBack(c, "sed -i 's/:6443/:1/' /etc/systemd/system/yurthub.service"),
    ]);

    expect(reasons).toEqual([
      expect.stringMatching(/^the hub stayed dead/),
      expect.stringMatching(/carried no heartbeat/),
    ]);

    await c.sh('sed -i \'s/:1"/:6443"/\' /etc/systemd/system/yurthub.service; systemctl daemon-reload');
    await waitFor('the guard to go back', async () => !(await whyOffHub(c)), { timeoutMs: 240_000 });
    expect((await cluster.run('convert')).states).toMatchObject({ a: 'converted', b: 'unchanged', c: 'unchanged' });
    await Promise.all([a, c].map((host) => cluster.waitUntilWorking(host, 'hub')));
    expect(await whyOffHub(a)).toBeUndefined();
  });

  test('a Node that is deleted and registers again gets its record back, so convert and revert still count it', async () => {
    await cluster.rig.kubectl('delete', 'node', 'c');
    await c.sh('systemctl restart kubelet');
    await waitFor('the record', async () => (await cluster.node(c)).metadata.annotations['yurtctl.openyurt.io/state']);
    await cluster.waitUntilWorking(c, 'hub');
    expect((await cluster.run('convert')).states.c).toBe('converted');
    expect(await cluster.isLabelledEdge(c)).toBe(true);
  });

  test('with no cluster, the script on the host reverts it, and a later revert tidies up', async () => {
    await b.setLink(false);
    await b.sh('sh /opt/yurtctl/servant/yurtctl-servant.sh revert');
    expect(differingPaths(plainFiles[1], await b.snapshotFiles())).toEqual([]);
    await b.setLink(true);
    await cluster.waitUntilWorking(b, 'direct');
    expect(complaintsIn(await cluster.attempt('check', '--on-nodes')).hosts).toMatch(
      /^failed: OffHub: .*: b \|[^\n]*$/,
    );

    expect((await cluster.run('revert', ...ALL_AT_ONCE)).states).toMatchObject({
      a: 'reverted',
      b: 'reverted',
      c: 'reverted',
    });
    await expectPlainHosts();
  });
});
