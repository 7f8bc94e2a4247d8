import { mapConcurrently } from '../../async.js';
import { type CheckResult, type Finding, resultOf } from '../../findings/check.js';
import type { KubeReader } from '../../kube/client.js';
import { collectionPath, objectPath } from '../../kube/paths.js';
import { attributesOf, type Permission } from '../../kube/rbac.js';
import type { Manifest } from '../../kube/types.js';
import { count, isMisspelling, shellLine, shortList } from '../../text.js';
import { explainDenials, missingRole, type NearMiss, nearMisses } from './links.js';
import { describeNeed } from './needs.js';
import {
  type Account,
  accountName,
  appliesTo,
  describeNamed,
  type Grant,
  grantedBy,
  hasRuleFor,
  type Identity,
  isAdmin,
  names,
  type Policy,
  reaches,
} from './policy.js';

const REVIEW_WIDTH = 8;

/** A user or workload whose access is being checked. */
export interface AccessSubject {
  /** The name to show in the report. */
  label: string;
  identity: Identity;
  /**
   * The requests that it must be allowed. If undefined, they come from the roles bound, or meant to be bound, to it.
   */
  needs?: readonly Permission[];
  /** The workload as KIND/NAME for kubectl. Set only if its ServiceAccount can be changed. */
  workload?: string;
}

/** Follows pod → ServiceAccount → binding → role, and has the server confirm each need. */
export async function examineAccess(
  reader: KubeReader,
  policy: Policy,
  suspect: AccessSubject,
): Promise<CheckResult[]> {
  const { label, identity } = suspect;
  const { account } = identity;
  const own = policy.grants.filter((grant) => appliesTo(grant, identity));
  const [admin, ordinary] = [own.filter(isAdmin), own.filter((grant) => !isAdmin(grant))];
  const named = ordinary.filter((grant) => names(grant, identity));

  const absence = account && (await whyNoAccount(reader, account, suspect));
  const misses = await plausibleAmong(reader, nearMisses(policy, identity), suspect);
  // If the fix is to run as another ServiceAccount, this one needs no rights.
  const needs = absence?.command?.includes(' set ')
    ? []
    : (suspect.needs ?? grantedBy([...named, ...misses.map(({ grant }) => grant)]));
  const denied = await deniedAmong(reader, identity, needs);
  const denials = explainDenials(policy, identity, denied, misses);

  const isCovered = (need: Permission): boolean =>
    ordinary.some((grant) => reaches(grant, need) && hasRuleFor(grant, need));
  const masked = admin.length > 0 ? needs.filter((need) => !denied.includes(need) && !isCovered(need)) : [];
  const dangling = named
    .filter(({ rules }) => !rules)
    .map((grant): Finding => ({
      severity: suspect.needs ? 'warning' : 'error',
      ...missingRole(policy, grant, identity),
    }))
    .filter(({ message }) => !denials.some((denial) => denial.message.endsWith(message)));

  const chain = own
    .filter((grant) => names(grant, identity) || needs.some((need) => reaches(grant, need) && hasRuleFor(grant, need)))
    .map((grant) => `${describeNamed('RoleBinding', grant)} → ${describeNamed('Role', grant.role)}`);
  const wanted =
    needs.length > 3 ? `do the ${count(needs.length, 'thing')} that it needs` : needs.map(describeNeed).join(', ');
  const result = (name: string, title: string, problem: string, found: readonly (Finding | undefined)[]): CheckResult =>
    resultOf(label, { name, title, problem }, found);
  const runsAs = account && `ServiceAccount ${accountName(account)}`;
  return [
    ...(runsAs ? [result('account', `${runsAs} exists`, `${runsAs} does not exist`, [absence])] : []),
    ...(chain.length > 0
      ? [result('bindings', shortList(chain, 4), 'a binding names a role that is missing', dangling)]
      : []),
    result(
      'access',
      needs.length > 0 ? `it may ${wanted}` : 'it is denied nothing that it is known to need; --needs can name more',
      'it is denied what it needs',
      denials,
    ),
    result('least-privilege', 'it is not bound to cluster-admin', 'it has the rights of cluster-admin', [
      ...admin.map(adminWarning),
      ...explainDenials(policy, identity, masked, misses).map((finding): Finding => ({
        ...finding,
        severity: 'warning',
        message: `without cluster-admin ${finding.message}`,
      })),
    ]),
  ];
}

export async function deniedAmong(
  reader: KubeReader,
  { user, groups }: Identity,
  needs: readonly Permission[],
): Promise<Permission[]> {
  const allowed = await mapConcurrently(needs, REVIEW_WIDTH, (need) =>
    reader.isAllowedFor({ user, groups, ...attributesOf(need) }),
  );
  return needs.filter((_, index) => !allowed[index]);
}

/** Similar names are common, so a binding counts as a typo only if the ServiceAccount that it names is not in use. */
async function plausibleAmong(
  reader: KubeReader,
  misses: readonly NearMiss[],
  { identity }: AccessSubject,
): Promise<NearMiss[]> {
  const isInUse = await mapConcurrently(misses, REVIEW_WIDTH, async ({ meant: { namespace, name } }) => {
    // In another namespace, an account that exists is another installation's, even while it has no pods.
    if (namespace !== identity.account?.namespace) {
      return (
        (await reader.find(objectPath({ apiVersion: 'v1', kind: 'ServiceAccount', namespace, name }))) !== undefined
      );
    }
    const pods = collectionPath({ apiVersion: 'v1', kind: 'Pod', namespace });
    return (await reader.list(pods, { fieldSelector: `spec.serviceAccountName=${name}` }, () => true)).items.length > 0;
  });
  return misses.filter((_, index) => !isInUse[index]);
}

async function whyNoAccount(
  reader: KubeReader,
  account: Account,
  { workload }: AccessSubject,
): Promise<Finding | undefined> {
  const { namespace, name } = account;
  const path = collectionPath({ apiVersion: 'v1', kind: 'ServiceAccount', namespace });
  const { items } = await reader.list(path, {}, ({ metadata }: Manifest) => metadata.name);
  if (items.includes(name)) return undefined;
  const meant = items.find((other) => isMisspelling(name, other));
  const message = `there is no ServiceAccount ${accountName(account)}${meant ? `, but there is ${meant}` : ''}`;
  const kubectl = (...words: string[]): string => shellLine('kubectl', '-n', namespace, ...words);
  return meant && workload
    ? {
        severity: 'error',
        message,
        remedy: 'Run it as that one:',
        command: kubectl('set', 'serviceaccount', workload, meant),
      }
    : {
        severity: 'error',
        message,
        remedy: 'Create it, then restart its pods:',
        command: kubectl('create', 'serviceaccount', name),
      };
}

function adminWarning(grant: Grant): Finding {
  return {
    severity: 'warning',
    message: `${describeNamed('RoleBinding', grant)} lets it do anything${grant.namespace ? ` in ${grant.namespace}` : ' in the cluster'}`,
    remedy: 'Grant what it needs, then take it out of that binding.',
  };
}
