import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import { existsSync, readFileSync } from 'node:fs';
import { complaintsIn } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import type { EdgeCluster } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { BadLinks, type Link } from '../support/site/bad-link.js';
import { Chain, now } from '../support/site/chain.js';
import * as mishaps from '../support/site/mishaps.js';
import { startRegistry } from '../support/site/registry.js';
import { soakOnce } from '../support/site/soak.js';
import { seededRandom } from '../support/sweep.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';

const { CACHE } = mishaps;
const { OPENYURT_BIN_DIR, FLANNEL_BIN_DIR, COREDNS_BIN_DIR, YURTCTL_SOAK_MINUTES = '0' } = process.env;
const SOAK_SECONDS = 60 * Number(YURTCTL_SOAK_MINUTES);
// It answers a query for depot.example with 192.0.2.7, and any other with NXDOMAIN.
const NAMESERVER = `const socket = require('dgram').createSocket('udp4', (query, { port, address }) => {
  const found = +query.includes('depot\\x07example\\0\\0\\x01'), question = query.subarray(12, query.indexOf(0, 12) + 5);
  const record = found ? [192, 12, 0, 1, 0, 1, 0, 0, 0, 30, 0, 4, 192, 0, 2, 7] : [];
  socket.send(Buffer.from([query[0], query[1], 129, found ? 128 : 131, 0, 1, 0, found, 0, 0, 0, 0, ...question, ...record]), port, address);
}).bind(53, '10.77.0.10');`;
const SLOWLY = { timeoutMs: 300_000 };

