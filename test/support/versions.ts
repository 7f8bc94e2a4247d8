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

export const NO_CORE_DNS = 'Local DNS is left out, because the cluster has no CoreDNS.';

/** Leaves out the one that each line gives on a simulated cluster, which has no static pods and no CoreDNS. */
export const warningsOf = ({ warnings }: Json): string[] =>
  warnings.filter((warning: string) => !warning.startsWith(IS_OLD_LINE ? '[node-controller]' : NO_CORE_DNS));

/** An old kubectl has no --cascade=foreground. */
export async function deleteWithPods(api: Api, ...paths: string[]): Promise<void> {
  for (const path of paths) await api.delete(path, { propagationPolicy: 'Foreground' });
  for (const path of paths) await waitFor(`${path} to go`, async () => !(await api.tryGet(path)));
}
