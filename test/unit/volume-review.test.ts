import { expect, test } from '@jest/globals';
import fc from 'fast-check';
import jsonPatch from 'fast-json-patch';
import { answerReview } from '../../src/components/volume-guard/review.js';
import type { Json } from '../support/control-plane/index.js';

const OFF_THE_EDGE = { key: 'openyurt.io/is-edge-worker', operator: 'NotIn', values: ['true'] };
const INITIALIZER = { name: 'pvlabel.kubernetes.io' };
const CLOUD = [
  ...'awsElasticBlockStore gcePersistentDisk azureDisk azureFile vsphereVolume photonPersistentDisk'
    .split(' ')
    .map((key) => ({ [key]: {} })),
  ...'ebs.csi.aws.com pd.csi.storage.gke.io disk.csi.azure.com file.csi.azure.com csi.vsphere.vmware.com extra.example'
    .split(' ')
    .map((driver) => ({ csi: { driver } })),
];
const OTHER = [{ local: {} }, { nfs: {}, azureDisk: null }, { csi: { driver: 'local.example' } }, { csi: {} }];

const request = (operation: string, object: Json) => ({
  uid: 'u',
  operation,
  resource: { group: '', resource: 'persistentvolumes' },
  object,
});

function reviewed(operation: string, object: Json, initializers: boolean): Json {
  const { response } = answerReview(
    { request: request(operation, object) },
    { cloudDrivers: ['extra.example'], initializers },
  ) as Json;
  expect(response).toMatchObject({ uid: 'u', allowed: true });
  return response.patch
    ? jsonPatch.applyPatch(structuredClone(object), JSON.parse(atob(response.patch)), true).newDocument
    : object;
}

const maybe = (fields: Record<string, fc.Arbitrary<unknown>>) => fc.option(fc.record(fields, { requiredKeys: [] }));
const listOf = (item: fc.Arbitrary<unknown>) => fc.option(fc.array(item, { maxLength: 3 }));
const requirement = fc.constantFrom(
  OFF_THE_EDGE,
  { ...OFF_THE_EDGE, operator: 'In' },
  { key: 'zone', operator: 'Exists' },
);
const term = fc.record(
  { matchExpressions: listOf(requirement), matchFields: listOf(requirement) },
  { requiredKeys: [] },
);
const volume = fc.record({
  source: fc.constantFrom(...CLOUD, ...OTHER),
  metadata: maybe({
    deletionTimestamp: fc.constantFrom(null, null, '2026-01-01T00:00:00Z'),
    initializers: maybe({ pending: listOf(fc.constantFrom(INITIALIZER, { name: 'other' })) }),
  }),
  nodeAffinity: maybe({ required: maybe({ nodeSelectorTerms: listOf(term) }) }),
});

test('every patch applies cleanly and only adds, and a second review adds nothing', () => {
  const operations = fc.constantFrom('CREATE', 'CREATE', 'UPDATE', 'DELETE', 'CONNECT');
  const property = fc.property(
    volume,
    operations,
    fc.boolean(),
    ({ source, metadata, nodeAffinity }: Json, operation, initializers) => {
      const before = JSON.parse(JSON.stringify({ metadata, spec: { ...source, nodeAffinity } }));
      const after = reviewed(operation, before, initializers);
      expect(reviewed(operation, after, initializers)).toBe(after);

      const applies =
        CLOUD.includes(source) &&
        !metadata?.deletionTimestamp &&
        (operation === 'CREATE' || (operation === 'UPDATE' && !nodeAffinity));
      if (!applies) return expect(after).toBe(before);
      const termsOf = ({ spec }: Json): Json[] => spec.nodeAffinity?.required?.nodeSelectorTerms ?? [];
      const withOurs = ({ matchExpressions, ...rest }: Json) => {
        const had = matchExpressions ?? [];
        return {
          ...rest,
          matchExpressions: had.some(({ operator }: Json) => operator === 'NotIn') ? had : [...had, OFF_THE_EDGE],
        };
      };
      expect(termsOf(after)).toEqual((termsOf(before).length > 0 ? termsOf(before) : [{}]).map(withOurs));
      const pendingOf = ({ metadata }: Json): string[] =>
        (metadata?.initializers?.pending ?? []).map(({ name }: Json) => name);
      const gains = initializers && operation === 'CREATE' && !pendingOf(before).includes(INITIALIZER.name);
      expect(pendingOf(after)).toEqual([...pendingOf(before), ...(gains ? [INITIALIZER.name] : [])]);
    },
  );
  fc.assert(property, { seed: 8, numRuns: 1000 });
});

test('no JSON in any place makes a review throw', () => {
  const json = fc.jsonValue({ maxDepth: 2 });
  const nested = fc.oneof(
    json,
    json.map((nodeSelectorTerms) => ({ required: { nodeSelectorTerms } })),
    json.map((matchExpressions) => ({ required: { nodeSelectorTerms: [{ matchExpressions }] } })),
  );
  const property = fc.property(json, nested, (other, nodeAffinity) => {
    const objects = [
      other,
      { spec: other },
      { metadata: { initializers: { pending: other } }, spec: CLOUD[0] },
      { spec: { ...CLOUD[0], nodeAffinity } },
    ];
    for (const body of [
      other,
      { request: other },
      ...objects.map((object) => ({ request: request('CREATE', object) })),
    ]) {
      expect(answerReview(body, { cloudDrivers: [], initializers: true })).toBeTruthy();
    }
  });
  fc.assert(property, { seed: 8, numRuns: 300 });
});
