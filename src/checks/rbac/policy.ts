import type { KubeReader } from '../../kube/client.js';
import { allows, type Permission } from '../../kube/rbac.js';
import type { Manifest, PolicyRule, Role, RoleBinding, Subject } from '../../kube/types.js';
import { needsOf } from './needs.js';

const RBAC = '/apis/rbac.authorization.k8s.io/v1';

export interface Account {
  namespace: string;
  name: string;
}

export interface Identity {
  user: string;
  groups: string[];
  account?: Account;
}

/** Names a role or a binding. With no namespace, it is a ClusterRole or ClusterRoleBinding. */
export interface Named {
  namespace?: string;
  name: string;
}

/** A binding with its role. */
export interface Grant extends Named {
  subjects: Subject[];
  role: Named;
  /** Undefined if the role does not exist. */
  rules?: PolicyRule[];
}

/** A set of RBAC bindings and roles. */
export interface Policy {
  grants: Grant[];
  /** Kubernetes rewrites a managed role, so an edit to it would not last. */
  roles: (Named & { isManaged: boolean })[];
}

export const accountName = ({ namespace, name }: Account): string => `${namespace}/${name}`;

export function identityOf(user: string): Identity {
  const [, namespace, name] = /^system:serviceaccount:([^:]+):([^:]+)$/.exec(user) ?? [];
  if (namespace && name) {
    const groups = ['system:serviceaccounts', `system:serviceaccounts:${namespace}`, 'system:authenticated'];
    return { user, groups, account: { namespace, name } };
  }
  if (user === 'system:anonymous') return { user, groups: ['system:unauthenticated'] };
  return { user, groups: [...(user.startsWith('system:node:') ? ['system:nodes'] : []), 'system:authenticated'] };
}

export function identityOfAccount({ namespace, name }: Account): Identity {
  return identityOf(`system:serviceaccount:${namespace}:${name}`);
}

export async function readPolicy(reader: KubeReader): Promise<Policy> {
  const list = async <T extends Role | RoleBinding>(...resources: string[]): Promise<T[]> => {
    const slim = ({ metadata: { namespace, name, labels }, ...rest }: T): T =>
      ({ ...rest, metadata: { namespace, name, labels } }) as T;
    const listings = await Promise.all(resources.map((resource) => reader.list(`${RBAC}/${resource}`, {}, slim)));
    return listings.flatMap(({ items }) => items);
  };
  return policyOf(
    await list<Role>('clusterroles', 'roles'),
    await list<RoleBinding>('clusterrolebindings', 'rolebindings'),
  );
}

/** Returns what these manifests grant. For yurtctl's own manifests, that is what their programs need. */
export function policyIn(manifests: readonly Manifest[]): Policy {
  const ofKind = (pattern: RegExp): unknown[] => manifests.filter(({ kind }) => pattern.test(kind));
  return policyOf(ofKind(/Role$/) as Role[], ofKind(/RoleBinding$/) as RoleBinding[]);
}

function policyOf(roles: readonly Role[], bindings: readonly RoleBinding[]): Policy {
  const keyOf = ({ namespace = '', name }: Named): string => `${namespace}/${name}`;
  const rules = new Map(roles.map(({ metadata, rules }) => [keyOf(metadata), rules ?? []]));
  return {
    grants: bindings.map(({ metadata: { namespace, name }, roleRef, subjects = [] }) => {
      const role = { namespace: roleRef.kind === 'Role' ? namespace : undefined, name: roleRef.name };
      return { namespace, name, subjects, role, rules: rules.get(keyOf(role)) };
    }),
    roles: roles.map(({ metadata: { namespace, name, labels = {} }, aggregationRule }) => ({
      ...{ namespace, name },
      isManaged: aggregationRule !== undefined || 'kubernetes.io/bootstrapping' in labels,
    })),
  };
}

export function accountsIn({ subjects, namespace: own = '' }: Grant): Account[] {
  return subjects
    .filter(({ kind }) => kind === 'ServiceAccount')
    .map(({ namespace, name }) => ({ namespace: namespace || own, name }));
}

/** Whether the binding has the identity as a subject by name, rather than through a group. */
export function names(grant: Grant, { user }: Identity): boolean {
  return (
    grant.subjects.some(({ kind, name }) => kind === 'User' && name === user) ||
    accountsIn(grant).some((account) => identityOfAccount(account).user === user)
  );
}

export function appliesTo(grant: Grant, identity: Identity): boolean {
  return (
    names(grant, identity) ||
    grant.subjects.some(({ kind, name }) => kind === 'Group' && identity.groups.includes(name))
  );
}

/** Whether the binding applies in the namespace of the need. */
export function reaches({ namespace }: Grant, need: Permission): boolean {
  return namespace === undefined || namespace === need.namespace;
}

export function hasRuleFor({ rules = [] }: Grant, need: Permission): boolean {
  return rules.some((rule) => allows(rule, need));
}

export function grantedBy(grants: readonly Grant[]): Permission[] {
  return grants.flatMap(({ rules = [], namespace }) => needsOf(rules, namespace));
}

/** Whether the binding's role is cluster-admin, or a copy of it under any name. */
export function isAdmin({ rules = [] }: Grant): boolean {
  return rules.some(
    ({ verbs, apiGroups, resources, resourceNames = [] }) =>
      resourceNames.length === 0 && [verbs, apiGroups, resources].every((list) => list?.includes('*')),
  );
}

export function describeNamed(kind: 'Role' | 'RoleBinding', { namespace, name }: Named): string {
  return namespace === undefined ? `Cluster${kind} ${name}` : `${kind} ${namespace}/${name}`;
}
