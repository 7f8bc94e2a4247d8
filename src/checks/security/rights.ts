import { approvesHubs, withoutHostCa } from '../../components/approver/index.js';
import { hubsBehind } from '../../engine/convergence.js';
import type { Check, Finding } from '../../findings/check.js';
import { releaseNamed } from '../../releases/index.js';
import { APPROVER, NAMESPACE, PUBLIC_NAMESPACE } from '../../releases/keys.js';
import { shellLine, shortList } from '../../text.js';
import { accountsIn, describeNamed, type Grant, hasRuleFor, type Policy } from '../rbac/policy.js';
import { byConvertingAnew, byFlag, type Fix, isOurGrant, isOurs, type SecurityInput, severityOf } from './input.js';

/** The input of the security checks that also read RBAC. */
export type Rights = SecurityInput & { policy: () => Promise<Policy> };

const APPROVAL = { verb: 'update', group: 'certificates.k8s.io', resource: 'certificatesigningrequests/approval' };
const LISTING = { verb: 'list', group: '', resource: 'configmaps' };
const HUB_ROLE = 'yurt-hub';

const deletionOf = ({ namespace, name }: Grant): string =>
  shellLine('kubectl', 'delete', ...(namespace ? ['-n', namespace, 'rolebinding'] : ['clusterrolebinding']), name);

const whomFrom = ({ name }: Grant): string =>
  name.includes('controller-manager') ? 'anyone' : "any node, or the tunnel's client, which may exec into pods";

/** Looks at RBAC, not at the manager's flags: whoever has the manager's token has all its rights. */
export const certificatesCheck: Check<Rights> = {
  name: 'security-certificates',
  title: "no node or token gets a certificate in another's name",
  problem: "a node or token can get a certificate in another's name",
  async test(input) {
    const approving = (await input.policy()).grants.filter(
      (grant) =>
        grant.namespace === undefined &&
        hasRuleFor(grant, APPROVAL) &&
        accountsIn(grant).some(({ name }) => name.startsWith('yurt-')),
    );
    return approving.map((grant) => ({
      severity: severityOf(input, 'confineNodes'),
      message: `OpenYurt approves certificates without asking who wants them, by ${describeNamed('RoleBinding', grant)}. So any node or bootstrap token can become ${whomFrom(grant)}`,
      ...(isOurGrant(input, grant)
        ? byFlag(input, ({ repairCommand }) => ({
            remedy: "Put yurtctl's approver in its place. No host changes:",
            command: repairCommand('--confine-nodes'),
          }))
        : fixForForeignApprover(input, grant)),
    }));
  },
};

export const apiServerNameCheck: Check<Rights> = {
  name: 'security-api-server-name',
  title: "no node gets a certificate in the API server's name",
  problem: "a node can get a certificate in the API server's name",
  test(input) {
    const { converted, deployments } = input;
    const approver = deployments.find(({ metadata }) => metadata.name === APPROVER);
    // The hubs of OpenYurt v0.6.1 do not ask for the API server's name.
    if (!converted || !approver || !approvesHubs(approver) || releaseNamed(converted.settings.release).hasLegacySigner)
      return undefined;
    const message =
      "whoever steals a node, and can intercept another's traffic, can pose as the API server to its pods";
    const { settings, inventory, nodes, repairCommand } = converted;
    if (!settings.privateHub)
      return {
        severity: severityOf(input, 'privateHub'),
        message,
        remedy: "Have each host sign its own hub's certificate:",
        command: 'yurtctl convert --private-hub',
      };
    if (inventory.pilot?.settings.privateHub === false)
      return { severity: 'warning', message, remedy: 'That lasts as long as the pilot of --no-private-hub.' };
    const behind = withoutHostCa(nodes).map(({ name }) => name);
    if (behind.length > 0)
      return {
        severity: 'error',
        message,
        remedy: `It ends once these hosts sign their own hub's certificate: ${shortList(behind)}. Convert them:`,
        command: 'yurtctl convert',
      };
    return isOurs(approver)
      ? { severity: 'error', message, remedy: 'No hub needs that any more, so end it:', command: repairCommand() }
      : { severity: 'error', message, remedy: `Add --private-hubs to the arguments of Deployment ${APPROVER}.` };
  },
};

