import { afterAll, beforeAll, expect, test } from '@jest/globals';
import type { Json } from '../support/control-plane/index.js';
import { Fleet, SYSTEM } from '../support/fleet.js';
import { editInventory } from '../support/inventory.js';
import { testSince } from '../support/versions.js';
import { waitFor } from '../support/wait.js';

const CRDS = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const POLICIES = '/apis/example.test/v1/sitepolicies';
const CRD = { apiVersion: 'apiextensions.k8s.io/v1', kind: 'CustomResourceDefinition' };
const POLICY = { apiVersion: 'example.test/v1', kind: 'SitePolicy' };
const annotations = { 'yurtctl.openyurt.io/applied': 'any' };

let fleet: Fleet;

beforeAll(async () => {
  fleet = await Fleet.start([{ name: 'cp', controlPlane: true }, 'a']);
});
afterAll(() => fleet.stop());

const namesAt = async (path: string) => (await fleet.api.get(path)).items.map(({ metadata }: Json) => metadata.name);

/** As a component would leave them: marked, and in the inventory. */
async function addOwnPolicy(): Promise<void> {
  const name = 'sitepolicies.example.test';
  const versions = [{ name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } }];
  const spec = {
    group: 'example.test',
    scope: 'Cluster',
    names: { kind: POLICY.kind, plural: 'sitepolicies' },
    versions,
  };
  if (!(await namesAt(CRDS)).includes(name))
    await fleet.api.post(CRDS, { ...CRD, metadata: { name, annotations }, spec });
  await waitFor('the kind', () => fleet.api.post(POLICIES, { ...POLICY, metadata: { name: 'ours', annotations } }));
  await waitFor('its discovery', () => fleet.api.get('/apis/example.test/v1'));
  await editInventory(fleet, ({ objects }) => objects.push({ ...CRD, name }, { ...POLICY, name: 'ours' }));
}

testSince(22)("revert keeps any CRD that holds a user's objects, and deletes one that does not", async () => {
  await fleet.run('convert');
  await addOwnPolicy();
  await fleet.api.post(POLICIES, { ...POLICY, metadata: { name: 'theirs' } });
  const { json } = await fleet.run('revert');
  expect(json.warnings).toEqual([expect.stringMatching(/sitepolicies.example.test stays: .*SitePolicy.*: theirs\.$/)]);
  expect([await namesAt(POLICIES), await namesAt(CRDS)]).toEqual([['theirs'], ['sitepolicies.example.test']]);

  await fleet.cp.kubectl('delete', '--raw', `${POLICIES}/theirs`);
  await fleet.run('convert');
  await addOwnPolicy();
  expect([(await fleet.run('revert')).json.warnings, await namesAt(CRDS)]).toEqual([[], []]);
});

test('revert deletes a built-in kind whose plural is irregular, and passes over a kind that is gone', async () => {
  const policies = SYSTEM.replace('/api/', '/apis/networking.k8s.io/') + '/networkpolicies';
  const ref = { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', namespace: 'kube-system', name: 'ours' };
  await fleet.run('convert');
  await fleet.api.post(policies, { metadata: { name: 'ours', annotations }, spec: { podSelector: {} } });
  await editInventory(fleet, ({ objects }) =>
    objects.push(ref, { apiVersion: 'gone.test/v1', kind: 'Gone', name: 'a' }),
  );
  await fleet.run('revert');
  expect(await namesAt(policies)).toEqual([]);
});
