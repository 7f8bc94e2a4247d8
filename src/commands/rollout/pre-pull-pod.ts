import { randomBytes } from 'node:crypto';
import { containersOf, hasFinished } from '../../cluster/pods/images.js';
import { requestOf } from '../../cluster/pods/placement.js';
import { podsPathIn } from '../../cluster/pods/pods.js';
import { PRE_PULL_PREFIX, type Replaced, replacedBy } from '../../cluster/pods/pre-pull.js';
import { type Trouble, troubleOf } from '../../cluster/pods/trouble.js';
import type { Query } from '../../kube/transport.js';
import type { Container, Pod } from '../../kube/types.js';
import { PRE_PULL_OF, PRE_PULL_REVISION, REPLACES } from '../../releases/keys.js';
import { ownedBy, type Workload, type WorkloadPod } from './workload.js';

// The image need not have this command: a container that fails to start has been pulled all the same.
const COMMAND = ['true'];
const NO_SIDECARS = { 'sidecar.istio.io/inject': 'false', 'linkerd.io/inject': 'disabled' };
// The pod must not be evicted from an offline node, where it marks a swap that the next run must judge.
const OFFLINE_TOLERATIONS = ['not-ready', 'unreachable'].map((taint) => ({
  key: `node.kubernetes.io/${taint}`,
  operator: 'Exists',
  effect: 'NoExecute',
}));

export interface PrePullPod {
  namespace: string;
  name: string;
  uid: string;
  node: string;
  revision: string;
  replaces?: Replaced;
  isDone: boolean;
  trouble?: Trouble & { isFinal: boolean };
}

export function prePullPodsOf({ ref, object }: Workload): {
  path: string;
  query: Query;
  slim: (pod: Pod) => PrePullPod;
} {
  const labelSelector = `${PRE_PULL_OF}=${object.metadata.uid ?? ''}`;
  return { path: podsPathIn(ref.namespace), query: { labelSelector }, slim: slimPrePullPod };
}

function slimPrePullPod(pod: Pod): PrePullPod {
  const { metadata, spec, status } = pod;
  const statuses = status?.containerStatuses ?? [];
  const pending = statuses.filter(({ state }) => !state?.terminated && !lacksCommand(state?.waiting));
  // The kubelet gives the pod itself a reason where it refuses or evicts it.
  const refusal =
    hasFinished(pod) && status?.reason ? { reason: status.reason, message: status.message ?? '' } : undefined;
  const trouble = refusal ?? troubleOf({ metadata, status: { containerStatuses: pending } });
  return {
    namespace: metadata.namespace ?? '',
    name: metadata.name,
    uid: metadata.uid ?? '',
    node: spec?.nodeName ?? '',
    revision: metadata.labels?.[PRE_PULL_REVISION] ?? '',
    replaces: replacedBy(pod),
    isDone: !refusal && statuses.length > 0 && pending.length === 0,
    trouble: trouble && { ...trouble, isFinal: refusal !== undefined },
  };
}

/** Whether the image was pulled but lacks the command. CRI-O reports that before it creates the container. */
function lacksCommand({ reason, message = '' }: { reason?: string; message?: string } = {}): boolean {
  return reason === 'CreateContainerError' && message.includes('executable file');
}

/**
 * Builds a pod that needs the successor's images, ConfigMaps and Secrets, and runs none of its programs. It requests
 * only what the successor does beyond `old`, so the kubelet admits it if the successor will fit.
 * A ResourceQuota may need `hasFullResources`.
 */
export function prePullPod(
  workload: Workload,
  node: string,
  { old, replaces }: { old: WorkloadPod; replaces?: Replaced },
  hasFullResources: boolean,
): Pod {
  const { ref, object, podSpec: spec, wanted } = workload;
  const volumes = (spec.volumes ?? []).filter((one) => one.configMap ?? one.secret ?? one.projected ?? one.image);
  const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: `/${PRE_PULL_PREFIX}${name}`, readOnly: true }));
  const increase = (resource: 'cpu' | 'memory'): number =>
    Math.max(0, requestOf(spec, resource) - old.requests[resource]);
  const containers = containersOf({ metadata: object.metadata, spec }).map((container, index): Container => {
    const { name, image, imagePullPolicy, securityContext, env = [], envFrom, resources = {} } = container;
    const [cpu, memory] = index === 0 ? [increase('cpu'), increase('memory')] : [0, 0];
    return {
      ...{ name, image, imagePullPolicy, securityContext, envFrom, command: COMMAND },
      env: env.filter(({ valueFrom }) => valueFrom?.configMapKeyRef ?? valueFrom?.secretKeyRef),
      resources: hasFullResources
        ? { ...resources, claims: undefined }
        : { requests: { cpu: `${cpu}m`, memory: String(memory) } },
      volumeMounts: index === 0 ? volumeMounts : undefined,
    };
  });
  const { serviceAccountName, automountServiceAccountToken, imagePullSecrets, securityContext } = spec;
  const { hostNetwork, hostUsers, runtimeClassName, priorityClassName, os, tolerations = [] } = spec;
  return {
    metadata: {
      name: `${PRE_PULL_PREFIX}${randomBytes(6).toString('hex')}`,
      namespace: ref.namespace,
      labels: { [PRE_PULL_OF]: object.metadata.uid ?? '', [PRE_PULL_REVISION]: wanted.hash },
      annotations: { ...NO_SIDECARS, ...(replaces && { [REPLACES]: JSON.stringify(replaces) }) },
      ...ownedBy(workload),
    },
    spec: {
      ...{ serviceAccountName, automountServiceAccountToken, imagePullSecrets, securityContext },
      ...{ hostNetwork, hostUsers, runtimeClassName, priorityClassName, os, containers, volumes },
      nodeName: node,
      restartPolicy: 'Never',
      enableServiceLinks: false,
      terminationGracePeriodSeconds: 0,
      tolerations: [...OFFLINE_TOLERATIONS, ...tolerations],
    },
  };
}
