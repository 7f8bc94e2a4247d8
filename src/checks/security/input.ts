import { NODES_PATH } from '../../cluster/nodes/nodes.js';
import { commandForNodes, MOST_NAMES_IN_A_COMMAND } from '../../cluster/nodes/repairs.js';
import { appliedHashOf } from '../../cluster/objects/objects.js';
import type { Finding } from '../../findings/check.js';
import type { KubeReader } from '../../kube/client.js';
import type { Deployment, Node } from '../../kube/types.js';
import { NEWEST_RELEASE, releaseNamed } from '../../releases/index.js';
import { APPROVER, EDGE_LABEL, NODE_RECORD, TUNNEL_SERVER } from '../../releases/keys.js';
import { SECURITY_FLAGS } from '../../settings/security.js';
import type { FleetCheckInput } from '../input.js';
import type { Grant } from '../rbac/policy.js';

/** The Deployments whose ServiceAccount tokens can take over the cluster, or any pod in it. */
const POWERFUL = ['yurt-manager', 'yurt-controller-manager', APPROVER, TUNNEL_SERVER];

/** The input of the security checks: the parts of OpenYurt in a cluster, whoever installed them. */
export interface SecurityInput {
  reader: KubeReader;
  serverMinor: number;
  /** Undefined in a cluster that yurtctl has not converted. */
  converted?: FleetCheckInput;
  deployments: readonly Deployment[];
  /** The edge nodes whose hub is another tool's. */
  foreignNodes: readonly { name: string }[];
}

export type Fix = Pick<Finding, 'remedy' | 'command'>;

export async function readSecurityInput(
  known: Pick<SecurityInput, 'reader' | 'serverMinor' | 'converted'>,
): Promise<SecurityInput> {
  const { reader, converted } = known;
  const named = (name: string): Promise<{ items: Deployment[] }> =>
    reader.list('/apis/apps/v1/deployments', { fieldSelector: `metadata.name=${name}` }, (one: Deployment) => one);
  const ifForeign = ({ metadata: { name, annotations = {} } }: Node): { name: string } | undefined =>
    NODE_RECORD in annotations ? undefined : { name };
  return {
    ...known,
    deployments: (await Promise.all(POWERFUL.map(named))).flatMap(({ items }) => items),
    foreignNodes:
      converted?.nodes.filter(
        ({ labels, annotations }) => labels[EDGE_LABEL] === 'true' && !annotations[NODE_RECORD],
      ) ?? (await reader.list(NODES_PATH, { labelSelector: `${EDGE_LABEL}=true` }, ifForeign)).items,
  };
}

export function isOurs(deployment: Deployment): boolean {
  return appliedHashOf(deployment) !== undefined;
}

export function isOurGrant({ converted }: SecurityInput, { namespace, name }: Grant): boolean {
  return (converted?.inventory.objects ?? []).some(
    (ref) => ref.kind.endsWith('RoleBinding') && ref.namespace === namespace && ref.name === name,
  );
}

/** A security risk is an error, unless the operator chose the setting that causes it. */
export function severityOf({ converted }: SecurityInput, key: keyof typeof SECURITY_FLAGS): Finding['severity'] {
  if (!converted || SECURITY_FLAGS[key].isIn?.(releaseNamed(converted.settings.release)) === false) return 'error';
  const { settings, unchosen = [], undecided = [] } = converted.inventory;
  const isChosen = settings[key] !== SECURITY_FLAGS[key].initial && ![...unchosen, ...undecided].includes(key);
  return isChosen ? 'warning' : 'error';
}

/** Returns the fix for a risk in an object that yurtctl created. The fix needs the inventory. */
export function byFlag({ converted }: SecurityInput, fix: (converted: FleetCheckInput) => Fix): Fix {
  if (!converted) return { remedy: 'Convert records its settings again, and `yurtctl check` then has the command.' };
  return fix(converted);
}

const BY_NEWER_RELEASE: Fix = {
  remedy: `Only OpenYurt ${NEWEST_RELEASE.version} can be closed. Revert, upgrade Kubernetes to 1.${NEWEST_RELEASE.kubernetes.oldest} or later, and convert again:`,
  command: 'yurtctl revert',
};

/** Returns the fix for a risk in what another tool installed. `andThen` is a command that removes the leftovers. */
export function byConvertingAnew(
  { serverMinor, converted, foreignNodes, deployments }: SecurityInput,
  andThen?: string,
): Fix {
  if (serverMinor < NEWEST_RELEASE.kubernetes.oldest) return BY_NEWER_RELEASE;
  const theirs = deployments.filter((one) => !isOurs(one)).map(({ metadata }) => metadata.name);
  const names = foreignNodes.map(({ name }) => name);
  const isWhole = !converted || theirs.includes('yurt-controller-manager');
  const mustRevert = names.length > 0 || theirs.includes('yurt-controller-manager');
  const revert = isWhole ? 'yurtctl revert' : commandForNodes('revert')(names.slice(0, MOST_NAMES_IN_A_COMMAND));
  const convert = converted && !converted.settings.confineNodes ? 'yurtctl convert --confine-nodes' : 'yurtctl convert';
  const caveats = [
    mustRevert && ' A site has no autonomy between the revert and the convert.',
    !converted &&
      theirs.includes('yurt-manager') &&
      " If convert asks for other values in the manager's chart, set them and go on from there.",
  ];
  return {
    remedy: `Have yurtctl take over, with all sites online.${caveats.filter(Boolean).join('')}`.replace(/\.$/, ':'),
    command: [mustRevert && revert, convert, andThen].filter(Boolean).join(' && '),
  };
}
