import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import type { EdgeCluster } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { CALICO_DIR, type CalicoManifest } from '../support/site/calico.js';
import { shopPolicies } from '../support/site/policies.js';
import { StockShop } from '../support/site/stock-shop.js';
import { waitFor } from '../support/wait.js';
import { barePod } from '../support/workloads.js';

const MANIFESTS: CalicoManifest[] = ['canal', 'calico-vxlan'];
const { OPENYURT_BIN_DIR, FLANNEL_BIN_DIR } = process.env;
const describeReal = CALICO_DIR && OPENYURT_BIN_DIR && FLANNEL_BIN_DIR ? describe : describe.skip;

// Each test goes on from where the one before it left the cluster.
describeReal.each(MANIFESTS)('a shop on the real Calico, from %s.yaml', (calico) => {
  let shop: StockShop;
  let cluster: EdgeCluster;
  let addresses: Record<string, string[]>;

  const onEach = <T>(work: (host: Host) => Promise<T>) => Promise.all(shop.hosts.map(work));
  const waitUntilNamesAreLocal = () =>
    onEach((host) => waitFor(`names to be local on ${host.name}`, () => host.sh('nft list table ip yurtctl')));
  // Each logs, from its start, whether a name resolved and whether a server answered.
  const caller = (namespace: string, { name: nodeName }: Host) => {
    const script = `while sleep 0.5; do
      nslookup -type=a -timeout=1 stock.shop.svc.cluster.local >/dev/null && name=resolved || name=unresolved
      timeout 1 wget -qO- $SERVER:8080 >/dev/null 2>&1 && call=answered || call=unanswered
      echo $name $call >>/run/shop/${namespace}
    done`;
    const env = [{ name: 'SERVER', value: addresses[`stock-${nodeName}`][0] }];
    const volumeMounts = [{ name: 'shop', mountPath: '/run/shop' }];
    const container = { name: 'main', image: cluster.rig.images.busybox, command: ['sh', '-c', script] };
    const spec = {
      ...{ nodeName, automountServiceAccountToken: false, terminationGracePeriodSeconds: 1 },
      containers: [{ ...container, env, volumeMounts }],
      volumes: [{ name: 'shop', hostPath: { path: '/run/shop', type: 'DirectoryOrCreate' } }],
    };
    return barePod(`caller-${nodeName}`, spec, namespace);
  };
  /** What the callers of that namespace have met since the boot, once they have a few new outcomes. */
  const outcomesOf = async (namespace: string) => {
    const linesOn = async (host: Host) => (await host.sh(`cat /run/shop/${namespace}`)).trim().split('\n');
    const all = await onEach(async (host) => {
      const before = (await waitFor(`the caller in ${namespace}`, () => linesOn(host))).length;
      return waitFor('more calls', () => linesOn(host).then((lines) => lines.length >= before + 3 && lines));
    });
    return { all: all.flat(), last: all.map((lines) => lines.at(-1)) };
  };
  const expectPoliciesToHold = async () => {
    const [stranger, silenced] = await Promise.all([outcomesOf('stranger'), outcomesOf('silenced')]);
    expect(stranger.last).toEqual(['resolved unanswered', 'resolved unanswered']);
    expect(stranger.all.join()).not.toContain(' answered');
    expect(new Set(silenced.all)).toEqual(new Set(['unresolved unanswered']));
  };
  const reconnect = async () => {
    await cluster.rig.setSiteLink(true);
    await onEach((host) => cluster.waitUntilWorking(host, 'hub'));
  };

  beforeAll(async () => {
    shop = await StockShop.open({ calico, secondsBetweenCalls: 0.5 });
    ({ cluster } = shop);
    addresses = await shop.addresses();
  });
  afterAll(() => cluster?.stop());

  test('convert loses no call, and check finds nothing against the network', async () => {
    const losses = await shop.countLosses();
    expect((await cluster.run('convert', '--canary=0', '--wait-ready-timeout=10m')).json.warnings).toEqual([]);
    await waitUntilNamesAreLocal();
    expect(await losses()).toEqual([0, 0]);
    const run = await cluster.attempt('check', '--on-nodes');
    expect([Object.keys(complaintsIn(run)), run.json.sites[0].worksOffline]).toEqual([['rollouts'], 'yes']);
  });

  test("policies that name only CoreDNS's pods, added afterwards, allow and deny the same queries to local DNS", async () => {
    const losses = await shop.countLosses();
    await cluster.rig.apply(...shopPolicies());
    for (const namespace of ['stranger', 'silenced']) {
      await waitFor('its ServiceAccount', () => cluster.rig.kubectl('-n', namespace, 'get', 'sa', 'default'));
      await cluster.rig.apply(...shop.hosts.map((host) => caller(namespace, host)));
    }
    await expectPoliciesToHold();
    expect(await losses()).toEqual([0, 0]);
    await waitUntilNamesAreLocal();
  });

  test('a new hub and agent lose no call that a policy judges', async () => {
    const losses = await shop.countLosses();
    await cluster.run('convert', '--canary=0', '--hub-arg=--v=3');
    expect(await losses()).toEqual([0, 0]);
  });

  test('offline, it comes back from two power cuts with its addresses, and the policies hold from the start', async () => {
    await cluster.rig.setSiteLink(false);
    for (let cycle = 0; cycle < 2; cycle++) {
      // calico-node does not sync this file as it starts.
      if (cycle > 0) await onEach((host) => host.sh('truncate --size=0 /etc/cni/net.d/calico-kubeconfig'));
      await shop.powerCycle();
      await shop.waitUntilServing();
      expect(await shop.addresses()).toEqual(addresses);
      await expectPoliciesToHold();
    }
  });

  test('offline, a pod whose sandbox dies starts again at its address', async () => {
    const [host] = shop.hosts;
    const server = 'pgrep --full "^httpd -f -p 8080"';
    const before = await host.sh(server);
    await host.sh(`kill -KILL $(pgrep --ns ${before.trim()} --nslist net --full "sleep 2147483647")`);
    await waitFor('a new server', async () => (await host.sh(server)) !== before);
    await shop.waitUntilServing();
    expect(await shop.addresses()).toEqual(addresses);
  });

  test('back online, a new policy takes effect, new pods start, and no address is given twice', async () => {
    await reconnect();
    await onEach(async (host) => cluster.rig.apply(caller('default', host)));
    await cluster.rig.kubectl('wait', '--for=condition=Ready', '--timeout=3m', 'pods', '--all');
    const { items } = await cluster.rig.getJson('/api/v1/pods');
    const given = items.filter(({ spec }: Json) => !spec.hostNetwork).map(({ status }: Json) => status.podIP);
    expect(given).toEqual([...new Set(given)]);

    await cluster.rig.kubectl('-n', 'shop', 'delete', 'networkpolicy', 'tills-only');
    const isAnswered = async () => (await outcomesOf('stranger')).last.every((line) => line === 'resolved answered');
    await waitFor('the strangers to be answered', isAnswered);
  });

  test('once the kubelet has removed the former sandboxes online, it comes back from another power cut', async () => {
    // The kubelet keeps a sandbox for as long as it keeps a dead container of it.
    const dead =
      'ctr --namespace k8s.io containers list --quiet | grep -vxF "$(ctr --namespace k8s.io tasks list --quiet)"';
    const servers = await onEach((host) => host.sh('pgrep --full "^httpd -f -p 8080"'));
    const before = await onEach((host) => host.sh(dead));
    await Promise.all(shop.hosts.map((host, index) => host.sh(`kill -KILL ${servers[index].trim()}`)));
    await Promise.all(
      shop.hosts.map((host, index) =>
        waitFor(
          'the kubelet to remove a container and its sandbox',
          async () => {
            const now = await host.sh(dead);
            return (
              before[index]
                .trim()
                .split('\n')
                .filter((id) => !now.includes(id)).length >= 2
            );
          },
          { timeoutMs: 180_000 },
        ),
      ),
    );
    await shop.waitUntilServing();
    await cluster.rig.setSiteLink(false);
    await shop.powerCycle();
    await shop.waitUntilServing();
    expect(await shop.addresses()).toMatchObject(addresses);
    await reconnect();
  });

  test("local DNS follows CoreDNS's own policy as it is tightened and loosened", async () => {
    const edit = (change: Json) =>
      cluster.rig.kubectl(
        '-n',
        'kube-system',
        'patch',
        'networkpolicy',
        'dns',
        '--type=json',
        '-p',
        JSON.stringify([change]),
      );
    const strangersAre = (outcome: string) =>
      waitFor(`the strangers' names to be ${outcome}`, async () =>
        (await outcomesOf('stranger')).last.every((line) => line!.startsWith(outcome)),
      );
    const path = '/spec/ingress/0/from';
    const losses = await shop.countLosses();
    await edit({
      op: 'add',
      path,
      value: [{ namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': 'default' } } }],
    });
    await strangersAre('unresolved');
    expect(Object.keys(complaintsIn(await cluster.attempt('check')))).not.toContain('offline-names');
    await edit({ op: 'remove', path });
    await strangersAre('resolved');
    expect(await losses()).toEqual([0, 0]);
    await waitUntilNamesAreLocal();
  });

  test('revert loses no call, and leaves Calico able to start pods', async () => {
    const losses = await shop.countLosses();
    await cluster.run('revert', '--canary=0', '--wait-ready-timeout=10m');
    expect(await losses()).toEqual([0, 0]);
    for (const host of shop.hosts) await shop.runPod(host);
    expect(await onEach((host) => host.sh('ls /etc/cni/net.d /usr/lib/cni | grep -c yurtctl || true'))).toEqual([
      '0\n',
      '0\n',
    ]);
  });
});
