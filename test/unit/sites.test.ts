import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { identityOf } from '../../src/bin/identity.js';
import { planLines, resultLines } from '../../src/cli/summary.js';
import { covers, type Hold, holdOn, lifted } from '../../src/cluster/nodes/holds.js';
import type { NodeResult, RunResult } from '../../src/results.js';

const NODES = ['a', 'b', 'c'].flatMap((pool) => [1, 2, 3].map((n): [string, string] => [`${pool}${n}`, pool]));
const holdOf = (scope: Partial<Hold>): Hold => ({
  ...{ reason: 'r', by: 'b', at: '', reverts: false, nodes: [], pools: [], fleet: false, except: [] },
  ...scope,
});

test('letting nodes go frees those, and no others, whatever the hold', () => {
  const some = fc.subarray(NODES, { minLength: 1 });
  const holds = fc.oneof(
    some.map((nodes) => holdOf({ nodes })),
    fc.subarray(['a', 'b', 'c']).map((pools) => holdOf({ pools, nodes: NODES.filter(([, it]) => pools.includes(it)) })),
    fc.constant(holdOf({ fleet: true, nodes: NODES })),
  );
  const property = fc.property(holds, fc.array(some, { maxLength: 3 }), (hold, rounds) => {
    const rest = rounds.reduce(
      (left, nodes) => left.flatMap((it) => lifted(it, { nodes, pools: [], fleet: false })),
      [hold],
    );
    const expected = NODES.filter((node) => covers(hold, ...node) && !rounds.flat().includes(node));
    expect(NODES.filter((node) => holdOn(rest, ...node))).toEqual(expected);
  });
  fc.assert(property, { seed: 17, numRuns: 300 });
});

test('a held pool holds a node that comes later, and a hold that forbids a revert outweighs one that asks for it', () => {
  const [freeze, exit] = [holdOf({ pools: ['a'] }), holdOf({ fleet: true, reverts: true })];
  expect([holdOn([freeze, exit], 'new', 'a'), holdOn([freeze, exit], 'new', 'b')]).toEqual([freeze, exit]);
});

test('the plan and the summary of 5,000 nodes in 1,667 pools stay short, and -v names every node', () => {
  const runOf = (nodeOf: (index: number) => Partial<NodeResult>): RunResult => ({
    ...{ ok: true, command: 'convert', dryRun: false, changes: [], warnings: [] },
    objects: Array.from({ length: 1667 }, (_, i) => ({
      kind: 'NodePool',
      name: `p${i}`,
      action: 'create',
      done: true,
    })),
    nodes: Array.from({ length: 5000 }, (_, i) => ({
      ...{ name: `node-${i}`, role: 'edge', state: 'planned', pool: `p${Math.floor(i / 3)}`, autonomy: 'forever' },
      ...nodeOf(i),
    })),
  });
  const plan = runOf((i) => ({ why: 'it is not converted', restartPods: [`kube-system/proxy-${i}`] }));
  const result = runOf((i) =>
    i % 5 ? { state: 'converted' } : { state: 'failed', reason: 'DiskFull', message: `${i} MB` },
  );
  const short = [planLines(plan, false), planLines(plan, false, true), resultLines(result, false)];
  expect(short.filter((lines) => lines.length > 45 || lines.some(({ length }) => length > 120))).toEqual([]);
  expect(short[0]).toEqual(
    expect.arrayContaining([
      '    convert (autonomy forever), because it is not converted: 5000 nodes in 1667 pools',
      '      p0: node-0, node-1, node-2',
    ]),
  );
  for (const lines of [planLines(plan, true), resultLines(result, true)])
    expect(new Set(lines.join().match(/node-\d+/g)).size).toBe(5000);
});

test.each([
  [{ USER: 'jo' }, 'jo@box (pid 7)'],
  [{ USER: 'root', GITLAB_USER_LOGIN: 'jo', CI_JOB_URL: 'https://ci.test/9' }, 'jo@box (pid 7, job https://ci.test/9)'],
  [
    { GITHUB_ACTOR: 'jo', GITHUB_SERVER_URL: 'https://gh.test', GITHUB_REPOSITORY: 'a/b', GITHUB_RUN_ID: '9' },
    'jo@box (pid 7, job https://gh.test/a/b/actions/runs/9)',
  ],
  [{ USER: 'jo', BUILD_URL: 'https://jo:secret@ci.test/9?token=secret' }, 'jo@box (pid 7, job https://ci.test/9)'],
])('a run in %j is by %s', (env, identity) => expect(identityOf(env, 'box', 7)).toBe(identity));
