import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { parseDenials } from '../../src/checks/rbac/forbidden.js';
import { poolLines } from '../../src/commands/status/pools.js';
import { statusLines } from '../../src/commands/status/screen.js';
import { parseQuantity } from '../../src/kube/quantity.js';

test.each([
  ['0', 0, 0],
  ['+1.', 0, 1],
  ['.07', 3, 70],
  ['-1500m', 0, -2],
  ['1n', 3, 1],
  ['2500u', 3, 3],
  ['1k', 0, 1000],
  ['1.5Ki', 0, 1536],
  ['3Mi', 0, 3 * 2 ** 20],
  ['2Ti', 0, 2 ** 41],
  ['1Pi', 0, 2 ** 50],
  ['1Ei', 0, 2 ** 60],
  ['1E', 0, 1e18],
  ['1E3', 0, 1000],
  ['12e-3', 3, 12],
  ['1.2e+3', 0, 1200],
  ...['', '.', 'Mi', '1K', '1ki', '1e', '1 m', '1e3Mi'].map((text) => [text, 0, undefined] as const),
] as [string, number, number | undefined][])('the quantity %j with %d decimals is %d', (text, decimals, expected) => {
  expect(parseQuantity(text, decimals)).toBe(expected);
});

test.each([
  [
    'cannot list resource "jobs" in API group "batch" in the\n  namespace "shop"',
    { verb: 'list', group: 'batch', resource: 'jobs', namespace: 'shop' },
  ],
  [
    'cannot create resource \\\\\\"pods/eviction\\\\\\" in API group \\"\\" at the cluster scope',
    { verb: 'create', group: '', resource: 'pods/eviction' },
  ],
  ['cannot get nodes at the cluster scope', { verb: 'get', group: '', resource: 'nodes' }],
  [
    'cannot update deployments.apps/scale in the namespace “shop”',
    { verb: 'update', group: 'apps', resource: 'deployments/scale', namespace: 'shop' },
  ],
  ['cannot get path "/metrics"', { verb: 'get', group: '', resource: '/metrics' }],
])('a denial is read once from a log that repeats %j', (words, need) => {
  expect([...parseDenials(`E0101 User "jo" ${words}\n`.repeat(3))]).toEqual([['jo', [need]]]);
});

test('the status of any fleet fits 80 columns and 23 rows, and each bar shows every state that its pool has', () => {
  const [name, amount] = [fc.stringMatching(/^[a-z]{1,253}$/, { size: 'max' }), fc.nat(1250)];
  const pool = fc.record({
    name,
    converted: fc.integer({ min: 1, max: 1250 }),
    pending: amount,
    failed: fc.nat(2),
    offline: fc.nat(2),
    ...{ plain: fc.constant(0), outdated: fc.constant(0), held: fc.constant(0), pilot: fc.constant(0) },
  });
  const node = fc.record({ name, state: fc.constant('failed'), problem: fc.record({ message: name }) });
  const drill = fc.record({ name, verdict: fc.constantFrom('passed', 'failed'), startedAt: name, reason: name });
  const property = fc.property(
    name,
    fc.array(pool, { maxLength: 40 }),
    fc.array(node, { maxLength: 40 }),
    fc.array(drill, { maxLength: 40 }),
    (context, pools, attention, drills) => {
      const components = Array(3).fill({ name: 'yurt-tunnel-server', ready: 0, wanted: 1, problem: context });
      const nodeCounts = { total: 5000, cloud: 3, edge: 4997 };
      const fleet = {
        context,
        kubernetes: 'v1.34.3',
        release: 'v1.7.0',
        components,
        nodeCounts,
        pools,
        attention,
        drills,
        ...{
          hubs: [{ image: context, nodes: 1 }],
          emptyPools: [],
          holds: [],
          failures: [],
          misplaced: [],
          cordoned: [],
        },
        trials: [{ platform: context }],
        run: { holder: context, jobs: 50 },
      };
      const lines = statusLines(fleet as never, 80, 23).map((line) =>
        [line]
          .flat()
          .map((span) => [span].flat().at(-1))
          .join(''),
      );
      expect(lines.length).toBeLessThanOrEqual(23);
      expect(lines.filter(({ length }) => length > 80)).toEqual([]);
      const bars = lines.flatMap(
        (line) => / ([█░x?]{20}) +\d+ +\d+ +(\d+) +(\d+)$/.exec(line)?.slice(1).join(' ') ?? [],
      );
      expect(bars.length > 0).toBe(pools.length > 0);
      for (const [bar, failed, offline] of bars.map((text) => text.split(' '))) {
        expect([bar.includes('x'), bar.includes('?')]).toEqual([failed !== '0', offline !== '0']);
      }
    },
  );
  fc.assert(property, { seed: 6, numRuns: 50 });
});

test('the pools fit 80 columns with every kind of node in them', () => {
  const kinds = ['converted', 'failed', 'offline', 'plain', 'outdated', 'held', 'pilot'];
  const tally = fc.record(Object.fromEntries(kinds.map((kind) => [kind, fc.nat(2)])));
  const property = fc.property(fc.stringMatching(/^[a-z]{1,63}$/, { size: 'max' }), tally, (name, some) => {
    const lines = poolLines([{ ...some, name, pending: some.outdated + 1 } as never], 5, 80);
    const texts = lines.map((line) =>
      [line]
        .flat()
        .map((span) => [span].flat().at(-1))
        .join(''),
    );
    expect(texts.filter(({ length }) => length > 80)).toEqual([]);
    expect(texts[2]).toHaveLength(texts[1].length);
  });
  fc.assert(property, { seed: 7, numRuns: 300 });
});
