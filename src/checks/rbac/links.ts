import { groupBy } from '../../collections.js';
import type { Finding } from '../../findings/check.js';
import type { Permission } from '../../kube/rbac.js';
import { isMisspelling, shortList } from '../../text.js';
import * as fixes from './fixes.js';
import { describeNeed, qualifiedResource } from './needs.js';
import {
  type Account,
  accountName,
  accountsIn,
  appliesTo,
  describeNamed,
  type Grant,
  hasRuleFor,
  type Identity,
  isAdmin,
  names,
  type Policy,
  reaches,
} from './policy.js';

// Explains a denial: finds the broken link in the chain from an identity, through a binding and a role, to a rule.

type Cause = Pick<Finding, 'message' | 'remedy' | 'command'>;

/** A binding whose subject is almost the identity, and so may hold a typo. */
export interface NearMiss {
  grant: Grant;
  /** The subject that the identity was probably meant to be. */
  meant: Account;
}

/** Returns the bindings of a ServiceAccount that differs from this one only by a typo, or by its namespace. */
export function nearMisses({ grants }: Policy, identity: Identity): NearMiss[] {
  const { account } = identity;
  if (!account) return [];
  const isNear = ({ namespace, name }: Account): boolean =>
    namespace === account.namespace ? isMisspelling(account.name, name) : name === account.name;
  return grants.flatMap((grant) => {
    const meant = accountsIn(grant).find(isNear);
    return meant && !appliesTo(grant, identity) && !isAdmin(grant) && !grant.name.startsWith('system:')
      ? [{ grant, meant }]
      : [];
  });
}

/** Returns one finding for each cause, with the denied needs that it accounts for. */
export function explainDenials(
  policy: Policy,
  identity: Identity,
  denied: readonly Permission[],
  misses: readonly NearMiss[],
): Finding[] {
  const own = policy.grants.filter((grant) => appliesTo(grant, identity) && !isAdmin(grant));
  const causeOf = (need: Permission): Cause | undefined => {
    const granted = own.find((grant) => reaches(grant, need) && hasRuleFor(grant, need));
    if (granted) return overruled(granted);
    const miss = misses.find(({ grant }) => reaches(grant, need) && hasRuleFor(grant, need));
    if (miss) return wrongSubject(miss, identity);
    const narrow = own.find((grant) => names(grant, identity) && hasRuleFor(grant, need));
    if (narrow) return wrongScope(policy, narrow, need, identity);
    const dangling = own.find((grant) => names(grant, identity) && !grant.rules && reaches(grant, need));
    return dangling && missingRole(policy, dangling, identity);
  };
  const caused = denied.map((need) => ({ need, cause: causeOf(need) }));
  const keyOf = ({ need, cause }: (typeof caused)[number]): string =>
    cause?.message ?? JSON.stringify([need.namespace, qualifiedResource(need)]);

  return groupBy(caused, keyOf).map(([, [first, ...rest]]) => {
    const needs: [Permission, ...Permission[]] = [first.need, ...rest.map(({ need }) => need)];
    const { message, ...fix } = first.cause ?? missingRule(policy, own, needs, identity);
    return {
      severity: 'error',
      message: `it may not ${shortList([...new Set(needs.map(describeNeed))], 3)}: ${message}`,
      ...(wrongIdentity(identity) ?? fix),
    };
  });
}

/** Returns the remedy for an anonymous user or a node, for which more rights would be the wrong fix. */
function wrongIdentity({ user }: Identity): Pick<Finding, 'remedy'> | undefined {
  if (user === 'system:anonymous')
    return { remedy: 'The client sent no credentials. Give it some, and grant nothing to anonymous users.' };
  if (!user.startsWith('system:node:')) return undefined;
  const hub =
    'If a hub was denied, delete an edited yurt-hub role or binding, and `yurtctl check` prints the command that makes it again.';
  return { remedy: `A node may read only what its own pods use, so give the program a ServiceAccount. ${hub}` };
}

function overruled(grant: Grant): Cause {
  return {
    message: `${describeNamed('RoleBinding', grant)} allows it, yet the server says no`,
    remedy:
      "If the binding is new, try again. Otherwise look at the authorizers that come before RBAC in the API server's configuration.",
  };
}

function wrongSubject({ grant, meant }: NearMiss, identity: Identity): Cause {
  const actual = identity.account ?? meant;
  const slip = meant.name === actual.name ? 'in another namespace' : 'spelt otherwise';
  return {
    message: `it runs as ${accountName(actual)}, but ${describeNamed('RoleBinding', grant)} names ${accountName(meant)}, ${slip}`,
    remedy: `${describeNamed('Role', grant.role)} is right. Bind it to the account that is in use:`,
    command: fixes.addSubject(grant, identity),
  };
}

function wrongScope(policy: Policy, grant: Grant, need: Permission, identity: Identity): Cause {
  const where = need.namespace === undefined ? 'at the cluster scope' : `in ${need.namespace}`;
  const message = `${describeNamed('RoleBinding', grant)} holds only in its own namespace, and this is needed ${where}`;
  // A general role, such as admin, must not be bound more widely for the sake of one need.
  return grant.role.namespace === undefined && hasDedicatedRole(policy, grant)
    ? {
        message,
        remedy: `Bind ${describeNamed('Role', grant.role)} there:`,
        command: fixes.bind(grant.role, identity, need.namespace),
      }
    : {
        message: `${message} for ${describeNeed(need)}`,
        remedy: 'Grant it there:',
        command: fixes.createAndBind([need], identity),
      };
}

export function missingRole({ roles }: Policy, grant: Grant, identity: Identity): Cause {
  const message = `${describeNamed('RoleBinding', grant)} refers to ${describeNamed('Role', grant.role)}, which does not exist`;
  const meant = roles.find(
    ({ namespace, name }) =>
      (namespace === undefined || namespace === grant.namespace) &&
      (name === grant.role.name || isMisspelling(name, grant.role.name)),
  );
  if (!meant) return { message, remedy: 'Create that role, from the manifests that the binding came with.' };
  return {
    message,
    remedy: `${describeNamed('Role', meant)} does. A binding's role cannot be changed, so make another:`,
    command: fixes.bind(meant, identity, grant.namespace),
  };
}

function missingRule(
  policy: Policy,
  own: readonly Grant[],
  needs: readonly [Permission, ...Permission[]],
  identity: Identity,
): Cause {
  const [need] = needs;
  const remedy = `The smallest rule that grants this is ${JSON.stringify(fixes.smallestRules(needs)[0])}. Add it:`;
  const bound = own.filter((grant) => names(grant, identity));
  // A role that others share, or that reaches further than the need, would grant more than is missing.
  const editable = bound.find((grant) => grant.namespace === need.namespace && hasDedicatedRole(policy, grant));
  const roles = shortList(
    bound.map(({ role }) => describeNamed('Role', role)),
    3,
  );
  return {
    message: bound.length > 0 ? `there is no rule for that in ${roles}` : 'no binding names it',
    remedy,
    command: editable ? fixes.addRules(editable.role, needs) : fixes.createAndBind(needs, identity),
  };
}

function hasDedicatedRole({ grants, roles }: Policy, grant: Grant): boolean {
  const isItsRole = ({ namespace, name }: Grant['role']): boolean =>
    namespace === grant.role.namespace && name === grant.role.name;
  return (
    grant.subjects.length === 1 &&
    Boolean(grant.rules?.length) &&
    roles.find(isItsRole)?.isManaged === false &&
    grants.filter(({ role }) => isItsRole(role)).length === 1
  );
}
