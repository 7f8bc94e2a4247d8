import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { DNS_UNDER_TEST } from '../support/site/cluster-services.js';
import { StockShop } from '../support/site/stock-shop.js';

describe(`a shop on virtual machines, with ${HUB_UNDER_TEST} and ${DNS_UNDER_TEST}`, () => {
  let shop: StockShop;
  const onBoth = (script: string) => Promise.all(shop.hosts.map((host) => host.sh(script)));

  beforeAll(async () => {
    // Emulated, a call takes a second or two of the host's one processor.
    shop = await StockShop.open({ secondsBetweenCalls: 8, areVirtual: true });
    await onBoth('sync');
  });
  afterAll(() => shop?.cluster.stop());

  test('the hosts have cgroup v2, and a power cut loses what was not synced', async () => {
    const [host] = shop.hosts;
    expect(await host.sh('stat -fc %T /sys/fs/cgroup')).toBe('cgroup2fs\n');
    await host.sh('echo kept >/srv/synced; sync; echo lost >/srv/unsynced');
    await host.powerOff().then(() => host.powerOn());
    expect(await host.sh('cat /srv/*')).toBe('kept\n');
    await shop.waitUntilServing();
  });

  test('it comes back offline from a power cut right after its conversion, and from another in the outage', async () => {
    const addresses = await shop.addresses();
    await shop.cluster.run('convert', '--canary=0', '--wait-servant-job-timeout=15m');
    await shop.cluster.readyPods('k8s-app=kube-proxy', 3);
    await Promise.all(shop.hosts.map((host) => host.powerOff()));
    await shop.cluster.rig.setSiteLink(false);
    await Promise.all(shop.hosts.map((host) => host.powerOn()));
    await shop.waitUntilServing();

    await shop.powerCycle();
    await shop.waitUntilServing();
    expect(await shop.addresses()).toEqual(addresses);

    await shop.cluster.rig.setSiteLink(true);
    await Promise.all(shop.hosts.map((host) => shop.cluster.waitUntilWorking(host, 'hub')));
  });
});
