import { groupBy } from '../../collections.js';
import { RBAC, resourceOf, ROLES } from '../../engine/rights.js';
import type { Manifest, ResourceAttributes } from '../../kube/types.js';

export type RoleName = keyof typeof ROLES;

export const groupOfRole = (role: RoleName): string => `yurtctl:${role}s`;

/** A ClusterRole, a Role for each namespace that needs more, and their bindings to the role's group. */
export function roleManifests(role: RoleName): Manifest[] {
  const [rights, name, apiVersion] = [ROLES[role](), `yurtctl-${role}`, `${RBAC}/v1`];
  const keyOf = (right: ResourceAttributes): string => [right.verb, right.group, resourceOf(right)].join();
  const everywhere = new Set(rights.filter(({ namespace }) => !namespace).map(keyOf));
  const distinct = rights.filter((right) => !right.namespace || !everywhere.has(keyOf(right)));
  return groupBy(distinct, ({ namespace = '' }) => namespace).flatMap(([namespace, own]) => {
    const [kind, metadata] = namespace ? ['Role', { name, namespace }] : ['ClusterRole', { name }];
    const subjects = [{ apiGroup: RBAC, kind: 'Group', name: groupOfRole(role) }];
    return [
      { apiVersion, kind, metadata, rules: rulesFor(own) },
      {
        apiVersion,
        kind: `${kind}Binding`,
        metadata: { ...metadata },
        roleRef: { apiGroup: RBAC, kind, name },
        subjects,
      },
    ];
  });
}

function rulesFor(rights: readonly ResourceAttributes[]): object[] {
  const byResource = groupBy(rights, (right) => `${right.group ?? ''} ${resourceOf(right)}`).map(([, same]) => ({
    group: same[0].group ?? '',
    resource: resourceOf(same[0]),
    verbs: [...new Set(same.map(({ verb }) => verb))].sort(),
    names: same.flatMap(({ name }) => name ?? []),
  }));
  return groupBy(byResource, ({ group, verbs, names }) => `${group} ${verbs.join()}${names.join()}`)
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, same]) => ({
      apiGroups: [same[0].group],
      resources: same.map(({ resource }) => resource).sort(),
      ...(same[0].names.length > 0 && { resourceNames: same[0].names }),
      verbs: same[0].verbs,
    }));
}
