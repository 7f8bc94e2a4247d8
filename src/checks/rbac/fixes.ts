import { groupBy } from '../../collections.js';
import { shortHash } from '../../hash.js';
import { isUrl, type Permission } from '../../kube/rbac.js';
import type { PolicyRule } from '../../kube/types.js';
import { shellLine } from '../../text.js';
import { qualifiedResource } from './needs.js';
import type { Identity, Named } from './policy.js';

// The kubectl lines that repair each broken link. Every one only adds, so none can take access from anyone.

function kubectl(verb: string, kind: 'role' | 'rolebinding', { namespace, name }: Named, ...rest: string[]): string {
  const scope = namespace === undefined ? [] : ['-n', namespace];
  const type = namespace === undefined ? `cluster${kind}` : kind;
  // A name that starts with a dash would be read as a flag.
  const target = name.startsWith('-') ? [`${type}/${name}`] : [type, name];
  return shellLine('kubectl', ...scope, ...verb.split(' '), ...target, ...rest);
}

function subjectFlag({ account, user }: Identity): string {
  return account ? `--serviceaccount=${account.namespace}:${account.name}` : `--user=${user}`;
}

/** Returns a name for a new role or binding that is unlikely to be taken, and is the same on every run. */
function nameFor({ account, user }: Identity, purpose: unknown): string {
  return `${account?.name ?? user.replace(/[^a-z0-9]+/gi, '-').replace(/^-/, '')}-${shortHash([user, purpose]).slice(0, 5)}`;
}

export function addSubject(binding: Named, identity: Identity): string {
  return kubectl('set subject', 'rolebinding', binding, subjectFlag(identity));
}

export function bind(role: Named, identity: Identity, namespace: string | undefined): string {
  const roleFlag = `--${role.namespace === undefined ? 'clusterrole' : 'role'}=${role.name}`;
  return kubectl(
    'create',
    'rolebinding',
    { namespace, name: nameFor(identity, role) },
    roleFlag,
    subjectFlag(identity),
  );
}

export function addRules(role: Named, needs: readonly Permission[]): string {
  const operations = smallestRules(needs).map((value) => ({ op: 'add', path: '/rules/-', value }));
  return kubectl('patch', 'role', role, '--type=json', '-p', JSON.stringify(operations));
}

/** The needs must share their scope and resource, since kubectl grants every verb on every resource named. */
export function createAndBind(needs: readonly [Permission, ...Permission[]], identity: Identity): string {
  const [need] = needs;
  const role = { namespace: need.namespace, name: nameFor(identity, needs) };
  const target = isUrl(need) ? `--non-resource-url=${need.resource}` : `--resource=${qualifiedResource(need)}`;
  const verbs = `--verb=${[...new Set(needs.map(({ verb }) => verb))].join()}`;
  return `${kubectl('create', 'role', role, verbs, target)} && ${bind(role, identity, need.namespace)}`;
}

/** A denial names one object, but the next request will name another, so no rule is tied to names. */
export function smallestRules(needs: readonly Permission[]): PolicyRule[] {
  return groupBy(needs, qualifiedResource).map(([, same]) => {
    const [need] = same;
    const target = isUrl(need)
      ? { nonResourceURLs: [need.resource] }
      : { apiGroups: [need.group], resources: [need.resource] };
    return { ...target, verbs: [...new Set(same.map(({ verb }) => verb))] };
  });
}