// These faults lie in the real programs, and no stand-in has them.
(OPENYURT_BIN_DIR && FLANNEL_BIN_DIR && COREDNS_BIN_DIR ? describe : describe.skip)(
  'rough outages of two stores',
  () => {
    let chain: Chain;
    let cluster: EdgeCluster;
    let badLinks: BadLinks;
    let north: Host[], south: Host, plain: Host, stores: Host[];
    let autonomyAfterConvert: string[];
    let isCut = false;

    const conditionOf = async (host: Host, wanted: string): Promise<Json> =>
      (await cluster.node(host)).status.conditions.find(({ type }: Json) => type === wanted);
    const cut = async () => {
      await cluster.rig.setSiteLink(false, stores);
      isCut = true;
    };
    const reconnect = async () => {
      if (isCut) await cluster.rig.setSiteLink(true, stores);
      isCut = false;
    };
    const powerCycle = (hosts: Host[], whileOff: (host: Host) => void = () => {}) =>
      Promise.all(
        hosts.map((host) =>
          host
            .powerOff()
            .then(() => whileOff(host))
            .then(() => host.powerOn()),
        ),
      );
    const waitUntilServed = async (store: Host[]) => {
      await chain.dial(store, 'stock');
      await chain.waitUntilAnswered(store, ['stock'], store);
    };
    const inTill = (host: Host, line: string) =>
      host.sh(`nsenter --all --target "$(pgrep --oldest --full "^sh -c stock=")" ${line}`);
    const cached = async (host: Host, key: string): Promise<Json> =>
      JSON.parse(await host.sh(`cat ${CACHE}/kubelet/${key}`));
    const waitUntilSpared = (host: Host) =>
      waitFor('the spares', () =>
        host.sh(
          `diff -r ${CACHE}/kubelet/pods.v1.core /var/lib/yurtctl/site/spares/files/kubelet/pods.v1.core; echo same`,
        ),
      );

    beforeAll(async () => {
      chain = await Chain.open({ withOwnDisk: ['south-1'] });
      ({ cluster, north, south, plain, stores } = chain);
      badLinks = await BadLinks.open(cluster.rig);
      await chain.convert(...(cluster.rig.hasTunnel ? ['-t'] : []));
      autonomyAfterConvert = await Promise.all(
        stores.map(async (host) => (await conditionOf(host, 'Autonomy')).status),
      );
    });
    afterEach(async () => {
      await reconnect();
      await chain.dial(stores, 'stock');
      await chain.waitUntilAnswered(stores, ['stock'], stores);
      await chain.dial([]);
    });
    afterAll(() => cluster?.stop());

    test('a node leaves convert with Autonomy=True, and its journal stays quiet after an offline boot', async () => {
      await cut();
      await powerCycle([south]);
      await waitUntilServed([south]);
      const size = async () => Number(await south.sh('journalctl --boot --output cat | wc -c'));
      const [before, since] = [await size(), now()];
      await waitFor('a minute of calls', async () => (await chain.calls(south, since + 60)).length > 0);
      const bytesPerSecond = ((await size()) - before) / (now() - since);
      expect(autonomyAfterConvert).toEqual(['True', 'True', 'True']);
      expect(bytesPerSecond).toBeLessThan(500);
    });

    test('a store boots with no nameserver and no gateway, and resolves outside names once another router has come', async () => {
      const { controlPlane } = cluster.rig;
      await controlPlane.sh('cat >/run/names.cjs; systemd-run --quiet /opt/rig/node /run/names.cjs', {
        input: NAMESERVER,
      });
      await cut();
      for (const host of north) await mishaps.stopDhcp(host, 'gateway');
      await powerCycle(north, mishaps.emptyResolver);
      try {
        await waitUntilServed(north);
      } finally {
        for (const host of north) await mishaps.startDhcp(host, { nameserver: controlPlane.address });
      }
      await reconnect();
      for (const host of north) {
        await waitFor('an outside name', () => inTill(host, '/bin/nslookup -type=a depot.example. | grep 192.0.2.7'));
        expect(await host.sh('ip route show default; cat /etc/resolv.conf')).toBe(
          `default via 10.77.0.1 dev eth0 \nnameserver ${controlPlane.address}\n`,
        );
      }
    });

    test('a store boots with no address, and heals when one box is then given another', async () => {
      const address = '10.77.0.42';
      await cut();
      for (const host of north) await mishaps.stopDhcp(host, 'address');
      await powerCycle(north, mishaps.emptyResolver);
      try {
        await waitUntilServed(north);
      } finally {
        await Promise.all([mishaps.startDhcp(north[0]), mishaps.startDhcp(north[1], { address })]);
      }
      await reconnect();
      const addressesOf = (host: Host) => host.sh("ip -o -4 address show dev eth0 | awk '{ print $4 }' | xargs");
      await waitFor(
        'flannel to tell the new address',
        async () =>
          (await cluster.node(north[1])).metadata.annotations['flannel.alpha.coreos.com/public-ip'] === address,
      );
      await chain.dial(stores, 'stock');
      await chain.waitUntilAnswered(stores, ['stock'], stores);
      expect(await Promise.all(north.map(addressesOf))).toEqual([`${north[0].address}/24\n`, `${address}/24\n`]);
      await powerCycle([north[1]]);
    });

    test('every pod comes back offline, with each file of the cache emptied, cut or removed', async () => {
      await waitUntilSpared(south);
      await cut();
      const damages = Object.values(mishaps.DAMAGES);
      await powerCycle([south], () => {
        for (const folder of ['kubelet/pods.v1.core', '']) {
          const files = mishaps.cachedFiles(south, folder).filter((path) => folder || !path.includes('/kubelet/pods.'));
          files.forEach((path, index) => damages[index % damages.length](path));
        }
      });
      await waitUntilServed([south]);
    });

    test('online, the cache comes to equal the API server, and loses what no pod needs', async () => {
      const names = ['prices', 'absent'];
      const volumes = names.map((name) => ({ name, configMap: { name, optional: true } }));
      const spec = podSpec(cluster.rig.images.client, { nodeName: south.name, volumes });
      spec.containers[0].volumeMounts = names.map((name) => ({ name, mountPath: `/${name}` }));
      const prices = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'prices' }, data: { tea: '2' } };
      await cluster.rig.apply(prices, barePod('menu', spec));
      await cluster.readyPods('app=menu', 1);
      const key = 'configmaps.v1.core/default/prices';
      const teaIs = (price: string) =>
        waitFor(`tea at ${price}`, async () => (await cached(south, key)).data.tea === price, SLOWLY);
      await teaIs('2');

      // As after the control plane has been restored from a backup.
      await south.sh(`sed -i 's/"resourceVersion":"/&9999/' ${CACHE}/kubelet/${key}; systemctl restart yurtctl-site`);
      await cluster.rig.apply({ ...prices, data: { tea: '3' } });
      await teaIs('3');
      await south.sh(`truncate --size=20 ${CACHE}/kubelet/${key}`);
      await cluster.rig.apply({ ...prices, data: { tea: '4' } });
      await teaIs('4');

      await cluster.rig.kubectl('delete', 'pod', 'menu', '--force');
      await waitFor(
        'the pod and its ConfigMap to go',
        async () => !(await south.sh('find /var/lib/yurtctl -name prices -o -name menu')),
        SLOWLY,
      );
    });

    test('check fails a node with a finite autonomy for as long as its cache is read-only', async () => {
      const errorText = async () => complaintsIn(await cluster.attempt('check'))['offline-cache'];
      const fault = async () => (await cluster.node(north[0])).metadata.annotations['yurtctl.openyurt.io/cache-fault'];
      await cluster.run('markautonomous', '-a', north[0].name, '--autonomy-duration=3h');
      await north[0].sh(`mount --bind -o ro ${CACHE} ${CACHE}`);
      await waitFor('the fault to be told', fault).finally(async () => {
        expect(await errorText()).toMatch(/^failed: .*north-1/);
        await north[0].sh(`umount --lazy ${CACHE}`);
      });
      await waitFor('the fault to be taken back', async () => !(await fault()));
      await cluster.run('markautonomous', '-a', north[0].name, '--autonomy-duration=forever');
    });

    test('a node stays Ready behind its hub on each bad link on which the plain one does', async () => {
      const transitions = () =>
        Promise.all([...stores, plain].map(async (host) => (await conditionOf(host, 'Ready')).lastTransitionTime));
      const renewedAt = async ({ name }: Host) =>
        Date.parse(
          (await cluster.rig.getJson(`/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/${name}`)).spec
            .renewTime,
        );
      const before = await transitions();
      const rounds: Link[][] = [
        [{ roundTripMs: 2400 }, { roundTripMs: 5000 }, { lossPercent: 10 }, { roundTripMs: 5000 }],
        [{ kbitPerSecond: 64 }, {}, { roundTripMs: 2400, lossPercent: 10, kbitPerSecond: 64 }, {}],
      ];
      try {
        for (const links of rounds) {
          for (const [index, host] of cluster.rig.workers.entries()) await badLinks.set(host, links[index]);
          const flapping = cluster.rig.workers.filter((_, index) => Object.keys(links[index]).length === 0);
          // A node is given up after 50 s without a renewal.
          const since = Date.now();
          await waitFor(
            'each lease to be renewed 80 s on',
            async () => {
              const lossPercent = (Date.now() - since) % 30_000 < 15_000 ? 99 : 0;
              for (const host of flapping) await badLinks.set(host, { lossPercent });
              return (await Promise.all(stores.map(renewedAt))).every((at) => at > since + 80_000);
            },
            { timeoutMs: 180_000 },
          );
          if (flapping.length === 0) await Promise.all(stores.map((host) => cluster.waitUntilWorking(host, 'hub')));
        }
      } finally {
        for (const host of cluster.rig.workers) await badLinks.set(host);
      }
      const [first, twin, third, ofPlain] = (await transitions()).map((time, index) => time === before[index]);
      // A cut that follows round trips of 5 s can cost a plain node its lease too. north-2 has had the same links.
      expect([first, third, twin || !ofPlain]).toEqual([true, true, true]);
    });

    test("the kubelet's new unit, server and CA take effect when it restarts", async () => {
      const [host] = north;
      const bundle = readFileSync(`${cluster.rig.controlPlane.dir}/disk/etc/kubernetes/pki/front-proxy-ca.crt`, 'utf8');
      await host.sh(
        `printf '[Service]\\nExecStart=\\nExecStart=/usr/bin/kubelet --v=1 $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS\\n' \
        >/etc/systemd/system/kubelet.service.d/override.conf
      echo ${cluster.rig.controlPlane.address} control-plane >>/etc/hosts
      sed -i "s|//10.77.0.10|//control-plane|; s|authority-data: .*|authority-data: $(cat /etc/kubernetes/pki/ca.crt - | base64 -w0)|" /etc/kubernetes/kubelet.conf
      systemctl daemon-reload; systemctl restart kubelet`,
        { input: bundle },
      );
      await waitFor('the hub to follow', async () =>
        (await cluster.hubArguments(host)).includes('--server-addr=https://control-plane:6443'),
      );
      await cluster.waitUntilWorking(host, 'hub');
      expect(await host.sh('cat /proc/$(pgrep -x kubelet)/cmdline')).toContain('--v=1');
      expect(await host.sh('cat /proc/$(pgrep -x yurthub)/root/etc/kubernetes/pki/ca.crt')).toContain(bundle);
    });

    (existsSync(`${OPENYURT_BIN_DIR}/yurt-tunnel-agent`) ? test : test.skip)(
      'the tunnel carries logs again within a minute of the end of an outage, after an offline boot too',
      async () => {
        const tills = await cluster.readyPods('app=till', 4);
        const logs = () =>
          Promise.all(
            tills
              .filter(({ spec }) => spec.nodeName !== plain.name)
              .map(({ metadata }) => cluster.rig.kubectl('logs', '--request-timeout=5s', metadata.name)),
          );
        await waitFor('the tunnel', logs);
        await cut();
        await powerCycle([north[0]]);
        const crashes = () => north[0].sh('journalctl -b -u kubelet | grep "back-off 1m20s.*tunnel-agent"');
        await waitFor("the rebooted box's tunnel agent to be backed off", crashes, SLOWLY);
        await reconnect();
        await waitFor('the tunnel to be back', logs, { timeoutMs: 60_000 });
      },
    );

    test('offline, evicted pods start again once the disk is free, from their own images, with imagePullPolicy Always too', async () => {
      const spec = podSpec(await startRegistry(cluster.rig, south), { nodeName: south.name });
      spec.containers[0].imagePullPolicy = 'Always';
      await cluster.rig.apply(barePod('signage', spec));
      const [{ metadata }] = await cluster.readyPods('app=signage', 1);
      expect(complaintsIn(await cluster.attempt('check'))['offline-pulls']).toBeUndefined();
      const runsSignage = async () => (await south.exec('pgrep', ['--full', '^sleep 86400'])).code === 0;
      const runsDns = async () => (await south.exec('pgrep', ['--full', '[/]coredns -conf'])).code === 0;
      await cut();
      await mishaps.fillDisk(south);
      try {
        await waitFor('local DNS to be evicted', async () => !(await runsDns()), SLOWLY);
        expect([await mishaps.runsShop(south), await runsSignage()]).toEqual([false, false]);
        const images = () => south.sh('ctr --namespace k8s.io images list --quiet');
        await waitFor(
          "the shop's image to be deleted",
          async () => !(await images()).includes(cluster.rig.images.client),
          SLOWLY,
        );
      } finally {
        await mishaps.freeDisk(south);
      }
      await waitUntilServed([south]);
      await waitFor('the signage', runsSignage);

      await reconnect();
      await waitFor('the node to be Ready', () => cluster.isReady(south));
      expect((await cluster.readyPods('app=signage', 1))[0].metadata.uid).toBe(metadata.uid);
    });

    (SOAK_SECONDS > 0 ? test : test.skip)(
      `a soak of ${YURTCTL_SOAK_MINUTES} minutes ends each mix of faults with every store serving, and every node on its hub`,
      async () => {
        const [random, until] = [seededRandom('soak'), now() + SOAK_SECONDS];
        const rounds = [];
        while (now() < until) {
          rounds.push(await soakOnce(chain, { random, badLinks, withOwnDisk: south }));
          process.stderr.write(`${rounds.length}: ${rounds.at(-1)}\n`);
        }
        expect((await cluster.run('status')).stdout).not.toContain('OffHub');
      },
      SOAK_SECONDS * 1000 + 900_000,
    );
  },
);
