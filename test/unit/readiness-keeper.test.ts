import { expect, test } from '@jest/globals';
import jsonPatch from 'fast-json-patch';
import { readinessKeeper } from '../../src/components/readiness-keeper/review.js';
import type { Json } from '../support/control-plane/index.js';

const READY = { type: 'Ready', status: 'True', lastProbeTime: null, lastTransitionTime: '2025-01-01T00:00:00Z' };
const CLEARED = { ...READY, status: 'False', lastTransitionTime: '2025-06-01T00:00:00Z' };
const SCHEDULED = { type: 'PodScheduled', status: 'True' };
const EDGE = { 'openyurt.io/is-edge-worker': 'true' };
const FOREVER = { 'node.beta.openyurt.io/autonomy': 'true' };

const pod = (...conditions: Json[]) => ({
  metadata: { namespace: 'shop', name: 'till' },
  spec: { nodeName: 'edge-1' },
  status: { conditions },
});

const node = ({ labels = EDGE, annotations = FOREVER, ready = 'Unknown' }: Json = {}) => ({
  metadata: { name: 'edge-1', labels, annotations },
  status: {
    conditions: [
      { type: 'MemoryPressure', status: 'False' },
      { type: 'Ready', status: ready },
    ],
  },
});

/** Gives the pod as it would be stored, the nodes that were read, and the log. */
async function admit(changes: Json = {}, found: Json = node()) {
  const request = {
    uid: 'u-1',
    operation: 'UPDATE',
    resource: { group: '', version: 'v1', resource: 'pods' },
    subResource: 'status',
    userInfo: { username: 'system:serviceaccount:kube-system:node-controller' },
    oldObject: pod(SCHEDULED, READY),
    object: pod(SCHEDULED, CLEARED),
    ...changes,
  };
  const [reads, log]: string[][] = [[], []];
  const getNode = async (name: string) => {
    reads.push(name);
    if (found instanceof Error) throw found;
    return found;
  };
  const keeper = readinessKeeper(getNode, (line) => log.push(line));
  const { response }: Json = await keeper.answer({ apiVersion: 'admission.k8s.io/v1', request });
  expect(response).toMatchObject({ uid: 'u-1', allowed: true });
  const patch = response.patch ? JSON.parse(atob(response.patch)) : [];
  return { stored: jsonPatch.applyPatch(request.object, patch, false, false).newDocument, patch, reads, log };
}

test.each([
  ['is silent', {}],
  ['has just come back', { ready: 'True' }],
  ['is autonomous for a time', { annotations: { 'node.openyurt.io/autonomy-duration': '1h' } }],
])('a pod stays as it was when its autonomous edge node %s', async (_, state) => {
  expect(await admit({}, node(state))).toMatchObject({ stored: pod(SCHEDULED, READY), reads: ['edge-1'] });
});

test('a controller manager that has one identity for all its controllers is undone too', async () => {
  const { stored } = await admit({ userInfo: { username: 'system:kube-controller-manager' } });
  expect(stored).toEqual(pod(SCHEDULED, READY));
});

test.each([
  ['kube-system', CLEARED],
  ['shop', READY],
])("only the cluster's own DNS turns not ready: a pod with its label in %s", async (namespace, condition) => {
  const metadata = { namespace, name: 'coredns', labels: { 'k8s-app': 'kube-dns' } };
  const { stored } = await admit({ object: { ...pod(CLEARED), metadata } });
  expect(stored.status.conditions).toEqual([condition]);
});

test('the rest of the same write is kept', async () => {
  const disrupted = { type: 'DisruptionTarget', status: 'True' };
  const { stored } = await admit({ object: pod(disrupted, SCHEDULED, CLEARED) });
  expect(stored).toEqual(pod(disrupted, SCHEDULED, READY));
});

test.each([
  ['reports NotReady itself', { ready: 'False' }],
  ['is not autonomous', { annotations: {} }],
  ['is in the cloud', { labels: { 'openyurt.io/is-edge-worker': 'false' } }],
  ['is not converted', { labels: {} }],
])('a pod turns not ready when its node %s', async (_, state) => {
  expect(await admit({}, node(state))).toMatchObject({ patch: [], reads: ['edge-1'] });
});

test('a pod turns not ready when its node cannot be read, and the log says why', async () => {
  const { patch, log } = await admit({}, new Error('no answer'));
  expect([patch, log]).toEqual([[], [expect.stringMatching(/^warning: .*shop\/till.*edge-1.*no answer$/)]]);
});

test.each([
  ["the kubelet's verdict", { userInfo: { username: 'system:node:edge-1' } }],
  ['a write by no known user', { userInfo: undefined }],
  ['a pod that was not ready', { oldObject: pod(CLEARED) }],
  ['a pod that stays ready', { object: pod(READY) }],
  ['a pod that has no Ready condition', { oldObject: pod(SCHEDULED), object: pod(SCHEDULED) }],
  ['a pod that has no status', { object: { ...pod(), status: {} } }],
  ['a write to the pod itself', { subResource: '' }],
  ['another resource', { resource: { group: '', resource: 'nodes' } }],
])('%s passes with no call to the API', async (_, changes) => {
  expect(await admit(changes)).toMatchObject({ patch: [], reads: [] });
});
