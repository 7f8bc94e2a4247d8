import type { Manifest, ObjectRef } from './types.js';

export function refOf({ apiVersion, kind, metadata: { namespace, name } }: Manifest): ObjectRef {
  return { apiVersion, kind, ...(namespace === undefined ? {} : { namespace }), name };
}

export function describeRef({ kind, namespace, name }: Omit<ObjectRef, 'apiVersion'>): string {
  return `${kind} ${namespace === undefined ? '' : `${namespace}/`}${name}`;
}

/** Every kind that yurtctl handles has a regular plural, which saves a round of discovery. */
export function resourceOf(kind: string): string {
  return `${kind.toLowerCase()}s`;
}

export function groupOf(apiVersion: string): string {
  return apiVersion.slice(0, Math.max(0, apiVersion.indexOf('/')));
}

export function collectionPath({ apiVersion, kind, namespace }: Omit<ObjectRef, 'name'>): string {
  const scope = namespace === undefined ? '' : `/namespaces/${encodeURIComponent(namespace)}`;
  return `${apiVersion === 'v1' ? '/api' : '/apis'}/${apiVersion}${scope}/${resourceOf(kind)}`;
}

export function objectPath(ref: ObjectRef): string {
  return `${collectionPath(ref)}/${encodeURIComponent(ref.name)}`;
}

export function nodePath(name: string): string {
  return objectPath({ apiVersion: 'v1', kind: 'Node', name });
}

export function podPath({ namespace, name }: { namespace: string; name: string }): string {
  return objectPath({ apiVersion: 'v1', kind: 'Pod', namespace, name });
}
