import { HOLDS } from '../cluster/nodes/holds.js';
import type { ResourceAttributes } from '../kube/types.js';
import { RELEASES } from '../releases/index.js';
import { NAMESPACE, PUBLIC_NAMESPACE } from '../releases/keys.js';
import type { Release } from '../releases/release.js';
import { INVENTORY } from './inventory.js';

export const RBAC = 'rbac.authorization.k8s.io';
const ADMISSION = 'admissionregistration.k8s.io';
const CERTIFICATES = 'certificates.k8s.io';
const POLICIES = 'validatingadmissionpolicies validatingadmissionpolicybindings';

function needs(verbs: string, group: string, resources: string, namespace?: string): ResourceAttributes[] {
  return resources.split(' ').flatMap((path) => {
    const [resource, subresource] = path.split('/');
    return verbs.split(' ').map((verb) => ({ verb, group, resource, subresource, namespace }));
  });
}

/** The rights that preflight checks. Optional ones are left out, so that a role that was enough before stays enough. */
export function permissionsFor(
  command: 'convert' | 'revert',
  release: Release,
  hasLocalDns: boolean,
): ResourceAttributes[] {
  const manage = command === 'convert' ? 'get create patch' : 'get delete';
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
    ...needs(manage, RBAC, 'roles rolebindings', NAMESPACE),
    ...needs(manage, RBAC, 'clusterroles clusterrolebindings'),
    ...(release.nodePoolApi === undefined
      ? []
      : [
          ...needs(manage, 'apiextensions.k8s.io', 'customresourcedefinitions'),
          ...needs(manage, ADMISSION, 'mutatingwebhookconfigurations validatingwebhookconfigurations'),
          ...needs(`list ${manage}`, 'apps.openyurt.io', 'nodepools'),
        ]),
    ...(hasLocalDns ? needs(manage, 'scheduling.k8s.io', 'priorityclasses') : []),
    ...(hasLocalDns && command === 'convert' ? needs('list', '', 'services', NAMESPACE) : []),
    ...(release.needsClusterInfo ? needs('get', '', 'configmaps', 'kube-public') : []),
    ...(release.replacesNodeController ? needs('get', '', 'pods', NAMESPACE) : []),
    ...needs(command === 'convert' ? 'get' : manage, 'coordination.k8s.io', 'leases', NAMESPACE),
    ...(command === 'convert'
      ? [
          ...needs('list', 'apps', 'deployments daemonsets'),
          ...needs('escalate bind', RBAC, 'clusterroles'),
          ...needs('escalate bind', RBAC, 'roles', NAMESPACE),
        ]
      : [...needs('get patch', '', 'pods'), ...needs('patch', '', 'nodes/status')]),
  ];
}

/** Rights for status, get nodes, top nodes, check, rollout status and convert --dry-run: no Secrets, no writes. */
function viewerRights(): ResourceAttributes[] {
  return [
    ...permissionsOfAnyRun().filter(isPlainRead),
    ...needs('get', '', 'nodes endpoints'),
    ...needs('get list', '', 'services'),
    ...needs('list', '', 'persistentvolumes namespaces'),
    ...needs('list', '', 'configmaps limitranges serviceaccounts', NAMESPACE),
    ...needs('list', 'discovery.k8s.io', 'endpointslices'),
    ...needs('list', 'networking.k8s.io', 'networkpolicies', NAMESPACE),
    ...needs('list', 'batch', 'cronjobs'),
    ...needs('get list', 'apps', 'daemonsets statefulsets'),
    ...needs('list', 'apps', 'controllerrevisions'),
    ...needs('list', 'apps.openyurt.io', 'yurtappsets'),
    ...needs('list', 'policy', 'poddisruptionbudgets'),
    ...needs('list', 'metrics.k8s.io', 'nodes'),
    ...needs('list', CERTIFICATES, 'certificatesigningrequests'),
    ...needs('get list', RBAC, 'clusterroles clusterrolebindings roles rolebindings'),
    ...needs('list', ADMISSION, 'mutatingwebhookconfigurations validatingwebhookconfigurations'),
    ...needs('get', ADMISSION, POLICIES),
    ...needs('create', 'authorization.k8s.io', 'subjectaccessreviews'),
  ];
}

/** The viewer's rights, plus those for logs, support-bundle and every command that has a plan, except init and join. */
function operatorRights(): ResourceAttributes[] {
  return [
    ...viewerRights(),
    ...permissionsOfAnyRun(),
    ...needs('list', '', 'secrets', NAMESPACE),
    ...needs('create', '', 'pods', NAMESPACE),
    ...needs('get', '', 'pods/log', NAMESPACE),
    ...needs('list', '', 'events'),
    ...needs('create patch delete', '', 'configmaps', PUBLIC_NAMESPACE),
    ...needs('create patch delete', RBAC, 'roles rolebindings', PUBLIC_NAMESPACE),
    ...needs('escalate bind', RBAC, 'roles', PUBLIC_NAMESPACE),
    // An inventory may list the evacuator's former right to record Events.
    ...needs('delete', RBAC, 'roles rolebindings', 'default'),
    ...needs('create patch delete', ADMISSION, POLICIES),
    ...needs('list delete', 'apps', 'controllerrevisions', NAMESPACE),
    // To see that the system pods which a run restarts are back.
    ...needs('get', 'apps', 'daemonsets replicasets statefulsets'),
  ];
}

/** What `rollout` needs outside the workload's namespace. There, Kubernetes' own role `edit` is enough. */
function releaserRights(): ResourceAttributes[] {
  return [
    ...needs('list watch', '', 'nodes'),
    ...needs('list', '', 'persistentvolumes'),
    ...[INVENTORY, HOLDS].flatMap(({ name }) =>
      needs('get', '', 'configmaps', NAMESPACE).map((right) => ({ ...right, name })),
    ),
  ];
}

export const ROLES = { viewer: viewerRights, operator: operatorRights, releaser: releaserRights };

function permissionsOfAnyRun(): ResourceAttributes[] {
  return RELEASES.flatMap((release) =>
    (['convert', 'revert'] as const).flatMap((command) => permissionsFor(command, release, true)),
  );
}

export function isRead({ verb = '' }: ResourceAttributes): boolean {
  return ['get', 'list', 'watch'].includes(verb);
}

export function isPlainRead(right: ResourceAttributes): boolean {
  return isRead(right) && right.resource !== 'secrets';
}

export function resourceOf({ resource, subresource }: ResourceAttributes): string {
  return [resource, subresource].filter(Boolean).join('/');
}
