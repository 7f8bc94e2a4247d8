// What becomes of the webhook and of kube-proxy's gate in a fleet from before the site agent.
import { describe, expect, test } from '@jest/globals';
import { gateIn, restoredConfig } from '../../src/cluster/kube-proxy.js';
import { slimNode } from '../../src/cluster/nodes/nodes.js';
import { readInventory } from '../../src/engine/inventory.js';
import { planRetirement } from '../../src/engine/objects/superseded.js';
import { DEFAULT_SETTINGS } from '../../src/engine/settings.js';
import { describeRef, refOf } from '../../src/kube/paths.js';
import { agentImageOf } from '../../src/settings/site.js';
import type { Json } from '../support/control-plane/index.js';
import { readStoredCluster } from '../support/stored-cluster.js';

const { objects } = await readStoredCluster('converted-by-0.5.1');
const keeperOf = (edit = (object: Json): Json => object) =>
  new Map<string, Json>(
    objects
      .filter(({ metadata }) => metadata.name === 'yurtctl-readiness-keeper')
      .map((object) => [describeRef(refOf(object)), edit(object)]),
  );

const OLD = { features: { offlineStart: 'on' } };
const NEW = { programs: { digest: 'd', version: '0.7.0' }, features: { offlineStart: 'on', readinessKeeper: 'on' } };

function node(name: string, pool: string, more: Json) {
  const record = {
    ...{ format: 1, role: 'edge', state: 'converted', pool, autonomy: 'forever', hash: 'h', image: 'i', since: 1 },
    ...{ prior: { labels: {}, annotations: {} }, ...more },
  };
  const annotations = { 'yurtctl.openyurt.io/state': JSON.stringify(record) };
  return slimNode({ metadata: { name, labels: { 'apps.openyurt.io/nodepool': pool }, annotations } });
}

const plan = (nodes: Json[], settings = {}, keeper = keeperOf()) =>
  planRetirement(
    { keeper, isProxyConfigEdited: true },
    { settings: { ...DEFAULT_SETTINGS, ...settings }, proxyConfigBefore: '' },
    nodes,
  );

test.each<[string, Json, Json, boolean, boolean]>([
  ['has the agent', NEW, {}, false, false],
  ['is from before the agent', OLD, {}, true, true],
  ['has a servant that may yet fail', { ...NEW, state: 'converting' }, {}, true, true],
  ['has a damaged record', { state: 7 }, {}, true, true],
  [
    'cannot lead kube-proxy to its agent',
    { ...NEW, features: { offlineStart: 'on', readinessKeeper: 'no nft' } },
    {},
    false,
    true,
  ],
  ["is another tool's", { convertedBy: 'node-servant' }, {}, false, false],
  ['is to have no keeper', OLD, { readinessKeeper: false }, false, true],
  ['is not to start offline', OLD, { offlineStart: false }, true, false],
])('a node that %s', (_, record, settings, keepsWebhook, keepsGate) => {
  const { deletes, endsEdit } = plan([node('a', 'oslo', NEW), node('b', 'rome', record)], settings);
  expect([deletes.length, endsEdit]).toEqual([keepsWebhook ? 0 : 8, !keepsGate]);
  expect(deletes[0]?.ref.kind).toBe(keepsWebhook ? undefined : 'MutatingWebhookConfiguration');
});

describe('the webhook that stays', () => {
  const fleet = [node('a', 'oslo', NEW), node('b', 'rome', OLD), node('c', 'rome', NEW)];
  const conditionsOf = ({ narrowed }: Json) =>
    narrowed?.webhooks[0].matchConditions.map(({ expression }: Json) => expression);
  const asLive = (live: Json) => keeperOf((object) => (object.webhooks ? live : object));

  test('is narrowed, once, to every node of the pools that need it', () => {
    const first = plan(fleet);
    expect(conditionsOf(first)).toEqual([
      expect.stringContaining('node-controller'),
      expect.stringMatching(/in \["b","c"\]$/),
    ]);
    expect(plan(fleet, {}, asLive(first.narrowed)).objects).toEqual([]);
  });

  test('acts on every node while those are too many to name', () => {
    const many = Array.from({ length: 301 }, (_, index) => node(`n${index}`, 'edge', OLD));
    expect(plan(many).narrowed).toBeUndefined();
    expect(conditionsOf(plan(many, {}, asLive(plan(fleet).narrowed)))).toHaveLength(1);
  });

  test('is left alone on a server that has no matchConditions', () => {
    const keeper = keeperOf((object) => (object.webhooks ? { ...object, webhooks: [{ name: 'hook' }] } : object));
    expect(plan(fleet, {}, keeper).narrowed).toBeUndefined();
  });
});

describe("kube-proxy's configuration", () => {
  const OFF = 'featureGates:\n  WatchListClient: false\n';

  test.each([
    ['# ours\nmode: ipvs\n', `mode: ipvs\n${OFF}`],
    ['featureGates: null\n', OFF],
    ['featureGates:\r\n  WatchListClient: true\r\n', OFF],
    ['{"mode":""}', `mode: ''\n${OFF}`],
  ])('%j is restored to the byte, and without the gate where others have changed it', (before, edited) => {
    expect([restoredConfig(edited, before), restoredConfig(before, before)]).toEqual([before, before]);
    const merged = restoredConfig(`${edited}theirs: 1\n`, before);
    expect([gateIn(merged), merged.includes('theirs: 1')]).toEqual([gateIn(before), true]);
  });

  test.each(['a: [', 'just words', 'featureGates: 3'])('%j is no configuration, and is not edited', (text) => {
    expect(restoredConfig(text, 'mode: ipvs')).toBe(text);
  });
});

test.each([
  ['v1.7.0', undefined, true],
  ['v1.7.0', false, false],
  ['v0.6.1', true, false],
  ['v0.6.1', undefined, false],
])(
  'a format 1 inventory of %s with the keeper stored as %s has an agent: %s',
  async (release, readinessKeeper, has) => {
    const stored = JSON.parse(
      objects.find(({ metadata }) => metadata.name === 'yurtctl-inventory').data['inventory.json'],
    );
    const settings = { ...stored.settings, release, readinessKeeper, offlineStart: false };
    const hubBefore = { imageRegistry: 'openyurt', serverAddr: [], hubArgs: [], bootstrapMode: 'auto', image: '' };
    const data = { 'inventory.json': JSON.stringify({ ...stored, settings, hubBefore }) };
    const inventory: Json = await readInventory({ find: async () => ({ data }) } as Json);
    expect([agentImageOf(inventory.settings) !== undefined, inventory.hubBefore.readinessKeeper]).toEqual([has, has]);
  },
);
