import { setTimeout as sleep } from 'node:timers/promises';
import { HUB_UNDER_TEST } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { DNS_UNDER_TEST, NETWORK_UNDER_TEST } from '../support/site/cluster-services.js';
import { StockShop } from '../support/site/stock-shop.js';
import { atMost, note } from './scoreboard.js';

const POWER_CUTS = 5;
// A kubelet with no news reports its status once in this time.
const IDLE_SECONDS = 300;

const unit = (name: string) => `cat /sys/fs/cgroup/systemd$(systemctl show -P ControlGroup ${name})/cgroup.procs`;
/** Each prints the ids of its processes. */
const ADDED = {
  hub: unit('yurthub'),
  'guard and site agent': `${unit('yurtctl-guard')}; ${unit('yurtctl-site')}`,
  'DNS pod, with its shim and sandbox':
    'shim=$(ps -o ppid= -p "$(pgrep --full "[/]coredns -conf")"); echo $shim; pgrep --parent $shim',
};

export async function benchOffline(): Promise<void> {
  note('against', `${HUB_UNDER_TEST}, ${NETWORK_UNDER_TEST} and ${DNS_UNDER_TEST}`);
  const shop = await StockShop.open();
  const { cluster, hosts } = shop;
  try {
    const plain = await secondsToFirstAnswer(shop, 'unconverted and online');
    await cluster.run('convert', '--canary=0');
    await shop.waitUntilServing();
    await cluster.rig.setSiteLink(false);
    const offline = await secondsToFirstAnswer(shop, 'converted and offline');
    atMost('offline against unconverted', offline / plain, 0.5);

    await cluster.rig.setSiteLink(true);
    for (const host of hosts) await cluster.waitUntilWorking(host, 'hub');
    await cluster.run('revert', '--edge-nodes', hosts[1].name);
    await cluster.readyPods('k8s-app=kube-proxy', cluster.rig.hosts.length);
    await cluster.rig.kubectl('delete', 'pods', '--selector', 'app=till');
    // Its former peer is then elsewhere, so that the Service spans sites and the agent probes the uplink.
    await hosts[0].sh(
      'systemctl stop yurtctl-site; rm -f /var/lib/yurtctl/site/peers.json; systemctl start yurtctl-site',
    );
    const [converted, reverted] = await idleBytesPerHour(shop);
    note('idle uplink, converted, kB an hour', Math.round(converted / 1000));
    note('idle uplink, plain, kB an hour', Math.round(reverted / 1000));
    await noteMemory(hosts[0]);
  } finally {
    await cluster.stop();
  }
}

/** The median over both nodes and every cut. */
async function secondsToFirstAnswer(shop: StockShop, state: string): Promise<number> {
  const seconds: number[] = [];
  for (let cut = 0; cut < POWER_CUTS; cut++) {
    await Promise.all(shop.hosts.map((host) => host.powerOff()));
    const poweredAt = Date.now();
    const boot = async (host: Host) => {
      await host.powerOn();
      await host.sh("timeout 180 sh -c 'until grep -qs stock- /run/shop/calls; do sleep 0.05; done'");
      seconds.push((Date.now() - poweredAt) / 1000);
    };
    await Promise.all(shop.hosts.map(boot));
    await shop.waitUntilServing();
  }
  seconds.sort((a, b) => a - b);
  const median = (seconds[POWER_CUTS - 1] + seconds[POWER_CUTS]) / 2;
  note(`first answer, ${state}, seconds`, median);
  note('  quickest and slowest', `${seconds[0].toFixed(1)}, ${seconds.at(-1)!.toFixed(1)}`);
  return median;
}

/** On each worker's link, both ways. With no tills, the workers have nothing to say to each other. */
async function idleBytesPerHour({ hosts }: StockShop): Promise<number[]> {
  const counters = 'cd /sys/class/net/eth0/statistics; echo $(($(cat rx_bytes) + $(cat tx_bytes)))';
  const read = () => Promise.all(hosts.map(async (host) => Number(await host.sh(counters))));
  // The restarted programs' first lists, and the deleted pods' last reports, are no idle traffic.
  await sleep(60_000);
  const before = await read();
  await sleep(IDLE_SECONDS * 1000);
  return (await read()).map((bytes, index) => ((bytes - before[index]) * 3600) / IDLE_SECONDS);
}

async function noteMemory(host: Host): Promise<void> {
  let [resident, own] = [0, 0];
  for (const [part, listing] of Object.entries(ADDED)) {
    const statuses = await host.sh(`for pid in $(${listing}); do cat /proc/$pid/status || true; done`);
    const megabytes = (field: string) =>
      [...statuses.matchAll(new RegExp(`^${field}:\\s*(\\d+)`, 'gm'))].reduce(
        (sum, [, kB]) => sum + Number(kB) / 1024,
        0,
      );
    note(`memory of the ${part}, MiB`, megabytes('VmRSS'));
    [resident, own] = [resident + megabytes('VmRSS'), own + megabytes('RssAnon')];
  }
  note('memory added to a node, MiB', resident);
  note('  of which not backed by files', own);
}
