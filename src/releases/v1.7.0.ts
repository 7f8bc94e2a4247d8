import { NAMESPACE } from './keys.js';
import type { Release } from './release.js';

export const V1_7_0: Release = {
  version: 'v1.7.0',
  kubernetes: { oldest: 22, newest: 34, newerMayWork: true },
  neededApis: [],
  manager: 'yurt-manager',
  replacesNodeController: false,
  templates: {
    manager: ['v1.7.0/nodepool-crd', 'v1.7.0/manager-rbac', 'v1.7.0/manager-webhooks', 'v1.7.0/manager'],
    managerApprover: ['v1.7.0/manager-approver'],
    hub: ['v1.7.0/hub', 'joining'],
    hubConfig: ['v1.7.0/hub-config'],
  },
  templateValues: { controlPlaneLabel: 'node-role.kubernetes.io/control-plane', tunnelHasProxyClient: true },
  nodePoolApi: 'apps.openyurt.io/v1beta2',
  hasAutonomyDurations: true,
  servesSites: true,
  isHubConfinable: true,
  hasLegacySigner: false,
  needsClusterInfo: false,
  defaultBootstrapMode: 'auto',
  servantEnv: {},
  // The hub names a cache folder after the node, and a file's name has at most 255 bytes.
  longestCacheableNodeName: 255 - 'multiplexer-proxy-'.length,
  hubArgs: ({ name, pool, namespace }) => [
    // At --v=2 the hub logs each request twice, and offline the kubelet repeats its reports every 10 s.
    '--v=1',
    `--node-name=${name}`,
    `--nodepool-name=${pool}`,
    `--namespace=${namespace}`,
    '--working-mode=edge',
    // The hub authenticates no client, so keep it off the node's address. This also lets it start with no network.
    '--node-ip=127.0.0.1',
    '--profiling=false',
    // The kubelet's own tolerance. With the hub's defaults, 2 s and two successes in a row, a slow or flapping link
    // leaves the node NotReady.
    '--heartbeat-timeout-seconds=10',
    '--heartbeat-healthy-threshold=1',
  ],
  managerResidue: [
    { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', namespace: NAMESPACE, name: 'cloud-yurt-manager' },
    // yurtctl creates this Secret, but the manager strips yurtctl's annotation when it stores its certificates.
    { apiVersion: 'v1', kind: 'Secret', namespace: NAMESPACE, name: 'yurt-manager-webhook-certs' },
  ],
};
