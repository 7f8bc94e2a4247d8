import { afterAll, beforeAll, describe, expect, test } from '@jest/globals';
import { withoutPods } from '../support/api-snapshot.js';
import type { Json } from '../support/control-plane/index.js';
import { EdgeCluster, HUB_UNDER_TEST } from '../support/edge-cluster.js';
import { Shop } from '../support/kubeadm/shop.js';
import { waitFor } from '../support/wait.js';

const NODE_CONTROLLER = 'system:serviceaccount:kube-system:node-controller';
const ALL = ['a', 'b', 'fickle'];
const STEADY = ['a', 'b'];

// Each test goes on from where the one before it left the cluster.
describe(`a Service on a site of two nodes, against ${HUB_UNDER_TEST}`, () => {
  let cluster: EdgeCluster;
  let shop: Shop;
  let filesBefore: Record<string, string>[];
  let apiBefore: Record<string, Json>;

  const waitUntilServedBy = async (names: string[]) => {
    await shop.waitUntilListed(names);
    await shop.waitUntilAnsweredBy(names);
  };
  const waitUntilNodesAre = (wanted: string) =>
    waitFor(
      `both nodes' Ready to be ${wanted}`,
      async () => {
        const nodes = await Promise.all(cluster.rig.workers.map((host) => cluster.node(host)));
        return nodes.every(
          ({ status }) => status.conditions.find(({ type }: Json) => type === 'Ready').status === wanted,
        );
      },
      { timeoutMs: 180_000 },
    );
  const waitForNodeController = () =>
    waitFor('the node controller to have written the status of every server', async () => {
      const written = (await cluster.rig.auditEvents())
        .filter(({ user, responseStatus }) => user.username === NODE_CONTROLLER && responseStatus?.code === 200)
        .map(({ objectRef }) => `${objectRef?.resource}/${objectRef?.name}/${objectRef?.subresource}`);
      return ALL.every((name) => written.includes(`pods/${name}/status`));
    });
  const writesThatFailedOpen = async () =>
    (await cluster.rig.auditEvents())
      .filter(
        ({ user, annotations = {} }) =>
          user.username === NODE_CONTROLLER && Object.keys(annotations).some((key) => key.startsWith('failed-open.')),
      )
      .map(({ requestURI }) => requestURI);
  const snapshot = async () => {
    const objects = withoutPods(await cluster.snapshotApi(), ['kube-system/kube-proxy-']);
    // The Service's lists carry the time of their last change.
    return Object.fromEntries(Object.entries(objects).filter(([key]) => !/^endpoint\w+\/default\/shop/.test(key)));
  };

  beforeAll(async () => {
    cluster = await EdgeCluster.start(['edge-1', 'edge-2']);
    await cluster.rig.favour();
    const [first, second] = cluster.rig.workers;
    shop = await Shop.open(cluster.rig, { a: first, b: second, fickle: second }, first);
    filesBefore = await Promise.all(cluster.rig.hosts.map((host) => host.snapshotFiles()));
    apiBefore = await snapshot();
    await cluster.run('convert', '--canary=0');
  });
  afterAll(() => cluster?.stop());

  test('online, a pod whose probe fails leaves its Service, and comes back when it passes', async () => {
    await shop.setProbe('fickle', false);
    try {
      await waitUntilServedBy(STEADY);
    } finally {
      await shop.setProbe('fickle', true);
    }
    await waitUntilServedBy(ALL);
  });

  test('a cut and a reconnection lose no call and no endpoint, and a probe that failed meanwhile then counts', async () => {
    const alwaysListed = await shop.recordListings();
    const callsBefore = (await shop.calls()).length;

    await cluster.rig.setSiteLink(false);
    try {
      await shop.setProbe('fickle', false);
      await waitUntilNodesAre('Unknown');
      await waitForNodeController();
      expect(await writesThatFailedOpen()).toEqual([]);
      await shop.waitUntilAnsweredBy(ALL);
      expect(await alwaysListed()).toEqual(ALL);
    } finally {
      await cluster.rig.setSiteLink(true);
    }
    await waitUntilNodesAre('True');
    await waitUntilServedBy(STEADY);

    expect(await alwaysListed()).toEqual(STEADY);
    expect((await shop.calls()).slice(callsBefore)).not.toContain('lost');
  });

  test('revert leaves no difference', async () => {
    await shop.setProbe('fickle', true);
    await shop.waitUntilListed(ALL);
    await cluster.run('revert', '--canary=0');
    for (const [index, host] of cluster.rig.hosts.entries()) await cluster.waitForFiles(host, filesBefore[index]);
    expect(await snapshot()).toEqual(apiBefore);
  });
});
