import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/api.js';
import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { Host } from '../support/kubeadm/host.js';
import { stepsOf } from '../support/manual.js';
import { StockShop } from '../support/site/stock-shop.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';
import { succeeded, withJson } from '../support/yurtctl.js';

const PASSWORD = 'plain-looking-words';
const seconds = () => Date.now() / 1000;
/** The matcher of a time, or of a number of seconds, that is at most 15 s off. */
const about = (wanted: number) => ({
  $$typeof: Symbol.for('jest.asymmetricMatcher'),
  asymmetricMatch: (given: string | number) =>
    Math.abs((typeof given === 'string' ? Date.parse(given) / 1000 : given) - wanted) <= 15,
  toAsymmetricMatcher: () => `about ${wanted > 1e9 ? new Date(wanted * 1000).toISOString() : wanted}`,
});

// Each test goes on from where the one before it left the cluster.
describe(`a site with two boxes, seen from a box and from the cloud, against ${HUB_UNDER_TEST}`, () => {
  let shop: StockShop;
  let cluster: EdgeCluster;
  let first: Host, second: Host;
  let filesBefore: Record<string, string>;
  let cutAt: number, backAt: number;

  const site = async (host: Host, ...args: string[]) =>
    withJson(await host.exec('sh', ['-c', 'yurtctl site "$@" -o json', 'sh', ...args]));
  const status = async (host = first) => succeeded(await site(host, 'status')).json;
  const cut = async () => (await cluster.rig.setSiteLink(false), seconds());
  const reconnect = async () => (await cluster.rig.setSiteLink(true), seconds());
  const untilDark = (host: Host) =>
    waitFor(`${host.name} to know since when it is dark`, async () => (await status(host)).uplink.downSince !== null);
  const untilServed = (service: string, ready: number) =>
    waitFor(`${ready} ready pods of ${service}`, async () =>
      (await status()).services.some((one: Json) => one.name === `shop/${service}` && one.ready === ready),
    );
  const recordOf = async (host: Host) =>
    JSON.parse((await cluster.node(host)).metadata.annotations['yurtctl.openyurt.io/outages']);
  /** Waits until both boxes have told of what ended then. */
  async function lastOutage(endedAt: number): Promise<Json> {
    for (const host of shop.hosts)
      await waitFor(`${host.name} to tell`, async () =>
        (await recordOf(host)).spans.some(({ to }: Json) => to > endedAt - 15),
      );
    for (const host of shop.hosts) await waitFor(`${host.name} to be Ready`, () => cluster.isReady(host));
    const { sites } = (await cluster.run('get', 'outages')).json;
    expect(sites).toMatchObject([{ site: first.name, nodes: [first.name, second.name] }]);
    return sites[0].outages.at(-1);
  }

  beforeAll(async () => {
    shop = await StockShop.open({ secondsBetweenCalls: 1 });
    ({ cluster } = shop);
    [first, second] = shop.hosts;
    const spec = podSpec(cluster.rig.images.client, {
      nodeName: second.name,
      priorityClassName: 'system-cluster-critical',
    });
    Object.assign(spec.containers[0], {
      command: ['sh', '-c', 'echo "opened with $WORDS"; exec sleep 86400'],
      envFrom: [{ secretRef: { name: 'scales' } }],
    });
    const metadata = { name: 'scales', namespace: 'shop' };
    await cluster.rig.apply(
      { apiVersion: 'v1', kind: 'Secret', metadata, stringData: { WORDS: PASSWORD } },
      { apiVersion: 'v1', kind: 'Service', metadata, spec: { selector: { app: 'scales' }, ports: [{ port: 80 }] } },
      barePod('scales', spec, 'shop'),
    );
    await cluster.readyPods('app=scales', 1);
    filesBefore = await first.snapshotFiles();
    await cluster.run('convert', '--canary=0', '--wait-servant-job-timeout=10m');
    await shop.waitUntilServing();
  });
  afterAll(() => cluster?.stop());

  test('online, a box says that all is well, to root alone', async () => {
    await untilServed('scales', 1);
    expect(await status()).toMatchObject({
      uplink: { isUp: true },
      peers: [{ name: second.name, state: 'answers' }],
      stoppedUnits: [],
    });
    await waitFor('all to be well', async () =>
      /Uplink +up[^]*What to do +Nothing/.test(await first.sh('yurtctl site')),
    );
    const { code, stderr } = await first.exec('setpriv', ['--reuid=65534', '/usr/local/bin/yurtctl', 'site', 'status']);
    expect([code, stderr]).toEqual([2, expect.stringContaining('needs root')]);
    expect((await cluster.run('get', 'outages')).json.sites).toEqual([]);
  });

  test('a dark box names the step of its uplink that fails, and since when', async () => {
    cutAt = await cut();
    await untilDark(first);
    expect((await status()).uplink).toMatchObject({ isUp: false, downSince: about(cutAt), fault: { step: 'tcp' } });
    const { address } = cluster.rig.controlPlane;
    await first.sh(`ip route add ${address} via 10.77.0.99`);
    const gateway = (await status()).uplink.fault;
    await first.sh(`ip route delete ${address}`);
    // The other box's kubelet stands for a login page, with a certificate of its own.
    await first.sh(
      `nft 'table ip portal { chain out { type nat hook output priority -150; ip daddr ${address} tcp dport 6443 dnat to ${second.address}:10250; }; }'`,
    );
    const portal = (await status()).uplink.fault;
    await first.sh('nft delete table ip portal');
    expect([gateway, portal]).toMatchObject([
      { step: 'gateway', message: expect.stringContaining('10.77.0.99') },
      { step: 'tls' },
    ]);
  });

  test('in the dark, a pod is restarted at its address, and its log and a bundle without its Secret can be had', async () => {
    const server = () => first.sh('pgrep --oldest --full "^httpd -f -p 8080"');
    const [addresses, before] = [await shop.addresses(), await server()];
    const { json } = succeeded(await site(first, 'restart', 'stock'));
    await shop.waitUntilServing();
    expect([await shop.addresses(), json.address, (await server()) === before]).toEqual([
      addresses,
      addresses[`stock-${first.name}`][0],
      false,
    ]);
    expect((await site(first, 'restart', 'scales')).json.error.code).toBe('UnknownPod');

    expect(await second.sh('yurtctl site logs scales')).toBe(`opened with ${PASSWORD}\n`);
    expect(succeeded(await site(second, 'bundle', '--output-file=/run/stick.tar.gz')).json.gaps).toEqual([]);
    const contents = await second.sh('tar -xzOf /run/stick.tar.gz');
    for (const words of ['opened with [hidden]', 'tcp FAILS', 'serving ', 'notAfter='])
      expect(contents).toContain(words);
    expect(contents).not.toContain(PASSWORD);
  });

  test('after that clean cut, the cloud has its times, and that the site kept serving, for one write of each box', async () => {
    backAt = await reconnect();
    expect(await lastOutage(backAt)).toMatchObject({
      from: about(cutAt),
      to: about(backAt),
      keptServing: true,
      services: [],
      boxes: [],
    });
    const writes = (await cluster.rig.auditEvents()).filter(
      ({ verb, objectRef, userAgent }) =>
        verb === 'patch' && objectRef?.resource === 'nodes' && userAgent?.startsWith('yurtctl-agent'),
    );
    expect(writes).toHaveLength(2);
  });

  test('after a cut with a dead box and a power cut in it, it has which Service was down, and for how long', async () => {
    await waitFor('the last outage to be one of its own', () => seconds() > backAt + 40);
    const from = await cut();
    await Promise.all(shop.hosts.map(untilDark));
    await second.powerOff();
    const diedAt = seconds();
    await untilServed('scales', 0);
    expect((await status()).advice.join()).toContain(`power and the cable of: ${second.name}`);
    await first.powerOff();
    const offAt = seconds();
    await waitFor('the cloud to miss the site', async () => seconds() > offAt + 20 && !(await cluster.isReady(first)));
    expect((await cluster.run('get', 'outages')).json.sites[0].outages.at(-1)).toMatchObject({
      to: null,
      keptServing: null,
    });
    await first.powerOn();
    const onAt = seconds();
    await untilServed('stock', 1);
    const stockAt = seconds();
    await second.powerOn();
    const revivedAt = seconds();
    await untilServed('scales', 1);
    const scalesAt = seconds();
    await waitFor(
      'the second box to know that it is dark',
      async () => seconds() > revivedAt + 25 && untilDark(second),
    );
    const to = await reconnect();

    const outage = await lastOutage(to);
    expect(outage).toMatchObject({
      from: about(from),
      to: about(to),
      keptServing: false,
      offlineSeconds: about(to - from),
      powerlessSeconds: about(onAt - offAt),
    });
    expect(outage.boxes.toSorted((a: Json, b: Json) => a.node.localeCompare(b.node))).toEqual([
      { node: first.name, from: about(offAt), to: about(onAt), hasBooted: true },
      { node: second.name, from: about(diedAt), to: about(revivedAt), hasBooted: true },
    ]);
    expect(outage.services).toEqual([
      { name: 'shop/scales', from: about(diedAt), to: about(scalesAt), seconds: about(scalesAt - diedAt) },
      { name: 'shop/stock', from: about(offAt), to: about(stockAt), seconds: about(stockAt - offAt) },
    ]);
  });

  test('a box whose cable is pulled says so, while its agent is stopped too', async () => {
    await first.sh('systemctl stop yurtctl-site');
    await first.setLink(false);
    const { uplink, stoppedUnits, services } = await status().finally(() =>
      Promise.all([first.setLink(true), first.sh('systemctl start yurtctl-site')]),
    );
    expect([uplink.fault.step, stoppedUnits, services]).toEqual(['link', ['yurtctl-site'], null]);
  });

  test('a host is patched by the on-call page, and status shows it as cordoned meanwhile', async () => {
    const steps = stepsOf('failures.md', "Patch a host's OS", { NODE: first.name });
    for (const step of steps.slice(0, 2)) await cluster.follow(step);
    await first.powerOff();
    await first.powerOn();
    await cluster.waitUntilWorking(first, 'hub');
    expect((await cluster.run('status')).json.cordoned).toMatchObject([{ name: first.name }]);
    for (const step of steps.slice(2)) await waitFor(step.join(' '), () => cluster.follow(step).then(() => true));
    expect((await cluster.run('status')).json).toMatchObject({ cordoned: [], holds: [], attention: [] });
  });

  test('revert leaves nothing of it', async () => {
    await cluster.run('revert', '--canary=0');
    await cluster.waitForFiles(first, filesBefore);
    expect((await first.exec('test', ['-e', '/usr/local/bin/yurtctl'])).code).toBe(1);
    expect(JSON.stringify(await Promise.all(shop.hosts.map((host) => cluster.node(host))))).not.toContain(
      '"yurtctl.openyurt.io/',
    );
  });
});
