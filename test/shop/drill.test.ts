import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import { bootOf, reachesApi, waitUntilCut, waitUntilNothingIsLeft } from '../support/drills.js';
import { type EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { DNS_UNDER_TEST, NETWORK_UNDER_TEST } from '../support/site/cluster-services.js';
import { startRegistry } from '../support/site/registry.js';
import { StockShop } from '../support/site/stock-shop.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';

const FIREWALL =
  'table inet theirs {\n\tchain in {\n\t\ttype filter hook input priority filter; policy accept;\n\t\ttcp dport 23 drop\n\t}\n}\n';
const WITH_REBOOT = ['--reboot', '--duration=2m'];
const all = (ok: number) => ({ ok, broken: 0, untested: 0 });

// Each test goes on from where the one before it left the cluster.
describe(`a drill of a shop, against ${HUB_UNDER_TEST}, ${NETWORK_UNDER_TEST} and ${DNS_UNDER_TEST}`, () => {
  let shop: StockShop;
  let cluster: EdgeCluster;

  const onEach = <T>(work: (host: Host) => Promise<T>) => Promise.all(shop.hosts.map(work));
  const drill = (...flags: string[]) => cluster.attempt('drill', '--yes', '--in-pool=edge', ...flags);
  const convert = async (...flags: string[]) => {
    await cluster.run('convert', '--canary=0', ...flags);
    await cluster.readyPods('k8s-app=kube-proxy', 3);
  };
  const complaints = async () => Object.keys(complaintsIn(await cluster.attempt('check')));

  beforeAll(async () => {
    shop = await StockShop.open({ secondsBetweenCalls: 0.5 });
    ({ cluster } = shop);
    await convert();
  });
  afterAll(() => cluster?.stop());

  test('with a reboot and no DHCP it passes, the control plane gives the nodes up meanwhile, and nothing is left', async () => {
    const [boots, files] = [await onEach(bootOf), await onEach((host) => host.snapshotFiles())];
    const networkOf = (host: Host) => host.sh('ip route show default; cat /etc/resolv.conf; ip rule');
    const networks = await onEach(networkOf);
    const running = drill(...WITH_REBOOT, '--withhold-dhcp', '--probe=http://stock.shop');
    for (const [index, host] of shop.hosts.entries()) {
      await waitFor(`${host.name} to reboot`, async () => (await bootOf(host)) !== boots[index]);
      await waitUntilCut(host);
      expect(await reachesApi(cluster, host)).toBe(false);
      await waitFor('the agent to stand in for DHCP', async () =>
        /^default dev eth0 [^\n]*\n# yurtctl/.test(await networkOf(host)),
      );
    }
    await waitFor('both to be given up', async () => !(await onEach((host) => cluster.isReady(host))).includes(true));

    const run = await running;
    expect([run.json.error, run.json.warnings, run.code]).toEqual([undefined, [], 0]);
    for (const { name } of shop.hosts) {
      const { links, firstAnswerSeconds } = run.node(name).drill;
      const pods = all(process.env.FLANNEL_BIN_DIR ? 5 : 4);
      const rest = { hub: all(1), addresses: all(1), names: all(2), services: all(1), probes: all(1), ready: all(1) };
      expect(links).toEqual({ ...rest, pods, kept: pods });
      expect(firstAnswerSeconds).toBeGreaterThan(0);
    }
    for (const [index, host] of shop.hosts.entries()) await waitUntilNothingIsLeft(cluster, host, files[index]);
    await waitFor('the networks to be as before', async () => (await onEach(networkOf)).join() === networks.join());
    expect((await cluster.run('status')).json.drills).toMatchObject([
      { name: 'edge-1', verdict: 'passed', reboot: true },
      { name: 'edge-2', verdict: 'passed', reboot: true },
    ]);
  });

  test("the site loses no call in it, its pods lose the cloud, and another's firewall is left alone", async () => {
    await onEach((host) => host.sh('nft -f -', { input: FIREWALL }));
    const losses = await shop.countLosses();
    const { items } = await cluster.rig.getJson('/api/v1/pods?labelSelector=k8s-app=kube-dns');
    const cloudPod = `http://${items[0].status.podIP}:8181/ready`;
    const run = await drill('--duration=15s', '--probe=http://stock.shop', `--probe=${cloudPod}`);
    expect([run.code, run.node('edge-1')]).toMatchObject([
      1,
      {
        message: `${cloudPod} did not answer`,
        drill: { brokenLink: 'probes', links: { probes: { ok: 1, broken: 1 } } },
      },
    ]);
    expect(await losses()).toEqual([0, 0]);
    expect(await onEach((host) => host.sh('nft list table inet theirs'))).toEqual([FIREWALL, FIREWALL]);
  });

  test('with a probe that fails online, no host is cut', async () => {
    const run = await drill('--probe=http://stock.shop/missing?a=$(id)&b=*');
    expect([run.code, run.node('edge-1')]).toMatchObject([
      1,
      {
        reason: 'ProbeFails',
        message: expect.stringMatching(/^http:\/\/stock.shop\/missing\?a=\$\(id\)&b=\* does not/),
      },
    ]);
  });

  test('without --offline-start an Always image fails its node, and addresses that are not kept the other, as check said', async () => {
    const { rig } = cluster;
    const spec = podSpec(await startRegistry(rig), { nodeName: 'edge-1' });
    spec.containers[0].imagePullPolicy = 'Always';
    await rig.apply(barePod('signage', spec));
    await cluster.readyPods('app=signage', 1);
    expect(await complaints()).toEqual(['rollouts']);
    await convert('--no-keep-pod-ips', '--no-offline-start');
    expect(await complaints()).toEqual(['rollouts', 'offline-addresses', 'offline-pulls', 'offline-start']);

    const run = await drill(...WITH_REBOOT);
    expect([run.code, ...run.json.nodes]).toMatchObject([
      1,
      {
        reason: 'ImagePullAlways',
        message: expect.stringContaining('default/signage'),
        drill: { check: 'offline-pulls' },
      },
      {
        reason: 'AddressChanged',
        hint: expect.stringContaining('--keep-pod-ips'),
        drill: { check: 'offline-addresses' },
      },
    ]);
    await rig.kubectl('delete', 'pod', 'signage');
  });

  test('without local DNS it fails at the names, as check said', async () => {
    await convert('--keep-pod-ips', '--offline-start', '--no-local-dns');
    await shop.waitUntilServing();
    expect(await complaints()).toEqual(['rollouts', 'offline-names']);
    const run = await drill('--duration=15s');
    const verdict = {
      reason: 'NamesLost',
      hint: expect.stringContaining('--local-dns'),
      drill: { check: 'offline-names' },
    };
    expect([run.code, ...run.json.nodes]).toMatchObject([1, verdict, verdict]);
  });
});
