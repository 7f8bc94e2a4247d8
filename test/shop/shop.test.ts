import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { withoutPods } from '../support/api-snapshot.js';
import { complaintsIn, ROLLING_PROXY } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { type EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { STACK_UNDER_TEST } from '../support/kubeadm/host-stack.js';
import type { Host } from '../support/kubeadm/index.js';
import { APPLY_DNS_ADD_ON, DNS_UNDER_TEST, NETWORK_UNDER_TEST } from '../support/site/cluster-services.js';
import { LOST, StockShop } from '../support/site/stock-shop.js';
import { OWN_HOST_LOCAL, TrialNetwork } from '../support/site/trial-network.js';
import { waitFor } from '../support/wait.js';

const LOCAL_DNS = 'app.kubernetes.io/name=yurtctl-local-dns';
const OWN_CONFIG = '/etc/cni/net.d/00-00-yurtctl.conflist';
const NAME_RULES = / yurtctl$/m;
const KUBE_SYSTEM = ['--namespace', 'kube-system'];
// Two of the shop, and the DNS pod.
const PODS_ON_A_HOST = 3;
const configMap = (name: string) => `/api/v1/namespaces/kube-system/configmaps/${name}`;

// Each test goes on from where the one before it left the cluster.
describe(`a shop, against ${HUB_UNDER_TEST}, ${NETWORK_UNDER_TEST}, ${DNS_UNDER_TEST} and ${STACK_UNDER_TEST}`, () => {
  let shop: StockShop;
  let cluster: EdgeCluster;
  let filesBefore: Record<string, string>[];
  let apiBefore: Record<string, Json>;
  let addresses: Record<string, string[]>;
  let isCut = false;
  let way: 'hub' | 'hub without agent' = 'hub';

  const onEach = <T>(work: (host: Host) => Promise<T>) => Promise.all(shop.hosts.map(work));
  const waitUntilNamesAreLocal = () =>
    onEach((host) => waitFor(`names to be local on ${host.name}`, () => host.sh('nft list table ip yurtctl')));
  const convert = async (...flags: string[]) => {
    const run = await cluster.run('convert', '--canary=0', ...flags);
    await cluster.readyPods('k8s-app=kube-proxy', 3);
    return run;
  };
  const cut = async () => {
    await cluster.rig.setSiteLink(false);
    isCut = true;
  };
  const reconnect = async () => {
    await cluster.rig.setSiteLink(true);
    isCut = false;
    await onEach((host) => cluster.waitUntilWorking(host, way));
  };
  const editConfigMap = async (name: string, key: string, edit: (text: string) => string) => {
    const { data } = await cluster.rig.getJson(configMap(name));
    const patch = JSON.stringify({ data: { [key]: edit(data[key]) } });
    await cluster.rig.kubectl(...KUBE_SYSTEM, 'patch', 'configmap', name, '--patch', patch);
    return data[key];
  };
  const allocated = async (host: Host) =>
    Number(await host.sh('find /run/cni-ipam /var/lib/cni/networks -name "10.*" 2>/dev/null | wc -l'));
  const heldImages = async (host: Host) =>
    Number(await host.sh('ctr --namespace k8s.io content list | grep -c gc.root=yurtctl || true'));
  // After a power cut the API server has the old ones, until the kubelets have reported.
  const containers = () =>
    waitFor('the API server to know the containers that run', async () => {
      const { items } = await cluster.rig.getJson(
        '/api/v1/pods?labelSelector=app in (stock,till)'.replaceAll(' ', '+'),
      );
      const ids: string[] = items.map(({ status }: Json) => status.containerStatuses[0].containerID);
      const running = (await onEach((host) => host.sh('ctr --namespace k8s.io tasks list --quiet'))).join();
      return ids.every((id) => running.includes(id.replace('containerd://', ''))) && ids;
    });
  const snapshot = async () => {
    const objects = withoutPods(await cluster.snapshotApi(), ['kube-system/kube-proxy-', 'kube-flannel/']);
    // A Service's lists carry the time of their last change.
    return Object.fromEntries(Object.entries(objects).filter(([key]) => !/^endpoint\w+\/shop\//.test(key)));
  };

  beforeAll(async () => {
    shop = await StockShop.open();
    ({ cluster } = shop);
    filesBefore = await Promise.all(cluster.rig.hosts.map((host) => host.snapshotFiles()));
    [apiBefore, addresses] = [await snapshot(), await shop.addresses()];
  });
  afterEach(async () => {
    if (isCut) await reconnect();
  });
  afterAll(() => cluster?.stop());

  test('convert, a cut, the reconnection and revert lose no call, restart no workload and leave no difference', async () => {
    const [losses, running] = [await shop.countLosses(), await containers()];

    const { json, stderr } = await convert('--pre-pull');
    expect([json.warnings, stderr.match(/: pulled in/g)?.length]).toEqual([[], 2]);
    await waitUntilNamesAreLocal();
    expect(await losses()).toEqual([0, 0]);
    const { items } = await cluster.rig.getJson(
      '/apis/discovery.k8s.io/v1/namespaces/kube-system/endpointslices?labelSelector=k8s-app=kube-dns',
    );
    expect(items[0].endpoints.map(({ nodeName }: Json) => nodeName)).toEqual(['control-plane', 'control-plane']);

    await cut();
    await waitFor(
      'both nodes to be given up',
      async () => !(await onEach((host) => cluster.isReady(host))).includes(true),
    );
    expect(await losses()).toEqual([0, 0]);
    await reconnect();
    expect(await losses()).toEqual([0, 0]);

    expect(Math.min(...(await onEach(heldImages)))).toBeGreaterThan(0);
    await cluster.run('revert', '--canary=0');
    expect([await losses(), await containers()]).toEqual([[0, 0], running]);
    for (const [index, host] of cluster.rig.hosts.entries()) await cluster.waitForFiles(host, filesBefore[index]);
    expect(await onEach((host) => host.sh('nft list tables | grep -c yurtctl || true'))).toEqual(['0\n', '0\n']);
    expect(await onEach(heldImages)).toEqual([0, 0]);
    expect(await snapshot()).toEqual(apiBefore);
  });

  test('check says that the site would work, and names what a host lacks', async () => {
    await convert();
    await waitUntilNamesAreLocal();
    const sound = await cluster.attempt('check', '--on-nodes');
    expect([complaintsIn(sound), sound.code]).toEqual([ROLLING_PROXY, 0]);
    expect(sound.json.sites).toEqual([{ pool: 'edge', worksOffline: 'yes', checks: [] }]);

    const [host] = shop.hosts;
    const { client } = cluster.rig.images;
    const images = 'ctr --namespace k8s.io images';
    await host.sh(`rm /dev/rtc0; ${images} tag ${client} kept.invalid/a:1; ${images} remove ${client}`);
    const lacking = await cluster.attempt('check', '--on-nodes', '--edge-nodes', host.name);
    await host.sh(`ln -s null /dev/rtc0; ${images} tag kept.invalid/a:1 ${client}`);
    expect([lacking.code, complaintsIn(lacking), lacking.json.sites[0].worksOffline]).toEqual([
      1,
      {
        ...ROLLING_PROXY,
        'offline-hosts': expect.stringMatching(/ImageMissing: .*lacks rig.invalid\/client:1: edge-1[^]*NoClockBattery/),
      },
      'no',
    ]);
  });

  test('kube-proxy leaves the flows to local DNS alone as it syncs, so that no query under way is lost', async () => {
    const [host] = shop.hosts;
    const local = /dnat to ([\d.]+):53/.exec(await host.sh('nft list table ip yurtctl'))![1];
    const flow = (port: number) => `-p udp --orig-src 10.244.1.200 --orig-dst 10.96.0.10 --sport ${port} --dport 53`;
    const plant = (port: number, server: string) =>
      `conntrack -I ${flow(port)} --reply-src ${server} --reply-dst 10.244.1.200 --reply-port-src 53 --reply-port-dst ${port} --timeout 600`;
    const isThere = async (port: number) => (await host.sh(`conntrack -L ${flow(port)}`)) !== '';
    await host.sh(`${plant(1001, local)}; ${plant(1002, '10.244.1.201')}`);
    // It looks for stale flows only when the endpoints of some UDP Service change.
    const spec = { selector: { app: 'till' }, ports: [{ port: 9, protocol: 'UDP' }] };
    await cluster.rig.apply({ apiVersion: 'v1', kind: 'Service', metadata: { name: 'stir' }, spec });
    await waitFor('a stale flow to go', async () => !(await isThere(1002)));
    expect(await isThere(1001)).toBe(true);
    await cluster.rig.kubectl('delete', 'service', 'stir');
  });

  test('with its DNS pod hanging, an online node asks the cluster, and comes back to the pod', async () => {
    const [host] = shop.hosts;
    const pid = (await host.sh('pgrep --full "[/]coredns -conf"')).trim();
    await host.sh(`kill -STOP ${pid}`);
    try {
      await waitFor('the rules to go', async () => !NAME_RULES.test(await host.sh('nft list tables')));
      await shop.waitUntilServing();
    } finally {
      await host.exec('kill', ['-CONT', pid]);
    }
    await waitUntilNamesAreLocal();
  });

  test.each([
    ['fails once it has an address', 'PATH=$CNI_PATH host-local; exit 1'],
    ['answers nonsense', 'echo nonsense'],
  ])('where our part %s, a pod starts, and no address is leaked', async (_, script) => {
    const [host] = shop.hosts;
    const program = (await host.sh(`grep -o "/[^']*/nodejs/node" ${OWN_HOST_LOCAL}`)).trim();
    await host.sh(`mv ${program} ${program}.kept; cat >${program}`, { input: `touch /run/was-asked; ${script}` });
    try {
      await shop.runPod(host);
    } finally {
      await host.sh(`mv ${program}.kept ${program}; rm /run/was-asked`);
    }
    await waitFor('its address to be free', async () => (await allocated(host)) === PODS_ON_A_HOST);
  });

  test('after a boot, new pods pass over the addresses that are awaited, and take them only if no other is left', async () => {
    const network = await TrialNetwork.open(shop.hosts[0]);
    try {
      await network.remember('a', '192.0.2.2 2001:db8::3', { isAllocated: true });
      await network.remember('b', '192.0.2.4 2001:db8::4');
      expect(await network.add('c')).toEqual(['192.0.2.5', '2001:db8::6']);
      expect(await network.addBesideSlowPod('a')).toEqual(['192.0.2.2', '2001:db8::3']);
      const rest = [await network.add('d'), await network.add('e'), await network.add('f')];
      expect(rest.map(([ipv4]) => ipv4).sort()).toEqual(['192.0.2.3', '192.0.2.4', '192.0.2.6']);
      await network.remove('c');
      expect(await network.add('b')).toEqual(['192.0.2.5', expect.stringContaining('2001:db8::')]);
      expect(await network.holders()).toEqual(['a', 'a', 'b', 'b', 'd', 'd', 'e', 'e', 'f', 'f']);
    } finally {
      await network.close();
    }
  });

  test("a pod gets its addresses back though a power cut has torn their files in host-local's store, and none is leaked", async () => {
    const network = await TrialNetwork.open(shop.hosts[0]);
    try {
      await network.remember('a', '192.0.2.4 2001:db8::3', { isAllocated: true });
      await network.add('b');
      await network.tearStore();
      expect(await network.add('a')).toEqual(['192.0.2.4', '2001:db8::3']);
      expect(await network.holders()).toEqual(['a', 'a']);
    } finally {
      await network.close();
    }
  });

  test("the copy of the CNI's configuration follows it, and gives way to another IPAM", async () => {
    const [host] = shop.hosts;
    await host.sh('sed -i \'0,/{/s//{"note": "edited",/\' /etc/cni/net.d/10-*.conflist');
    await waitFor('the copy to follow', () => host.sh(`grep edited ${OWN_CONFIG}`));

    // As Multus does, it takes the plugins of the first file for its own.
    const other = '/etc/cni/net.d/00-other.conf';
    const delegates = [JSON.parse(await host.sh(`cat ${OWN_CONFIG}`))];
    await host.sh(`cat >${other}`, { input: JSON.stringify({ name: 'other', type: 'multus', delegates }) });
    try {
      await waitFor('the copy to go', () => host.sh(`test ! -e ${OWN_CONFIG} && grep other /run/yurtctl-site/gaps`));
      const run = await cluster.attempt('check', '--on-nodes', '--edge-nodes', host.name);
      expect(complaintsIn(run)['offline-hosts']).toMatch(/00-other.conf do not come from host-local/);
      expect(await host.sh('ls /usr/lib/cni')).toContain(delegates[0].plugins[0].type);
    } finally {
      await host.sh(`rm ${other}`);
    }
    await waitFor('the copy to be back', () => host.sh(`grep edited ${OWN_CONFIG}`));
  });

  test("that copy stays away once someone's installer has added a plugin to it", async () => {
    const [host] = shop.hosts;
    const config = JSON.parse(await host.sh(`cat ${OWN_CONFIG}`));
    config.plugins.push({ type: 'mesh' });
    await host.sh(`cat >/run/edited; cp /run/edited ${OWN_CONFIG}`, { input: JSON.stringify(config) });
    await waitFor('the gap', () => host.sh('grep "installer of mesh" /run/yurtctl-site/gaps'));
    await host.sh('systemctl restart yurtctl-site');
    await waitFor('the gap to be told again', () => host.sh('grep "installer of mesh" /run/yurtctl-site/gaps'));
    expect(await host.sh('ls /etc/cni/net.d /usr/lib/cni')).not.toContain('yurtctl');

    await host.sh('rm /var/lib/yurtctl/site/gave-way; systemctl restart yurtctl-site');
    await waitFor('the copy to be back', () => host.sh(`cat ${OWN_CONFIG}`));
  });

  test('a host whose nft refuses the rules for names says so, and keeps none', async () => {
    const [host] = shop.hosts;
    const path = '/usr/local/sbin/nft';
    const script = `[ "$1" = -f ] || exec /usr/sbin/nft "$@"
      rules=$(cat); case $rules in *'dport 53'*) echo No NAT here; exit 1; esac; echo "$rules" | /usr/sbin/nft -f -`;
    const gap = 'nft refuses the rules: No NAT here';
    await host.sh(`systemctl stop yurtctl-site; cat >${path}; chmod +x ${path}; systemctl start yurtctl-site`, {
      input: `#!/bin/sh\n${script}`,
    });
    try {
      expect(await waitFor('its gaps', () => host.sh('cat /run/yurtctl-site/gaps'))).toBe(`local-dns ${gap}\n`);
      expect(await host.sh('/usr/sbin/nft list tables')).not.toMatch(NAME_RULES);
    } finally {
      await host.sh(`rm ${path}; systemctl restart yurtctl-site`);
    }
    await waitUntilNamesAreLocal();
  });

  test("after kubeadm has applied its add-on again, an edit of the Corefile reaches the site's names", async () => {
    await cluster.rig.controlPlane.sh(APPLY_DNS_ADD_ON);
    const { clusterIP } = (await cluster.rig.getJson('/api/v1/namespaces/shop/services/stock')).spec;
    const hosts = `hosts {\n ${clusterIP} depot.example\n fallthrough\n }\n ready`;
    await editConfigMap('coredns', 'Corefile', (text) => text.replace('ready', hosts));
    // A kubelet would take a minute to look at the volume by itself.
    const hasEdit = (host: Host) => async () => {
      await cluster.rig.kubectl(...KUBE_SYSTEM, 'annotate', '--overwrite', 'pods', '-l', LOCAL_DNS, `at=${Date.now()}`);
      return host.sh('grep depot /var/lib/kubelet/pods/*/volumes/*configmap/config-volume/Corefile');
    };
    await onEach((host) => waitFor(`the edit to reach ${host.name}`, hasEdit(host)));

    await cut();
    const call = 'nsenter --all --target "$(pgrep --oldest --full "^sh -c while sleep")" curl -fsS -m 5 depot.example';
    const answers = await onEach((host) => waitFor(`the new name on ${host.name}`, () => host.sh(call)));
    expect(answers).toEqual(shop.hosts.map(() => expect.stringMatching(/^stock-edge-/)));
  });

  test('while a hub starts, an API server that is silent is refused at once, and only until the hub serves', async () => {
    const [host] = shop.hosts;
    const hub = (await host.sh('systemctl show -P MainPID yurthub')).trim();
    const callApi = async () =>
      (await host.exec('curl', ['-m', '1', `https://${cluster.rig.controlPlane.address}:6443`])).code;
    const [REFUSED, TIMED_OUT] = [7, 28];
    await cut();
    await host.sh(`kill -STOP ${hub}; rmdir /run/yurtctl/site-started; systemctl restart yurtctl-site`);
    try {
      await waitFor('a refusal', async () => (await callApi()) === REFUSED);
    } finally {
      await host.exec('kill', ['-CONT', hub]);
    }
    await waitFor('its rule to go', async () => !/inet yurtctl$/m.test(await host.sh('nft list tables')));
    expect(await callApi()).toBe(TIMED_OUT);
  });

  test('a kubelet that starts first in a boot waits for the agent, but starts without it in the end', async () => {
    const [host] = shop.hosts;
    const agent = (await host.sh('systemctl show -P MainPID yurtctl-site')).trim();
    await host.sh(`kill -STOP ${agent}; rmdir /run/yurtctl/kubelet-started; systemctl restart --no-block kubelet`);
    try {
      await waitFor('the wait', () => host.sh('systemctl status kubelet | grep "[0-9] curl .*healthz"'));
      expect(await host.sh('systemctl show -P SubState kubelet')).toBe('start-pre\n');
      await waitFor('the kubelet', () => host.sh('systemctl is-active kubelet'));
    } finally {
      await host.exec('kill', ['-CONT', agent]);
    }
    await cluster.waitUntilWorking(host, 'hub');
  });

  test('offline, it comes back from two power cuts, with the addresses that it had before the conversion', async () => {
    await cut();
    for (let cycle = 0; cycle < 2; cycle++) {
      // As a real cut leaves them, if it follows the first closely.
      if (cycle > 0) await onEach((host) => host.sh('truncate --size=0 /var/lib/cni/results/*'));
      await shop.powerCycle();
      await shop.waitUntilServing();
      expect(await shop.addresses()).toEqual(addresses);
      // The kubelet marks that it has waited for the agent.
      await onEach((host) => host.sh('test -d /run/yurtctl/kubelet-started'));
    }
    expect(await onEach(allocated)).toEqual([PODS_ON_A_HOST, PODS_ON_A_HOST]);
  });

  test('offline, Services and names come back after a firewall has flushed every rule', async () => {
    await cut();
    await onEach((host) => host.sh('nft flush ruleset'));
    await waitUntilNamesAreLocal();
    await shop.waitUntilServing();
    expect(await shop.addresses()).toEqual(addresses);
    // A later call from the port of one of these would hang.
    const unanswered = 'conntrack -L -p tcp --state SYN_SENT --dport 80 2>/dev/null';
    await onEach((host) =>
      waitFor('the calls that got no NAT to be forgotten', async () => (await host.sh(unanswered)) === '', {
        timeoutMs: 30_000,
      }),
    );
  });

  test('opening the hubs to pods and closing them again loses no call, and restarts no workload', async () => {
    const [losses, running] = [await shop.countLosses(), await containers()];
    for (const flag of ['--no-private-hub', '--private-hub']) {
      expect((await convert(flag)).json.warnings).toEqual([]);
      await cluster.readyPods(LOCAL_DNS, 2);
      await waitUntilNamesAreLocal();
    }
    expect([await losses(), await containers()]).toEqual([[0, 0], running]);
  });

  test('it comes back from a power cut with the streaming watch on in the kubelet and kube-proxy, as in 1.35', async () => {
    const gateOn = 'featureGates:\n  WatchListClient: true\n';
    await onEach((host) => host.sh('cat >>/var/lib/kubelet/config.yaml', { input: gateOn }));
    await editConfigMap('kube-proxy', 'config.conf', (text) => `${text}\n${gateOn}`);
    expect(complaintsIn(await cluster.attempt('check'))['offline-start']).toBeUndefined();
    await cluster.rig.kubectl(...KUBE_SYSTEM, 'delete', 'pods', '-l', 'k8s-app=kube-proxy');
    await cluster.readyPods('k8s-app=kube-proxy', 3);
    const isCached = 'grep -rqa "WatchListClient: true" /var/lib/yurtctl/hub/cache/kubelet/configmaps*';
    await onEach((host) => waitFor(`the hub of ${host.name} to have the edit`, () => host.sh(isCached)));

    await cut();
    await shop.powerCycle();
    await shop.waitUntilServing();
    expect(await shop.addresses()).toEqual(addresses);
    const gateOf =
      "journalctl -u kubelet -b | grep -c 'WatchListClient:false' || true; grep -c Watch /proc/$(pgrep -x kubelet)/cmdline || true";
    expect(await onEach((host) => host.sh(gateOf))).toEqual(['0\n0\n', '0\n0\n']);
    await onEach((host) => host.sh('sed -i /WatchListClient/d /var/lib/kubelet/config.yaml'));
    await reconnect();
    await editConfigMap('kube-proxy', 'config.conf', (text) => text.replace(gateOn, ''));
  });

  test('turned off, the features leave the hosts, check fails, and so does the shop', async () => {
    await convert(
      '--no-local-dns',
      '--keep-pod-ips=false',
      '--no-private-hub',
      '--no-readiness-keeper',
      '--no-offline-start',
    );
    way = 'hub without agent';
    const ours = 'ls /etc/cni/net.d /usr/lib/cni /etc/systemd/system; nft list tables';
    for (const listing of await onEach((host) => host.sh(ours))) expect(listing).not.toMatch(/yurtctl(?!-guard)/);
    const { code, json } = await cluster.attempt('check');
    expect([code, json.sites]).toEqual([
      1,
      [{ pool: 'edge', worksOffline: 'no', checks: expect.arrayContaining(['offline-addresses', 'offline-names']) }],
    ]);

    await cut();
    await shop.powerCycle();
    const isFailing = async (host: Host) => (await shop.calls(host)).includes(LOST);
    await onEach((host) => waitFor(`calls to fail on ${host.name}`, () => isFailing(host)));
    await waitFor('a server to have another address', async () => {
      return (await shop.addresses())['stock-edge-1'].join() !== addresses['stock-edge-1'].join();
    });
    expect(new Set((await onEach((host) => shop.calls(host))).flat())).toEqual(new Set([LOST]));
  });
});
