import type { Manifest, ObjectRef } from './types.js';

export function refOf({ apiVersion, kind, metadata: { namespace, name } }: Manifest): ObjectRef {
  return { apiVersion, kind, ...(namespace === undefined ? {} : { namespace }), name };
}

export function describeRef({ kind, namespace, name }: Omit<ObjectRef, 'apiVersion'>): string {
  return `${kind} ${namespace === undefined ? '' : `${namespace}/`}${name}`;
}

/** Resource names by kind, which save a discovery request. The server is asked about any other kind. */
const RESOURCES: ReadonlyMap<string, string> = new Map(
  [
    ...['ConfigMap', 'Event', 'LimitRange', 'Namespace', 'Node', 'Pod', 'Secret', 'Service', 'ServiceAccount'],
    ...['DaemonSet', 'Deployment', 'ReplicaSet', 'StatefulSet', 'Job', 'Lease', 'PodDisruptionBudget'],
    ...['ClusterRole', 'ClusterRoleBinding', 'Role', 'RoleBinding', 'CustomResourceDefinition', 'NodePool'],
    ...['MutatingWebhookConfiguration', 'ValidatingWebhookConfiguration', 'PriorityClass'],
    ...['ControllerRevision', 'PersistentVolume', 'PersistentVolumeClaim'],
    ...['ValidatingAdmissionPolicy', 'ValidatingAdmissionPolicyBinding'],
  ].map((kind) => [kind, `${kind.toLowerCase().replace(/s$/, 'se').replace(/y$/, 'ie')}s`]),
);

export function knownResourceOf(kind: string): string | undefined {
  return RESOURCES.get(kind);
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

export function apiPath(apiVersion: string): string {
  return `${apiVersion === 'v1' ? '/api' : '/apis'}/${apiVersion}`;
}

export function collectionPath(
  { apiVersion, kind, namespace }: Omit<ObjectRef, 'name'>,
  resource = knownResourceOf(kind),
): string {
  if (resource === undefined) throw new Error(`The resource of ${kind} has to be discovered`);
  const scope = namespace === undefined ? '' : `/namespaces/${encodeURIComponent(namespace)}`;
  return `${apiPath(apiVersion)}${scope}/${resource}`;
}

export function objectPath(ref: ObjectRef, resource?: string): string {
  return `${collectionPath(ref, resource)}/${encodeURIComponent(ref.name)}`;
}

export function nodePath(name: string): string {
  return objectPath({ apiVersion: 'v1', kind: 'Node', name });
}

export function podPath({ namespace, name }: { namespace: string; name: string }): string {
  return objectPath({ apiVersion: 'v1', kind: 'Pod', namespace, name });
}