function fixForForeignApprover(input: Rights, grant: Grant): Fix {
  // Any other binding gives the manager the rest of its rights too.
  const deletion = grant.name.includes('csr-approver') ? deletionOf(grant) : undefined;
  if (!input.converted?.settings.confineNodes || input.foreignNodes.length > 0)
    return byConvertingAnew(input, deletion);
  return {
    remedy: `yurtctl's approver serves the hubs, so take that right away. Add -csrapprover to the manager's controllers in its chart or manifests too, or they bring the right back${deletion ? ':' : '.'}`,
    command: deletion,
  };
}

export const nodeRightsCheck: Check<Rights> = {
  name: 'security-node-rights',
  title: 'a node reads no ConfigMap but those of its pods, and public ones',
  problem: 'nodes can read private ConfigMaps',
  async test(input) {
    const reading = (await input.policy()).grants.filter(
      (grant) =>
        grant.namespace !== PUBLIC_NAMESPACE &&
        hasRuleFor(grant, LISTING) &&
        grant.name.startsWith('yurt') &&
        grant.subjects.some(({ kind, name }) => kind === 'Group' && /^(system:nodes|openyurt:yurthub)$/.test(name)),
    );
    return reading.map((grant): Finding => ({
      severity: severityOf(input, 'hubNamespace'),
      message: `every node may read the ConfigMaps of ${grant.namespace ?? 'all namespaces'}, by ${describeNamed('RoleBinding', grant)}`,
      ...(isOurGrant(input, grant) ? fixForOwnGrant(input) : fixForForeignGrant(input, grant)),
    }));
  },
};

const MOVE = ['--hub-namespace', PUBLIC_NAMESPACE];

function fixForOwnGrant(input: Rights): Fix {
  return byFlag(input, ({ settings, inventory, nodes, repairCommand }) => {
    const behind = hubsBehind(nodes, inventory).map(({ name }) => name);
    if (settings.hubNamespace !== NAMESPACE && behind.length === 0)
      return { remedy: 'Every hub has moved, so take the right away:', command: repairCommand() };
    const waiting = settings.hubNamespace === NAMESPACE ? '' : ` It stays for ${shortList(behind)}.`;
    return {
      remedy:
        `Move the hubs' ConfigMap, which restarts each hub and kubelet, and no workload. The right goes with the last hub.${waiting}`.replace(
          /\.$/,
          ':',
        ),
      command: shellLine('yurtctl', 'convert', ...MOVE),
    };
  });
}

/** The hubs move first, since one that cannot read its ConfigMap never gets ready again. */
function fixForForeignGrant(input: Rights, grant: Grant): Fix {
  const { converted } = input;
  const move = shellLine('yurtctl', 'convert', ...MOVE);
  if (!converted || input.foreignNodes.length > 0) return byConvertingAnew(input, move);
  if (converted.settings.hubNamespace === NAMESPACE || hubsBehind(converted.nodes, converted.inventory).length > 0) {
    const remedy =
      "Move the hubs' ConfigMap, which restarts each hub and kubelet. Once all have moved, check has the command that takes the right away:";
    return { remedy, command: move };
  }
  // Convert makes a narrower role of the same name, once the other is out of the way.
  const isHubs = grant.namespace === undefined && grant.role.name === HUB_ROLE;
  const replacement = isHubs
    ? [shellLine('kubectl', 'delete', 'clusterrole', HUB_ROLE), converted.repairCommand()]
    : [];
  return {
    remedy: 'Every hub has moved, so take the right away, and out of the chart or manifests that made it:',
    command: [deletionOf(grant), ...replacement].join(' && '),
  };
}
