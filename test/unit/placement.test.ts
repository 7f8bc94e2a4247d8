import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import { slimNode } from '../../src/cluster/nodes/nodes.js';
import { matchesNode, nodesMatching } from '../../src/cluster/pods/placement.js';

const key = fc.constantFrom('a', 'b', 'c');
const value = fc.constantFrom('1', '2', '');
const labels = fc.dictionary(key, value, { maxKeys: 3 });

test('the index by label finds the nodes that trying each one does', () => {
  const operator = fc.constantFrom('In', 'In', 'NotIn', 'Exists', 'DoesNotExist');
  const requirement = fc.record({ key, operator, values: fc.array(value, { maxLength: 3 }) });
  const term = fc.record({ matchExpressions: fc.array(requirement, { maxLength: 2 }) });
  const demand = fc.record(
    { nodeSelector: labels, nodeAffinity: fc.array(term, { maxLength: 2 }) },
    { requiredKeys: [] },
  );
  const agree = fc.property(fc.array(labels), demand, (fleet, wanted) => {
    const nodes = fleet.map((own, index) => slimNode({ metadata: { name: `n${index}`, labels: own } }));
    const found = nodesMatching(wanted, nodes).sort((a, b) => nodes.indexOf(a) - nodes.indexOf(b));
    expect(found).toEqual(nodes.filter((node) => matchesNode(wanted, node)));
  });
  fc.assert(agree, { seed: 34, numRuns: 500 });
});

test("a workload of one site is tried on that site's nodes alone", () => {
  const nodes = ['1', '2', '3'].map((site) => slimNode({ metadata: { name: site, labels: { site, os: 'linux' } } }));
  nodesMatching({ nodeSelector: { os: 'linux' } }, nodes);
  // The index is made, so only a node that is tried has its labels read.
  const tried = new Set<string>();
  for (const node of nodes) {
    const { name, labels: own } = node;
    Object.defineProperty(node, 'labels', { get: () => tried.add(name) && own });
  }
  nodesMatching({ nodeSelector: { os: 'linux', site: '2' } }, nodes);
  nodesMatching({ nodeAffinity: [{ matchExpressions: [{ key: 'site', operator: 'In', values: ['2'] }] }] }, nodes);
  expect([...tried]).toEqual(['2']);
});
