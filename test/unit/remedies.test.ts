import { expect, test } from '@jest/globals';
import { cloudNodesCheck } from '../../src/checks/preflight/scheduling.js';
import { slimNode } from '../../src/cluster/nodes/nodes.js';
import { commandForNodes } from '../../src/cluster/nodes/repairs.js';
import { planApply } from '../../src/cluster/objects/steps.js';
import { renderComponents } from '../../src/components/render.js';
import { edgeTargets, requireValidPools } from '../../src/conversion/targets/edge-targets.js';
import { nodeStatusOf } from '../../src/engine/nodes/node-status.js';
import { DEFAULT_SETTINGS } from '../../src/engine/settings.js';
import { byProblem, findingForNodes } from '../../src/findings/check.js';
import { NEWEST_RELEASE } from '../../src/releases/index.js';
import type { Json } from '../support/control-plane/index.js';
import { nodeObject, type NodeOptions } from '../support/simulation/nodes.js';

const nodeOf = (options: NodeOptions) => slimNode(nodeObject(options, '1.34.0') as Json);

test('a command for a whole fleet names only as many nodes as a shell would take, and says so', () => {
  const nodes = Array.from({ length: 5000 }, (_, index) => ({ name: `store-${index}.example.com` }));
  const finding = findingForNodes(
    nodes,
    { severity: 'error', message: 'bad', remedy: 'Mend them:' },
    commandForNodes('convert'),
  )!;
  expect([finding.command!.split(',').length, finding.nodes!.length]).toEqual([100, 5000]);
  expect(finding.remedy).toContain('first 100');
});

test('the command for offline nodes with one problem names them all', () => {
  const record = {
    format: 1,
    role: 'edge',
    state: 'converting',
    pool: '',
    autonomy: 'off',
    hash: '',
    image: '',
    since: 0,
  };
  const annotations = {
    'yurtctl.openyurt.io/state': JSON.stringify({ ...record, prior: { labels: {}, annotations: {} } }),
  };
  const problems = ['a', 'b'].map((name) => ({
    name,
    ...nodeStatusOf(nodeOf({ name, annotations, ready: false }), { jobs: new Map(), holds: [] }).problem!,
  }));
  expect(byProblem(problems, () => 'error')).toMatchObject([{ command: 'yurtctl convert --edge-nodes a,b' }]);
});

test('the tolerations that a hint asks for include those recorded, which the flag would replace', async () => {
  const settings = { ...DEFAULT_SETTINGS, tolerations: ['first'] };
  const cloud = [nodeOf({ name: 'cp', taints: ['first', 'second'].map((key) => ({ key, effect: 'NoSchedule' })) })];
  const applies = planApply(
    renderComponents(settings, { cloudNodeCount: 1, pools: [], installManager: true }),
    new Map(),
  );
  expect(
    await cloudNodesCheck.test({
      release: NEWEST_RELEASE,
      nodes: cloud,
      cloud,
      settings,
      applies,
      toTrust: new Set(['cp']),
    } as Json),
  ).toContainEqual(
    expect.objectContaining({ remedy: expect.stringContaining('--toleration first --toleration second:NoSchedule') }),
  );
});

test("before a first conversion, the hint for a node with no pool label keeps the run's other flags", () => {
  const settings = { ...DEFAULT_SETTINGS, poolFromLabel: 'store' };
  expect(() => requireValidPools(edgeTargets([nodeOf({ name: 'a' })], { settings }, settings), 'store')).toThrow(
    expect.objectContaining({ hint: expect.stringContaining('the same command with --edge-nodes a --node-pool') }),
  );
});
