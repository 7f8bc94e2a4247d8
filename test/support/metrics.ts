import { mapConcurrently } from '../../src/async.js';
import type { Fleet } from './fleet.js';
import { waitFor } from './wait.js';

/** The real API server serves metrics.k8s.io from a CRD, with these figures in place of metrics-server's. */
export async function serveNodeMetrics(
  { api }: Fleet,
  usages: Record<string, { cpu: string; memory: string }>,
): Promise<void> {
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await api.post('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: 'nodes.metrics.k8s.io', annotations: { 'api-approved.kubernetes.io': 'unapproved, for tests' } },
    spec: {
      ...{ group: 'metrics.k8s.io', scope: 'Cluster', names: { plural: 'nodes', kind: 'NodeMetrics' } },
      versions: [{ name: 'v1beta1', served: true, storage: true, schema }],
    },
  });
  const path = '/apis/metrics.k8s.io/v1beta1/nodes';
  await waitFor('the metrics API', () => api.get(path));
  await mapConcurrently(Object.entries(usages), 8, ([name, usage]) =>
    api.post(path, {
      apiVersion: 'metrics.k8s.io/v1beta1',
      kind: 'NodeMetrics',
      metadata: { name },
      window: '10s',
      usage,
    }),
  );
}
