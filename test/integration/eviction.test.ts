import { afterAll, expect, test } from '@jest/globals';
import { evictPods } from '../../src/cluster/pods/evictions.js';
import { evict } from '../../src/cluster/pods/changes.js';
import { slimPod } from '../../src/cluster/pods/pods.js';
import { connect } from '../../src/engine/connect.js';
import { startControlPlane } from '../support/control-plane/index.js';
import { waitFor } from '../support/wait.js';
import { barePod, podSpec } from '../support/workloads.js';

const cp = await startControlPlane();
const { signal } = new AbortController();
const as = (kubeconfig: string) =>
  connect({ kubeconfig, env: {}, homeDir: cp.dir, emit: () => undefined, signal } as never);
const [admin, stranger] = [await as(cp.kubeconfig), await as(await cp.kubeconfigFor('stranger'))];
afterAll(() => {
  admin.close();
  stranger.close();
  return cp.stop();
});

test('a pod whose namespace is being deleted counts as evicted once it is stopping; a lack of rights is final', async () => {
  await cp.api.post('/api/v1/namespaces', { metadata: { name: 'closing' } });
  const pods = '/api/v1/namespaces/closing/pods';
  // With no kubelet it never ends, and so holds its namespace.
  const manifest = barePod('till', podSpec('example.test/app', { nodeName: 'a' }), 'closing');
  const pod = slimPod(await waitFor('its ServiceAccount', () => cp.api.post(pods, manifest)));
  await expect(evict(stranger.client, pod)).rejects.toThrow('cannot create resource "pods/eviction"');

  await cp.kubectl('delete', 'namespace', 'closing', '--wait=false');
  const trial = { metadata: { name: 'till' }, deleteOptions: { dryRun: ['All'] } };
  await waitFor('admission to know', () =>
    cp.api.post(`${pods}/till/eviction`, trial).then(
      () => false,
      (error) => String(error).includes('being terminated'),
    ),
  );
  expect(await evictPods(admin.client, [pod], { timeoutMs: 60_000, signal, emit: () => undefined })).toEqual([]);
  expect((await cp.api.get(`${pods}/till`)).metadata.deletionTimestamp).toBeDefined();
  expect(await evict(admin.client, { ...pod, name: 'gone', uid: 'gone' })).toBeUndefined();
});
