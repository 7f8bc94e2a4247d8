import { expect, test } from '@jest/globals';
import { SettingsGuard } from '../../src/engine/pace/settings-guard.js';
import type { Json } from '../support/control-plane/index.js';
import { readStoredCluster } from '../support/stored-cluster.js';

test("a failed read does not make someone else's settings the run's own", async () => {
  const { objects } = await readStoredCluster('converted-by-0.1.0');
  const stored = objects.find(({ metadata }: Json) => metadata.name === 'yurtctl-inventory');
  const clusterWith = (find: () => unknown): Json => ({ reader: { find: async () => find() } });
  const guard = new SettingsGuard();
  await guard.accept(clusterWith(() => stored));
  await guard.accept(clusterWith(() => Promise.reject(new Error('no answer'))));
  await expect(guard.require(clusterWith(() => undefined))).rejects.toThrow('Someone else has changed');
  await expect(guard.require(clusterWith(() => stored))).resolves.toBeUndefined();
});
