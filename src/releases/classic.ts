import type { Manifest, ObjectRef } from '../kube/types.js';
import { NAMESPACE } from './keys.js';

// What the Go yurtctl, v0.3.0 to v0.6.1, did to a cluster.

const RBAC = 'rbac.authorization.k8s.io';

function refs(apiVersion: string, kind: string, namespace: string | undefined, names: string): ObjectRef[] {
  return names.split(' ').map((name) => ({ apiVersion, kind, ...(namespace && { namespace }), name }));
}

const ROLES = 'yurt-controller-manager yurt-tunnel-server yurt-tunnel-agent yurt-hub';

export const CLASSIC_MANAGER = {
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  namespace: NAMESPACE,
  name: 'yurt-controller-manager',
};

/** yurt-app-manager is left out: deleting its CRDs would delete the users' workloads. */
export const CLASSIC_OBJECTS: readonly ObjectRef[] = [
  CLASSIC_MANAGER,
  ...refs('apps/v1', 'Deployment', NAMESPACE, 'yurt-tunnel-server'),
  ...refs('apps/v1', 'DaemonSet', NAMESPACE, 'yurt-tunnel-agent'),
  ...refs('v1', 'Service', NAMESPACE, 'x-tunnel-server-svc x-tunnel-server-internal-svc'),
  ...refs('v1', 'ConfigMap', NAMESPACE, 'yurt-tunnel-server-cfg yurt-tunnel-nodes yurt-hub-cfg'),
  ...refs('v1', 'ServiceAccount', NAMESPACE, 'yurt-controller-manager yurt-tunnel-server'),
  ...refs(`${RBAC}/v1`, 'ClusterRoleBinding', undefined, ROLES),
  ...refs(`${RBAC}/v1`, 'ClusterRole', undefined, ROLES),
];

/** v0.3.0 and v0.4.0 disabled the stock node controller by deleting this binding, which Kubernetes creates. */
export const NODE_CONTROLLER_BINDING: Manifest = {
  apiVersion: `${RBAC}/v1`,
  kind: 'ClusterRoleBinding',
  metadata: {
    name: 'system:controller:node-controller',
    labels: { 'kubernetes.io/bootstrapping': 'rbac-defaults' },
    annotations: { 'rbac.authorization.kubernetes.io/autoupdate': 'true' },
  },
  roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'system:controller:node-controller' },
  subjects: [{ kind: 'ServiceAccount', namespace: NAMESPACE, name: 'node-controller' }],
};
