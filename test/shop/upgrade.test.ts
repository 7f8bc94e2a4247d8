import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { withoutPods } from '../support/api-snapshot.js';
import { complaintsIn, ROLLING_PROXY } from '../support/checks.js';
import type { Json } from '../support/control-plane/index.js';
import { type EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import type { Host } from '../support/kubeadm/index.js';
import { StockShop } from '../support/site/stock-shop.js';
import { waitFor } from '../support/wait.js';
import { succeeded } from '../support/yurtctl.js';

const { OLDER_YURTCTL } = process.env;
const OPEN_HUB = '169.254.2.1';

// Each test goes on from where the one before it left the cluster.
(OLDER_YURTCTL ? describe : describe.skip)(`a shop that an older yurtctl left open, against ${HUB_UNDER_TEST}`, () => {
  let shop: StockShop;
  let cluster: EdgeCluster;
  let filesBefore: Record<string, string>[];
  let apiBefore: Record<string, Json>;
  let running: Record<string, string>;

  const onEach = <T>(work: (host: Host) => Promise<T>) => Promise.all(shop.hosts.map(work));
  const older = (command: string) =>
    cluster.rig.run(process.execPath, [OLDER_YURTCTL!, command, '--kubeconfig', cluster.rig.kubeconfig]);
  /** One pod on each worker, with a token and a controller that would bring it back. */
  const startWorkload = async (app: string) => {
    const containers = [{ name: app, image: cluster.rig.images.client, command: ['sleep', '86400'] }];
    const template = { metadata: { labels: { app } }, spec: { containers, terminationGracePeriodSeconds: 0 } };
    await cluster.rig.apply({
      ...{ apiVersion: 'apps/v1', kind: 'DaemonSet', metadata: { name: app } },
      spec: { selector: { matchLabels: { app } }, template },
    });
    return cluster.readyPods(`app=${app}`, 2);
  };
  const containersOf = async (...apps: string[]) => {
    const { items } = await cluster.rig.getJson(`/api/v1/pods?labelSelector=app+in+(${apps.join()})`);
    const entries = items.map(({ metadata, status }: Json) => [metadata.name, status.containerStatuses[0].containerID]);
    return Object.fromEntries(entries);
  };
  const restartedBy = (run: Json, node: string) =>
    run.node(node).restartPods.map((pod: string) => pod.replace(/-\w+$/, ''));
  const snapshot = async () => {
    const objects = withoutPods(await cluster.snapshotApi(), ['kube-system/kube-proxy-', 'kube-flannel/']);
    // A Service's lists carry the time of their last change.
    return Object.fromEntries(Object.entries(objects).filter(([key]) => !/^endpoint\w+\/shop\//.test(key)));
  };
  const readsAsNode = async ({ metadata }: Json) => {
    const read = `curl --silent --insecure --max-time 3 --user-agent kubelet --output /dev/null --write-out %{http_code} \
      https://${OPEN_HUB}:10268/api/v1/nodes/edge-1 || true`;
    return (await cluster.rig.kubectl('exec', metadata.name, '--', 'sh', '-c', read)) === '200';
  };
  const podOnFirstHost = async (app: string) =>
    (await cluster.readyPods(`app=${app}`, 2)).find(({ spec }) => spec.nodeName === 'edge-1');

  beforeAll(async () => {
    shop = await StockShop.open({ secondsBetweenCalls: 0.5 });
    ({ cluster } = shop);
    filesBefore = await Promise.all(cluster.rig.hosts.map((host) => host.snapshotFiles()));
    apiBefore = await snapshot();
    await startWorkload('database');
    succeeded(await older('convert'));
    await cluster.readyPods('k8s-app=kube-proxy', 3);
    await startWorkload('reader');
    running = await containersOf('stock', 'till', 'database');
  });
  afterAll(() => cluster?.stop());

  test('at first any pod can act as its node, and check fails for that', async () => {
    const reader = await podOnFirstHost('reader');
    expect([await cluster.apiAddressFrom(reader), await readsAsNode(reader)]).toEqual([OPEN_HUB, true]);
    expect(complaintsIn(await cluster.attempt('check'))['security-hub-ports']).toMatch(/^failed: .* convert$/);
  });

  test('with one node dark, a plain convert closes the other, and the dark one works on its old hub when it is back', async () => {
    const [, dark] = shop.hosts;
    await dark.setLink(false);
    await waitFor('the node to be given up', async () => !(await cluster.isReady(dark)));

    const run = await cluster.attempt('convert');
    expect([run.code, run.states]).toEqual([
      1,
      { 'control-plane': 'unchanged', 'edge-1': 'converted', 'edge-2': 'skipped' },
    ]);
    expect(restartedBy(run, 'edge-1')).toContain('default/reader');
    expect((await cluster.run('status')).json.behind).toMatchObject({
      defaults: [],
      hosts: ['edge-2'],
      unmoved: ['edge-2'],
    });
    expect(await older('convert')).toMatchObject({ code: 2, stderr: expect.stringContaining('Upgrade yurtctl') });

    await dark.setLink(true);
    await dark.sh('systemctl restart yurthub');
    await waitFor('its old hub to be ready', () => dark.sh('curl --silent --fail http://127.0.0.1:10267/v1/readyz'));
    await cluster.waitUntilWorking(dark, 'hub without agent');
  });

  test('the next plain convert closes that one too, and only pods that held the address of a hub have restarted', async () => {
    const run = await cluster.run('convert');
    expect(run.states).toEqual({ 'control-plane': 'unchanged', 'edge-1': 'unchanged', 'edge-2': 'converted' });
    expect(restartedBy(run, 'edge-2')).toContain('default/reader');
    expect(await containersOf('stock', 'till', 'database')).toEqual(running);

    const reader = await podOnFirstHost('reader');
    expect([await cluster.apiAddressFrom(reader), await readsAsNode(reader)]).toEqual(['10.96.0.1', false]);
    await onEach((host) => waitFor(`names to be local on ${host.name}`, () => host.sh('nft list table ip yurtctl')));
    const checked = await cluster.attempt('check', '--on-nodes');
    expect([complaintsIn(checked), checked.code]).toEqual([ROLLING_PROXY, 0]);
    await cluster.run('convert', '--dry-run', '--detailed-exitcode');
  });

  test('it comes back from a power cut with its uplink down', async () => {
    await shop.waitUntilServing();
    const addresses = await shop.addresses();
    await cluster.rig.setSiteLink(false);
    await shop.powerCycle();
    await shop.waitUntilServing();
    expect(await shop.addresses()).toEqual(addresses);
    await cluster.rig.setSiteLink(true);
    await onEach((host) => cluster.waitUntilWorking(host, 'hub'));
  });

  test('revert restarts no workload, and leaves no difference', async () => {
    const apps = ['stock', 'till', 'database', 'reader'];
    await waitFor('the kubelets to report the containers of this boot', async () => {
      const now = await containersOf('stock', 'till', 'database');
      return Object.keys(running).every((pod) => now[pod] !== running[pod]);
    });
    await startWorkload('late');
    const [losses, before] = [await shop.countLosses(), await containersOf(...apps, 'late')];
    await cluster.run('revert');
    expect([await losses(), await containersOf(...apps, 'late')]).toEqual([[0, 0], before]);

    await cluster.rig.kubectl('delete', 'daemonsets', 'database', 'reader', 'late', '--cascade=foreground');
    for (const [index, host] of cluster.rig.hosts.entries()) await cluster.waitForFiles(host, filesBefore[index]);
    expect(await snapshot()).toEqual(apiBefore);
  });
});
