import { NAMESPACE } from './keys.js';
import type { Release } from './release.js';

export const V0_6_1: Release = {
  version: 'v0.6.1',
  // This release's certificates come from the signer kubernetes.io/legacy-unknown, which 1.22 no longer accepts.
  kubernetes: { oldest: 12, newest: 21, newerMayWork: false },
  neededApis: ['coordination.k8s.io/v1'],
  // The manager reads the signerName of every CSR, a field that came with 1.18.
  oldestForStockManager: 18,
  manager: 'yurt-controller-manager',
  replacesNodeController: true,
  templates: {
    manager: ['v0.6.1/manager-rbac', 'v0.6.1/manager'],
    managerApprover: [],
    hub: ['v0.6.1/hub', 'v0.6.1/cluster-info', 'joining'],
    hubConfig: ['v0.6.1/hub-config'],
  },
  templateValues: { controlPlaneLabel: 'node-role.kubernetes.io/master', tunnelHasProxyClient: false },
  hasAutonomyDurations: false,
  servesSites: false,
  isHubConfinable: false,
  hasLegacySigner: true,
  needsClusterInfo: true,
  defaultBootstrapMode: 'token',
  servantEnv: {
    // This hub opens its ports only once it has its certificates, so to answer at all is to be ready.
    HUB_HEALTH_PATH: '/v1/healthz',
    HUB_BOOTSTRAPS_FROM_ROOT: 'yes',
    HUB_NEEDS_IPTABLES: 'yes',
  },
  // The hub's temporary cache file is named tmp_NODE, and a file's name has at most 255 bytes.
  longestCacheableNodeName: 255 - 'tmp_'.length,
  hubArgs: ({ name }) => [
    '--v=2',
    `--node-name=${name}`,
    '--working-mode=edge',
    '--dummy-if-name=hub-dummy0',
    // These two filters block requests until they have listed the NodePools, for which this release has no CRD.
    '--disabled-resource-filters=servicetopology,ingresscontroller',
    '--profiling=false',
  ],
  managerResidue: [
    { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', namespace: NAMESPACE, name: 'yurt-controller-manager' },
  ],
};
