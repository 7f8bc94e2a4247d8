// For tests that run on every Kubernetes that yurtctl supports.
import { test } from '@jest/globals';
import { kubernetesMinor } from './binaries/index.js';
import type { Api, Json } from './control-plane/index.js';
import { IS_OLD_LINE } from './release-line.js';
import { waitFor } from './wait.js';

/** For a test that needs an API which came with Kubernetes 1.N. */
export const testSince = (minor: number) => (kubernetesMinor() >= minor ? test : test.skip);

/** For a test of what v0.6.1 lacks: pools, durations, webhooks, yurt-manager. */
export const testOnNewLine = IS_OLD_LINE ? test.skip : test;

/** Leaves out the one that v0.6.1 gives on a simulated control-plane node, which has no static pods. */
export const warningsOf = ({ warnings }: Json): string[] =>
  warnings.filter((warning: string) => !(IS_OLD_LINE && warning.startsWith('[node-controller]')));

/** An old kubectl has no --cascade=foreground. */
export async function deleteWithPods(api: Api, ...paths: string[]): Promise<void> {
  for (const path of paths) await api.delete(path, { propagationPolicy: 'Foreground' });
  for (const path of paths) await waitFor(`${path} to go`, async () => !(await api.tryGet(path)));
}
