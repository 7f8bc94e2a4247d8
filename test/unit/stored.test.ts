import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { INVENTORY_FORMAT, readInventory, writeInventory } from '../../src/engine/inventory.js';
import { parseNodeRecord } from '../../src/cluster/nodes/record.js';
import { withRecord } from '../../src/cluster/nodes/nodes.js';
import { DEFAULT_SETTINGS } from '../../src/engine/settings.js';
import type { Json } from '../support/control-plane/index.js';

const SEEDED = { seed: 12, numRuns: 200 };
const names = fc.oneof(fc.constantFrom('', 'edge', 'a b', '../x'), fc.string());

test('an inventory is either not written, or can be read', async () => {
  const outcomes = new Set<boolean>();
  const property = fc.asyncProperty(fc.constantFrom('NodePool', 'ConfigMap'), names, async (kind, name) => {
    let stored: Json;
    const cluster: Json = { apply: async (_: string, body: Json) => (stored = body), find: async () => stored };
    const objects = [{ apiVersion: 'v1', kind, name }];
    const inventory = { format: INVENTORY_FORMAT, settings: DEFAULT_SETTINGS, objects, residue: [] };
    await writeInventory(cluster, inventory as Json).catch(() => undefined);
    outcomes.add(stored !== undefined);
    expect((await readInventory(cluster))?.settings).toEqual(stored && DEFAULT_SETTINGS);
  });
  await fc.assert(property, SEEDED);
  expect(outcomes.size).toBe(2);
});

test('a node record that could not be read is not written', () => {
  const prior = { labels: {}, annotations: {} };
  const record: Json = {
    format: 1,
    role: 'edge',
    state: 'converted',
    pool: '',
    autonomy: 'off',
    hash: '',
    image: '',
    prior,
  };
  const text = withRecord({ ...record, since: 1 }).annotations!['yurtctl.openyurt.io/state']!;
  expect(parseNodeRecord('a', text)).toEqual({ ...record, since: 1 });
  expect(() => withRecord({ ...record, since: NaN })).toThrow('unreadable at since');
});
