import type { Permission } from '../../kube/rbac.js';

const DENIAL = new RegExp(
  String.raw`(?:"(?<name>[^"\s]{1,253})" is forbidden: )?User "(?<user>[^"]{1,512})" cannot (?<verb>[a-z]+) ` +
    String.raw`(?:path "(?<path>/[^"\s]*)"|` +
    // Kubernetes before 1.12 wrote RESOURCE.GROUP, and its words live on in old threads and logs.
    String.raw`(?:resource "(?<resource>[^"\s]+)" in API group "(?<group>[^"\s]*)"|(?<old>[a-z][\w./-]*)) ` +
    String.raw`(?:at the cluster scope|in the namespace "(?<namespace>[^"\s]+)"))`,
  'g',
);

/** Returns what each user was denied, from any text that quotes the API server's Forbidden messages. */
export function parseDenials(text: string): Map<string, Permission[]> {
  // A structured log escapes the quotes, perhaps more than once, and a terminal or a mail folds the lines.
  const plain = text
    .replace(/\\+("?)/g, '$1')
    .replace(/[“”]/g, '"')
    .replace(/\s+/g, ' ');
  const byUser = new Map<string, Map<string, Permission>>();
  for (const { groups = {} } of plain.matchAll(DENIAL)) {
    const { user = '', verb = '', name, path, resource, group, old = '', namespace } = groups;
    const [, oldResource = '', oldGroup = '', oldSubresource = ''] = /^([^./]*)\.?([^/]*)(.*)$/.exec(old) ?? [];
    const need = {
      verb,
      group: group ?? oldGroup,
      resource: path ?? resource ?? oldResource + oldSubresource,
      name,
      namespace,
    };
    // A log repeats one denial for many objects, and one of them stands for all.
    const key = JSON.stringify({ ...need, name: undefined });
    byUser.set(user, (byUser.get(user) ?? new Map<string, Permission>()).set(key, need));
  }
  return new Map([...byUser].map(([user, needs]) => [user, [...needs.values()]]));
}
