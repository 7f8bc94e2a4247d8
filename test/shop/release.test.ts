import { afterAll, afterEach, beforeAll, describe, expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/api.js';
import { EdgeCluster } from '../support/edge-cluster.js';
import { windowAround } from '../support/following.js';
import { Host } from '../support/kubeadm/host.js';
import { isPrePull } from '../support/simulation/index.js';
import { Chain, now } from '../support/site/chain.js';
import { CACHE } from '../support/site/mishaps.js';
import { startRegistry } from '../support/site/registry.js';
import { waitFor } from '../support/wait.js';

const { OPENYURT_BIN_DIR, FLANNEL_BIN_DIR, COREDNS_BIN_DIR } = process.env;
const ROLLOUT = ['rollout', 'ds/stock', '--namespace=shop'];
const CACHED_PODS = `${CACHE}/kubelet/pods.v1.core/shop`;
const SERVER = '"^httpd -f -p 8080"';
// As an app that drains would, the server goes on answering for this long.
const GRACE_SECONDS = 8;

// What the agent does in a swap rests on the real hub's cache. Each test goes on from where the last left the cluster.
(OPENYURT_BIN_DIR && FLANNEL_BIN_DIR && COREDNS_BIN_DIR ? describe : describe.skip)('releases to two stores', () => {
  let chain: Chain;
  let cluster: EdgeCluster;
  let north: Host[], south: Host, stores: Host[];
  let repository: string;
  let version = 0;
  let dark: Host[] = [];

  const inShop = (...args: string[]) => cluster.rig.kubectl('--namespace=shop', ...args);
  const pods = async (): Promise<Json[]> => (await cluster.rig.getJson('/api/v1/namespaces/shop/pods')).items;
  const stockOn = async ({ name }: Host) =>
    (await pods()).filter((pod) => !isPrePull(pod) && pod.spec.nodeName === name);
  /** That of the server which runs on the host, whatever the cloud says. */
  const versionOn = async (host: Host) =>
    Number(
      await host
        .sh(`tr '\\0' '\\n' </proc/$(pgrep --oldest --full ${SERVER})/environ | sed -n 's/^VERSION=//p'`)
        .catch(() => 0),
    );
  const serverOn = async (host: Host) => (await host.exec('sh', ['-c', `pgrep --oldest --full ${SERVER}`])).stdout;
  const cut = (hosts: Host[]) => cluster.rig.setSiteLink(false, (dark = hosts));
  const reconnect = async () => void (dark.length > 0 && (await cluster.rig.setSiteLink(true, dark.splice(0))));

  /** Each version has a tag and a ConfigMap that no store has seen, and its image is always pulled. */
  async function release(container: Json = {}): Promise<number> {
    const name = `stock-${++version}`;
    await inShop('create', 'configmap', name, `--from-literal=VERSION=${version}`);
    const readinessProbe = { httpGet: { path: '/ready' } };
    const main = {
      name: 'main',
      image: `${repository}:${version}`,
      imagePullPolicy: 'Always',
      envFrom: [{ configMapRef: { name } }],
      readinessProbe,
      ...container,
    };
    const spec = {
      terminationGracePeriodSeconds: GRACE_SECONDS,
      automountServiceAccountToken: true,
      containers: [main],
    };
    await inShop('patch', 'daemonset', 'stock', '--patch', JSON.stringify({ spec: { template: { spec } } }));
    return version;
  }

  beforeAll(async () => {
    chain = await Chain.open();
    ({ cluster, north, south, stores } = chain);
    for (const host of stores) repository = (await startRegistry(cluster.rig, host)).replace(/:1$/, '');
    await inShop('annotate', 'service', 'stock', 'openyurt.io/topologyKeys=openyurt.io/nodepool');
    await chain.convert();
    await inShop(
      'patch',
      'daemonset',
      'stock',
      '--patch',
      '{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}',
    );
    await release();
    expect((await cluster.run(...ROLLOUT)).json.warnings).toEqual([]);
  });
  afterEach(() => Promise.all([reconnect(), inShop('delete', 'pdb,quota', '--all')]));
  afterAll(() => cluster?.stop());

  test('a release passes a dark store, loses no call in the store with two boxes, and reaches the other in its window', async () => {
    await cut([south]);
    await waitFor('the cloud to miss south', async () => !(await cluster.isReady(south)));
    await chain.dial(north, 'stock');
    await chain.waitUntilAnswered(north, ['stock'], north);
    const [since, wanted] = [now(), await release()];
    const passed = await cluster.run(...ROLLOUT, '--skip-unready');
    await chain.waitUntilAnswered(north, ['stock'], north);
    expect(await chain.answersSince(since, north)).toEqual(north.map(({ name }) => name));
    expect([passed.node(south.name).reason, await Promise.all(stores.map(versionOn))]).toEqual([
      'NotReady',
      [wanted, wanted, wanted - 1],
    ]);
    const [{ sites }] = (await cluster.run('rollout', 'status', '--namespace=shop')).json.workloads;
    expect(sites[0]).toMatchObject({
      pool: 'south',
      images: [`${repository}:${wanted - 1}`],
      offlineSince: expect.any(String),
    });

    await reconnect();
    await waitFor('south to be back', () => cluster.isReady(south));
    const window = windowAround(2, 30);
    expect((await cluster.run(...ROLLOUT, '--skip-unready', '--window', window)).node(south.name).reason).toBe(
      'OutsideWindow',
    );
    await cluster.run(...ROLLOUT, '--follow=10m', '--window', window);
    const [{ metadata }] = await stockOn(south);
    const minutesSinceOpening =
      (Date.parse(metadata.creationTimestamp) - Date.parse(`1970-01-01T${window.slice(0, 5)}Z`)) / 60_000;
    expect([await versionOn(south), minutesSinceOpening % 1440 < 28]).toEqual([wanted, true]);
  });

  test('a missing image stops no pod', async () => {
    const before = await Promise.all(stores.map(serverOn));
    await release({ image: `${repository.replace(':5000', ':5999')}:1` });
    const { code, json } = await cluster.attempt(...ROLLOUT);
    expect([code, json.error.message]).toEqual([1, expect.stringMatching(/ErrImagePull|ImagePullBackOff/)]);
    expect([await Promise.all(stores.map(serverOn)), (await pods()).filter(isPrePull)]).toEqual([before, []]);
  });

  test('a bad version stops at its canary, whose store serves on, and is taken back', async () => {
    const [good, since] = [await versionOn(south), now()];
    const bad = await release({ readinessProbe: { httpGet: { path: '/missing' } } });
    const { json } = await cluster.attempt(...ROLLOUT, '--wait-ready-timeout=20s');
    expect((await cluster.attempt(...ROLLOUT)).node(south.name).reason).toBe('Rejected');
    expect(await Promise.all(stores.map(versionOn))).toEqual([bad, good, good]);
    await cluster.rig.kubectl(.../`kubectl ([^`]+)`/.exec(json.error.hint)![1].split(' '));
    await cluster.run(...ROLLOUT);
    expect([await Promise.all(stores.map(versionOn)), await chain.answersSince(since, north)]).toEqual([
      [good, good, good],
      north.map(({ name }) => name),
    ]);
  });

  describe('the store with one box serves in the dark, and gets the version afterwards, when the uplink is cut', () => {
    let old: { server: string; name: string };
    const isCached = async (words: string) => (await south.exec('sh', ['-c', `grep -qs ${words}`])).code === 0;
    // A budget keeps the eviction back, and a quota the successor.
    const allowEviction = () => inShop('delete', 'pdb', 'stock');
    const allowSuccessor = () => inShop('delete', 'quota', 'stock');
    const untilPulled = () =>
      waitFor('the pre-pull pod to end', async () =>
        (await pods()).some((pod) => isPrePull(pod) && pod.status.phase === 'Succeeded'),
      );
    const untilEnded = () => waitFor('the old server to end', async () => (await serverOn(south)) !== old.server);
    const untilGone = async () => {
      await untilPulled();
      await inShop('create', 'quota', 'stock', '--hard=count/pods=0');
      await allowEviction();
      await waitFor('the old pod to go', async () => (await stockOn(south)).length === 0);
    };

    const STEPS: [string, () => Promise<unknown>, 'old' | 'new'][] = [
      [
        'during the pre-pull',
        async () => {
          await waitFor('the pre-pull pod', () => isCached(`. ${CACHED_PODS}/yurtctl-pre-pull-*`));
          await cut([south]);
          await allowEviction();
        },
        'old',
      ],
      [
        'before the eviction has come',
        async () => {
          await untilPulled();
          await cut([south]);
          await allowEviction();
          await waitFor('the eviction', async () => (await stockOn(south))[0].metadata.deletionTimestamp);
        },
        'old',
      ],
      [
        'while the old pod ends',
        async () => {
          await untilPulled();
          await allowEviction();
          await waitFor('the eviction to come', () => isCached(`deletionTimestamp ${CACHED_PODS}/${old.name}`));
          await cut([south]);
          await untilEnded();
        },
        'old',
      ],
      [
        'between the two pods, and then the power too',
        async () => {
          await untilGone();
          await cut([south]);
          await allowSuccessor();
          await chain.waitUntilAnswered([south], ['stock'], [south]);
          await south.powerOff();
          await south.powerOn();
        },
        'old',
      ],
      [
        'before the new pod has started',
        async () => {
          await untilGone();
          await south.sh('systemctl kill --kill-whom=main --signal=STOP containerd');
          await allowSuccessor();
          await waitFor('the successor to come', () => isCached(`'"stock-${version}"' ${CACHED_PODS}/stock-*`));
          await cut([south]);
          await south.sh('systemctl kill --kill-whom=main --signal=CONT containerd');
        },
        'new',
      ],
    ];

    test.each(STEPS.map(([when, ...rest]) => ({ when, cutThen: rest[0], serving: rest[1] })))(
      '$when',
      async ({ cutThen, serving }) => {
        await chain.dial([south], 'stock');
        old = { server: await serverOn(south), name: (await stockOn(south))[0].metadata.name };
        const [before, wanted] = [await versionOn(south), await release()];
        const selection = [...ROLLOUT, '--in-pool=south'];
        await cluster.readyPods('app=stock', stores.length);
        await inShop('create', 'pdb', 'stock', '--selector=app=stock', '--min-available=9');
        const run = cluster.attempt(...selection);
        await cutThen();
        await chain.waitUntilAnswered([south], ['stock'], [south]);
        expect(await versionOn(south)).toBe(serving === 'old' ? before : wanted);

        await reconnect();
        await run;
        await waitFor('south to be back', () => cluster.isReady(south));
        await cluster.run(...selection, '--follow=5m');
        await chain.waitUntilAnswered([south], ['stock'], [south]);
        const servers = await south.sh(`pgrep --count --full "^httpd -p 8081"`);
        expect([await versionOn(south), servers, (await pods()).filter(isPrePull)]).toEqual([wanted, '1\n', []]);
      },
    );
  });
});
