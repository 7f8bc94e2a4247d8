import { mapInWindow } from '../async.js';
import type { Check } from '../checks/check.js';
import type { KubeReader } from '../kube/client.js';
import type { ResourceAttributes } from '../kube/types.js';
import type { ServerVersion } from '../kube/version.js';
import { releaseFor, RELEASES } from '../releases/index.js';
import { NAMESPACE } from '../releases/keys.js';
import type { Release } from '../releases/release.js';
import { sample } from '../text.js';
import { readInventory } from './inventory.js';

// These checks need no facts, so they run before any request that would fail for the same reason, less clearly.

export interface AccessInput {
  reader: KubeReader;
  version: ServerVersion;
  release: Release;
  command: 'convert' | 'revert';
  /** As the command line has it. */
  localDns?: boolean;
}

const rangeOf = ({ version, kubernetes }: Release): string =>
  `OpenYurt ${version} supports Kubernetes 1.${kubernetes.oldest} to 1.${kubernetes.newest}`;

export const versionCheck: Check<AccessInput> = {
  name: 'version',
  title: "the release supports the server's version",
  test({ version: { minor, text }, release }) {
    const { oldest, newest, newerMayWork } = release.kubernetes;
    if (minor >= oldest && minor <= newest) return undefined;
    const message = `the server is ${text}, and ${rangeOf(release)}`;
    if (minor > newest && newerMayWork) return { severity: 'warning', message, remedy: 'Try it on a few nodes first.' };
    const fitting = releaseFor(minor);
    if (minor >= fitting.kubernetes.oldest) {
      const remedy = `Use --openyurt-version ${fitting.version}, after \`yurtctl revert\` if the cluster is converted.`;
      return { severity: 'error', message, remedy };
    }
    const ranges = RELEASES.toReversed().map(rangeOf).join(', and ');
    return { severity: 'error', message: `the server is ${text}, but ${ranges}`, remedy: 'Upgrade the cluster first.' };
  },
};

export const requiredApisCheck: Check<AccessInput> = {
  name: 'required-apis',
  title: 'the server has the APIs that the release needs',
  async test({ reader, release }) {
    const served = await Promise.all(release.neededApis.map((api) => reader.find(`/apis/${api}`)));
    const missing = release.neededApis.filter((_, index) => !served[index]);
    if (missing.length === 0) return undefined;
    return {
      severity: 'error',
      message: `OpenYurt ${release.version} needs ${missing.join(' and ')}, which the server lacks`,
      remedy: "Upgrade the cluster, or enable that API in the server's --runtime-config.",
    };
  },
};

function needs(verbs: string, group: string, resources: string, namespace?: string): ResourceAttributes[] {
  return resources.split(' ').flatMap((path) => {
    const [resource, subresource] = path.split('/');
    return verbs.split(' ').map((verb) => ({ verb, group, resource, subresource, namespace }));
  });
}

/** A role that was enough for a cluster stays enough while that has no local DNS. */
async function involvesLocalDns({ reader, command, release, localDns }: AccessInput): Promise<boolean> {
  if (!release.servesSites) return false;
  // What keeps it from being read is reported by this check, or right after it.
  const stored = await readInventory(reader).catch(() => undefined);
  return Boolean(stored?.settings.localDns) || (localDns ?? (!stored && command === 'convert'));
}

function permissionsFor({ command, release }: AccessInput, hasLocalDns: boolean): ResourceAttributes[] {
  const manage = command === 'convert' ? 'get create patch' : 'get delete';
  const rbac = 'rbac.authorization.k8s.io';
  return [
    ...needs('list watch patch', '', 'nodes'),
    ...needs('list watch', '', 'pods'),
    ...needs('patch', '', 'pods', NAMESPACE),
    ...needs('create', '', 'pods/eviction'),
    ...needs('list watch', '', 'events', NAMESPACE),
    ...needs('get list watch create delete', 'batch', 'jobs', NAMESPACE),
    ...needs('get create patch delete', '', 'configmaps', NAMESPACE),
    ...needs(manage, '', 'serviceaccounts services secrets', NAMESPACE),
    ...needs(manage, 'apps', 'deployments daemonsets', NAMESPACE),
    ...needs(manage, rbac, 'roles rolebindings', NAMESPACE),
    ...needs(manage, rbac, 'clusterroles clusterrolebindings'),
    ...(release.nodePoolApi === undefined
      ? []
      : [
          ...needs(manage, 'apiextensions.k8s.io', 'customresourcedefinitions'),
          ...needs(
            manage,
            'admissionregistration.k8s.io',
            'mutatingwebhookconfigurations validatingwebhookconfigurations',
          ),
          ...needs(`list ${manage}`, 'apps.openyurt.io', 'nodepools'),
        ]),
    ...(hasLocalDns ? needs(manage, 'scheduling.k8s.io', 'priorityclasses') : []),
    ...(hasLocalDns && command === 'convert'
      ? [...needs('list', '', 'services', NAMESPACE), ...needs('list', 'networking.k8s.io', 'networkpolicies')]
      : []),
    ...(release.needsClusterInfo ? needs('get', '', 'configmaps', 'kube-public') : []),
    ...(release.replacesNodeController ? needs('get', '', 'pods', NAMESPACE) : []),
    ...needs(command === 'convert' ? 'get' : manage, 'coordination.k8s.io', 'leases', NAMESPACE),
    ...(command === 'convert'
      ? [
          ...needs('list', 'apps', 'deployments daemonsets'),
          ...needs('escalate bind', rbac, 'clusterroles'),
          ...needs('escalate bind', rbac, 'roles', NAMESPACE),
        ]
      : [...needs('get patch', '', 'pods'), ...needs('patch', '', 'nodes/status')]),
  ];
}

export const permissionsCheck: Check<AccessInput> = {
  name: 'permissions',
  title: 'your credentials may do all that is needed',
  async test(input) {
    const { reader } = input;
    if (await reader.isAllowed({ verb: '*', group: '*', resource: '*' })) return undefined;
    const needed = permissionsFor(input, await involvesLocalDns(input));
    const allowed = await mapInWindow(needed, reader.width, (permission) => reader.isAllowed(permission));
    const missing = needed
      .filter((_, index) => !allowed[index])
      .map(({ verb = '', resource, subresource }) => `${verb} ${[resource, subresource].filter(Boolean).join('/')}`);
    if (missing.length === 0) return undefined;
    return {
      severity: 'error',
      message: `these credentials may not ${sample([...new Set(missing)], 8)}`,
      remedy: 'Use credentials with the cluster-admin role.',
    };
  },
};
