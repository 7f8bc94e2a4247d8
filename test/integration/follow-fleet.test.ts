// The control plane is real, and the kubelets and servants are simulated.
import { afterAll, beforeAll, expect } from '@jest/globals';
import fc from 'fast-check';
import { mapConcurrently } from '../../src/async.js';
import type { Json } from '../support/control-plane/index.js';
import { EDGE, Fleet, POOL } from '../support/fleet.js';
import { fleetFile, startRun } from '../support/following.js';
import { edgeNames } from '../support/large-fleet.js';
import { testOnNewLine as test } from '../support/versions.js';
import { waitFor } from '../support/wait.js';

const NODES = edgeNames(500);
const siteOf = (name: string) => `site-${Math.floor(Number(name.slice(-4)) / 5)}`;
const [DARK] = fc.sample(fc.shuffledSubarray(NODES, { minLength: 167, maxLength: 167 }), { seed: 18, numRuns: 1 });
const FILE = fleetFile({
  rollout: { 'max-per-pool': 2 },
  pools: [...new Set(NODES.map(siteOf))].map((name) => ({ name, selector: { site: name } })),
});

let fleet: Fleet;

beforeAll(async () => {
  const workers = NODES.map((name) => ({ name, labels: { site: siteOf(name) }, ready: !DARK.includes(name) }));
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, ...workers]);
});
afterAll(() => fleet.stop());

test('one command converts 500 nodes as they come back, through a kill and a revert of one pool', async () => {
  const { sim, cp, api } = fleet;
  const follow = () => startRun(cp.kubeconfig, ['convert', '-f', '-', '--follow', '1h'], FILE);
  const [early, late] = [DARK.slice(0, -20), DARK.slice(-20)];
  // Its last node comes back only after the revert.
  const troubled = late.map(siteOf).find((site) => DARK.filter((name) => siteOf(name) === site).length === 1)!;

  const killed = follow();
  await waitFor('100 servants', () => sim.servantRuns.length >= 100, { timeoutMs: 300_000 });
  expect(await killed.kill()).toBe(137);

  const run = follow();
  await run.says('Waiting for 167 deferred nodes');
  // Every fifth loses its link again while its servant is at work.
  const flapping = new Set(early.filter((_, index) => index % 5 === 0));
  sim.onServant(async ({ node }) => {
    if (!flapping.delete(node)) return;
    await sim.setReady(node, false);
    await sim.setReady(node, true);
  });
  const returning = mapConcurrently(early, 2, async (name) => {
    for (const isReady of flapping.has(name) ? [true, false, true] : [true]) await sim.setReady(name, isReady);
  });
  await run.says(': started');
  const reverted = await fleet.run('revert', '--in-pool', troubled, '--skip-unready');
  expect(Object.values(reverted.states).filter((state) => state === 'reverted')).toHaveLength(4);
  await returning;
  await sim.addNode({ name: 'edge-0500', labels: { site: 'site-0' } });
  await mapConcurrently(late, 2, (name) => sim.setReady(name, true));

  const { code, json, stderr } = await run.result();
  expect([code, json.error, stderr.match(/^Plan:/gm)?.length]).toEqual([0, undefined, 1]);
  expect(json.nodes.filter(({ state }: Json) => !['converted', 'unchanged'].includes(state))).toMatchObject([
    { pool: troubled, reason: 'Held' },
  ]);
  const { items } = await api.get(`/api/v1/nodes?labelSelector=${EDGE}=true`);
  expect(Object.fromEntries(items.map(({ metadata }: Json) => [metadata.name, metadata.labels[POOL]]))).toEqual({
    ...Object.fromEntries(NODES.filter((name) => siteOf(name) !== troubled).map((name) => [name, siteOf(name)])),
    'edge-0500': 'site-0',
  });
  expect([flapping.size, await fleet.jobNames()]).toEqual([0, []]);
});
