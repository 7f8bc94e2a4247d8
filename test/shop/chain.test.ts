import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { complaintsIn } from '../support/checks.js';
import { type EdgeCluster, HUB_UNDER_TEST, LIST_SLICES } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { Chain, LOST, now, type Target } from '../support/site/chain.js';
import { DNS_UNDER_TEST, NETWORK_UNDER_TEST } from '../support/site/cluster-services.js';
import { CACHE } from '../support/site/mishaps.js';
import { soakOnce } from '../support/site/soak.js';
import { seededRandom } from '../support/sweep.js';
import { waitFor } from '../support/wait.js';

const SITE_ONLY = 'openyurt.io/topologyKeys=openyurt.io/nodepool';
const SPANNING: Target[] = ['stock', 'nodePort'];
const dropping = (port: number) => `nft -f - <<END
table inet firewall {
  chain in { type filter hook input priority 0; iif != lo meta l4proto { tcp, udp } th dport ${port} drop; }
}
END`;
const NO_FIREWALL = 'nft delete table inet firewall';

// Each test goes on from where the one before it left the cluster.
describe(`two stores and a plain node, against ${HUB_UNDER_TEST}, ${NETWORK_UNDER_TEST} and ${DNS_UNDER_TEST}`, () => {
  let chain: Chain;
  let cluster: EdgeCluster;
  let north: Host[], south: Host, plain: Host, stores: Host[];

  const names = (hosts: Host[]) => hosts.map(({ name }) => name);
  const inShop = (...args: string[]) => cluster.rig.kubectl('--namespace', 'shop', ...args);
  const agentLog = (host: Host) => host.sh('journalctl --unit yurtctl-site --boot --output cat');
  /** The function that it gives waits until the agent has logged that once more. */
  const expectLog = async (host: Host, words: string) => {
    const count = async () => (await agentLog(host)).split(words).length;
    const before = await count();
    return () => waitFor(`the agent of ${host.name} to say "${words}"`, async () => (await count()) > before);
  };
  const restartAgents = async () => {
    for (const host of north) {
      const served = await expectLog(host, 'EndpointSlices');
      await host.sh('systemctl restart yurtctl-site');
      await served();
    }
  };

  /** The controller's slices are named after their Service, and an agent's are not. */
  const waitUntilSalesComeFrom = async (source: 'the site' | 'the cloud', hosts = stores) => {
    for (const host of hosts)
      await waitFor(`${host.name} to have its slices from ${source}`, async () => {
        const isFromCloud = (await host.sh(LIST_SLICES)).includes('"name":"sales-');
        return isFromCloud === (source === 'the cloud');
      });
  };

  beforeAll(async () => {
    chain = await Chain.open();
    ({ cluster, north, south, plain, stores } = chain);
    await chain.convert();
  });
  afterAll(() => cluster?.stop());

  test('check names each Service that spans stores, though no pod names it', async () => {
    const said = complaintsIn(await cluster.attempt('check'))['offline-services'];
    for (const service of ['stock', 'sales', 'db']) expect(said).toContain(`shop/${service}`);
  });

  test('while north is dark, it calls only itself, and south drops its pods as the plain node does', async () => {
    await chain.dial(cluster.rig.workers, 'stock');
    await chain.waitUntilAnswered(cluster.rig.workers, ['stock'], stores);
    await cluster.rig.setSiteLink(false, north);
    await chain.dial(cluster.rig.workers, ...SPANNING);
    await chain.waitUntilAnswered(north, SPANNING, north);
    await chain.dial([south, plain], ...SPANNING);
    await chain.waitUntilAnswered([south, plain], SPANNING, [south]);
  });

  test('in the dark, a pod that fails its probe leaves its Services on both boxes, and comes back', async () => {
    await chain.dial(north, 'stock', 'db');
    await chain.setHealth(north[1], false);
    await chain.waitUntilAnswered(north, ['stock', 'db'], [north[0]]);
    await chain.dial(north, 'stock');
    await chain.setHealth(north[1], true);
    await chain.waitUntilAnswered(north, ['stock'], north);
  });

  test('in the dark, a box that dies leaves the Service, and is called again only once it serves', async () => {
    await north[1].powerOff();
    await chain.waitUntilAnswered([north[0]], ['stock'], [north[0]]);
    const since = now();
    await north[1].powerOn();
    await chain.waitUntilAnswered(north, ['stock'], north);
    expect(await chain.answersSince(since, [north[0]])).toEqual(names(north));
  });

  test("no call is lost at the agents' restart in the dark, or at the reconnection", async () => {
    await chain.dial(stores, 'stock');
    const since = now();
    await restartAgents();
    await chain.waitUntilAnswered(north, ['stock'], north);
    await cluster.rig.setSiteLink(true, north);
    await chain.waitUntilAnswered(stores, ['stock'], stores);
    expect(await chain.answersSince(since, stores)).toEqual(names(stores));
  });

  test("no call is lost with the peers' port firewalled, or with only the API server out of reach", async () => {
    await chain.dial(north, 'stock');
    const since = now();
    const [givenUp, heard] = [
      await expectLog(north[0], 'north-2 is silent'),
      await expectLog(north[0], 'north-2 answers'),
    ];
    for (const host of north) await host.sh(dropping(10279));
    await givenUp();
    await chain.waitUntilAnswered(north, ['stock'], stores);
    for (const host of north) await host.sh(NO_FIREWALL);
    await heard();

    await cluster.rig.controlPlane.sh(dropping(6443));
    await chain.waitUntilAnswered(north, ['stock'], north).finally(() => cluster.rig.controlPlane.sh(NO_FIREWALL));
    await chain.waitUntilAnswered(north, ['stock'], stores);
    expect(await chain.answersSince(since, north)).toEqual(names(stores));
  });

  test('the annotation alone keeps a Service in its store, on the Service or on its Namespace', async () => {
    await inShop('annotate', 'service', 'sales', SITE_ONLY);
    await chain.dial([north[0], south], 'sales');
    await Promise.all([
      chain.waitUntilAnswered([north[0]], ['sales'], north),
      chain.waitUntilAnswered([south], ['sales'], [south]),
    ]);

    await inShop('annotate', 'service', 'stock', 'openyurt.io/topologyKeys=*');
    await inShop('annotate', 'namespace', 'shop', SITE_ONLY);
    await chain.dial([south], 'db', 'stock');
    await Promise.all([
      chain.waitUntilAnswered([south], ['db'], [south]),
      chain.waitUntilAnswered([south], ['stock'], stores),
    ]);
    expect(complaintsIn(await cluster.attempt('check'))['offline-services']).toBeUndefined();
  });

  test('a store watches no site-only Service, and still follows its own pods, through a dark power cut too', async () => {
    await waitUntilSalesComeFrom('the site');
    const slicesInCache = () => south.sh(`cat ${CACHE}/multiplexer-*/endpointslices*/shop/sales-*`);
    const [since, before] = [now(), await slicesInCache()];
    await chain.dial([north[0]], 'sales');
    await chain.setHealth(north[1], false);
    await chain.waitUntilAnswered([north[0]], ['sales'], [north[0]]);
    await inShop('delete', 'pods', `--field-selector=spec.nodeName=${north[1].name}`);
    await north[1].sh('touch /var/lib/shop/ready');
    await chain.waitUntilAnswered([north[0]], ['sales'], north);
    expect(await slicesInCache()).toBe(before);
    expect(await chain.answersSince(since, [north[0]])).not.toContain(south.name);

    await cluster.rig.setSiteLink(false, north);
    await chain.dial(north, 'sales', 'db');
    await Promise.all(north.map((host) => host.powerOff()));
    await Promise.all(north.map((host) => host.powerOn()));
    try {
      await chain.waitUntilAnswered(north, ['sales'], north);
      // A client prefers the nearest address of a headless Service, so each box's pod is left as the only one in turn.
      for (const [ill, well] of [north, north.toReversed()]) {
        await chain.setHealth(ill, false);
        await chain.waitUntilAnswered(north, ['db'], [well]).finally(() => chain.setHealth(ill, true));
      }
    } finally {
      await cluster.rig.setSiteLink(true, north);
    }
  });

  test("a box that cannot hear its peer takes the API server's slices again, and loses no call", async () => {
    await waitUntilSalesComeFrom('the site');
    await chain.dial(north, 'sales');
    await chain.waitUntilAnswered(north, ['sales'], north);
    const since = now();
    for (const host of north) await host.sh(dropping(10279));
    await waitUntilSalesComeFrom('the cloud', north);
    await chain.waitUntilAnswered(north, ['sales'], north);
    for (const host of north) await host.sh(NO_FIREWALL);
    await waitUntilSalesComeFrom('the site');
    expect(await chain.answersSince(since, north)).toEqual(names(north));
  });

  test('no call is lost at an upgrade of the agent, though its store has no other server', async () => {
    await chain.dial([south], 'sales');
    const [since, before] = [now(), await south.sh('systemctl show -P ExecStart yurtctl-site')];
    await chain.convert('--edge-nodes', south.name, '--pilot', '--hub-arg=--v=3');
    await chain.waitUntilAnswered([south], ['sales'], [south]);
    expect(await south.sh('systemctl show -P ExecStart yurtctl-site')).not.toContain(/hub-\w+/.exec(before)![0]);
    expect(await chain.answersSince(since, [south])).toEqual([south.name]);
  });

  test("a box that is not converted gets no store's answer from a site-only Service, and its others as before", async () => {
    const fence = 'nft list table inet yurtctl-fence || { cat /var/lib/yurtctl/site/cluster.json; false; }';
    for (const host of stores) await waitFor(`the fence of ${host.name}`, () => host.sh(fence));
    await chain.dial([plain], 'sales', 'db', 'stock');
    await Promise.all([
      chain.waitUntilAnswered([plain], ['sales', 'db'], [LOST]),
      chain.waitUntilAnswered([plain], ['stock'], stores),
    ]);
  });

  test('an endpoint that names no node stops no hub, and is not called', async () => {
    const hubs = () => Promise.all(stores.map((host) => host.sh('systemctl show -P MainPID yurthub yurtctl-site')));
    const [before, since] = [await hubs(), now()];
    await chain.dial([south], 'sales');
    await cluster.rig.apply({
      ...{ apiVersion: 'discovery.k8s.io/v1', kind: 'EndpointSlice', addressType: 'IPv4' },
      metadata: { name: 'odd', namespace: 'shop', labels: { 'kubernetes.io/service-name': 'sales' } },
      ...{ endpoints: [{ addresses: [plain.address] }], ports: [{ name: '', port: 9 }] },
    });
    for (const host of stores)
      await waitFor(`the slice to reach ${host.name}`, () => host.sh(`${LIST_SLICES} | grep '"odd"'`));
    await chain.waitUntilAnswered([south], ['sales'], [south]);
    expect([await chain.answersSince(since, [south]), await hubs()]).toEqual([[south.name], before]);
    await inShop('delete', 'endpointslice', 'odd');
  });

  test("with local DNS down, and through a reboot, no sale reaches another store's db", async () => {
    await chain.dial([south], 'db');
    const since = now();
    await south.sh('pkill -STOP --full "[/]coredns -conf"');
    await waitFor('the rules for names to go', async () => !/ yurtctl$/m.test(await south.sh('nft list tables')));
    // The cluster's own DNS gives every store's address. With its own server out, the till can only try the others.
    await chain.setHealth(south, false);
    const lookUp =
      'nsenter --all --target "$(pgrep --oldest --full "^sh -c stock=")" /bin/nslookup -type=a db.shop.svc.cluster.local';
    await waitFor('the name to lead to north alone', async () => {
      const found = await south.sh(lookUp);
      return found.includes(' 10.244.1.') && !found.includes(' 10.244.3.');
    });
    await chain.waitUntilAnswered([south], ['db'], [LOST]);
    await chain.setHealth(south, true);
    await chain.dial([south], 'db', 'sales');
    await south.powerOff();
    await south.powerOn();
    await chain.waitUntilAnswered([south], ['db', 'sales'], [south]);
    const answers = new Set((await chain.calls(south, since)).flatMap(({ answer }) => answer ?? []));
    expect([...answers].sort()).toEqual([LOST, south.name]);
  });

  test('online, a box that dies leaves a site-only Service', async () => {
    await chain.dial([north[0]], 'sales');
    await north[1].powerOff();
    await chain.waitUntilAnswered([north[0]], ['sales'], [north[0]]);
    expect(await agentLog(north[0])).toMatch(/the host of peer north-2 does not answer\n$/);
    await north[1].powerOn();
    await chain.waitUntilAnswered([north[0]], ['sales'], north);
  });

  test('with its agent stopped a node stays connected, and the guard brings the agent back', async () => {
    await chain.dial([]);
    await south.sh('systemctl stop yurtctl-site');
    await cluster.waitUntilWorking(south, 'direct');
    await cluster.waitUntilWorking(south, 'hub');
    await chain.dial([south], 'sales');
    await chain.waitUntilAnswered([south], ['sales'], [south]);
  });

  test('a short soak ends with every store serving, and every node on its hub', async () => {
    expect(await soakOnce(chain, { random: seededRandom('soak') })).toContain('power cut');
  });

  (process.env.FLANNEL_BIN_DIR ? test : test.skip)('an isolated store has routes to all but other stores', async () => {
    const waitForRoutes = (host: Host, to: Host[]) =>
      waitFor(`${host.name} to have routes to ${names(to)}`, async () => {
        const routes = await host.sh('ip route show dev flannel.1');
        const reached = cluster.rig.hosts.filter(({ podSubnet }) => routes.includes(podSubnet));
        return names(reached).join() === names(to).join();
      });
    const { controlPlane } = cluster.rig;
    await cluster.run('pilot', 'abort');
    await chain.convert('--isolated-sites');
    await waitForRoutes(north[0], [controlPlane, north[1], plain]);
    await waitForRoutes(south, [controlPlane, plain]);
    expect(complaintsIn(await cluster.attempt('check'))['offline-services']).toMatch(/^failed: .*shop\/stock spans/);

    await cluster.rig.setSiteLink(false, north);
    await chain.dial(north, 'sales');
    await north[0].powerOff();
    await north[0].powerOn();
    await chain.waitUntilAnswered(north, ['sales'], north).finally(() => cluster.rig.setSiteLink(true, north));
    for (const host of north) await cluster.waitUntilWorking(host, 'hub');
    await chain.convert('--isolated-sites=false');
    await waitForRoutes(south, [controlPlane, ...north, plain]);
  });

  test("revert's plan names the Services that will cross stores again", async () => {
    const { json } = await cluster.run('revert', '--dry-run');
    expect(json.warnings.join()).toMatch(/shop\/db.*shop\/sales/);
    expect(json.warnings.join()).not.toContain('shop/stock');
  });
});
