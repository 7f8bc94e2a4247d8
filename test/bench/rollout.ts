import { mapConcurrently } from '../../src/async.js';
import type { Json } from '../support/control-plane/api.js';
import { follow } from '../support/control-plane/follow.js';
import { Fleet } from '../support/fleet.js';
import { edgeNames, startLargeFleet } from '../support/large-fleet.js';
import { ReleasedApp, SHOP, versionOf } from '../support/released-app.js';
import { isPodReady } from '../support/workloads.js';

import { atMost, note } from './scoreboard.js';

const CONCURRENCY = 50;

/** `rollout` beside plain evictions, each of which waits for its successor, with a third of the nodes dark. */
export async function benchRollout(): Promise<void> {
  const [small, large] = [await measureOn(125), await measureOn(500)];
  atMost('requests for each pod, 500 nodes ÷ 125', large.requestsEach / small.requestsEach, 1.05);
  atMost('rollout ÷ evictions, 500 nodes', large.ratio, 1.15);
}

async function measureOn(size: number): Promise<{ ratio: number; requestsEach: number }> {
  const nodes = edgeNames(size);
  const fleet = await startLargeFleet(size, 0, { isThrottled: true });
  try {
    await fleet.run('convert', '--pool-from-label=example.com/site');
    const app = await ReleasedApp.deploy(fleet, size);
    await mapConcurrently(
      nodes.filter((_, index) => index % 3 === 0),
      8,
      (name) => fleet.sim.setReady(name, false),
    );
    const online = nodes.filter((_, index) => index % 3 !== 0);
    const secondsOf = async (version: number, work: () => Promise<unknown>) => {
      await app.release(version);
      const startedAt = performance.now();
      await work();
      const seconds = (performance.now() - startedAt) / 1000;
      if ((await app.nodesAt(version)).length !== online.length) throw new Error(`Some pods lack version ${version}`);
      return seconds;
    };
    const evictions = await secondsOf(2, () => evictAll(fleet, online));
    const { result: rollout, requests } = await fleet.writesDuring(() =>
      secondsOf(3, () =>
        fleet.run('rollout', 'ds/till', '-n', 'shop', '--skip-unready', `--concurrency=${CONCURRENCY}`),
      ),
    );
    note(`${size} nodes: evictions, s`, evictions);
    note(`${size} nodes: rollout, s`, rollout);
    note(`${size} nodes: requests`, requests.length);
    return { ratio: rollout / evictions, requestsEach: requests.length / online.length };
  } finally {
    await fleet.stop();
  }
}

async function evictAll({ api }: Fleet, nodes: readonly string[]): Promise<void> {
  const { items } = await api.get(`${SHOP}/pods`);
  const waiting = new Map<string, () => void>();
  const onChange = (pod: Json) =>
    void (isPodReady(pod) && versionOf(pod) === '2' && waiting.get(pod.spec.nodeName)?.());
  const pods = follow(api, `${SHOP}/pods?labelSelector=app=till`, { onChange, onDelete() {} });
  await mapConcurrently(
    items.filter(({ spec }: Json) => nodes.includes(spec.nodeName)),
    CONCURRENCY,
    async ({ metadata: { name }, spec }: Json) => {
      const isReplaced = new Promise<void>((resolve) => waiting.set(spec.nodeName, resolve));
      await api.post(`${SHOP}/pods/${name}/eviction`, { metadata: { name } });
      await isReplaced;
    },
  );
  await pods.stop();
}
