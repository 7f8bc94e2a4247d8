import { MOST_NAMES_IN_A_COMMAND } from '../../cluster/nodes/repairs.js';
import { appliedHashOf } from '../../cluster/objects/objects.js';
import type { Check, Finding } from '../../findings/check.js';
import type { KubeReader } from '../../kube/client.js';
import type { EndpointSlice, WebhookConfiguration } from '../../kube/types.js';
import { releaseNamed } from '../../releases/index.js';
import { EDGE_LABEL } from '../../releases/keys.js';
import { shellLine, shortList } from '../../text.js';
import type { CheckInput } from '../component.js';
import { missingFeatureOf } from '../site-features.js';

const CONFIGURATIONS = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';
// yurt-manager's webhooks. They mark an autonomous node's endpoints ready, whether or not the node is offline.
const ENDPOINT_HOOKS = ['/mutate-core-openyurt-io-v1-endpoints', '/mutate-discovery-k8s-io-v1-endpointslice'];
const NOT_OURS =
  'Someone else installed it. Apply what `yurtctl manifests` prints now, or add endpoints,endpointslice to disableIndependentWebhooks in its Helm values.';
const RESYNC = 'yurtctl.openyurt.io/resync';
const CALLS_FAIL = 'in an outage and at its end, calls go to pods that cannot answer';

export const readinessCheck: Check<CheckInput> = {
  name: 'readiness',
  title: "a pod's probe decides whether it gets traffic, in an outage too",
  problem: "a pod's probe may not decide whether it gets traffic",
  async test(input) {
    const { reader, settings, nodes, unreadyPods, repairCommand } = input;
    const hasEdge = nodes.some(({ labels }) => labels[EDGE_LABEL] === 'true');
    if (!hasEdge || releaseNamed(settings.release).replacesNodeController) return undefined;
    const { items } = await reader.list(CONFIGURATIONS, {}, ({ metadata, webhooks = [] }: WebhookConfiguration) => ({
      metadata,
      hidesProbes: webhooks.some(({ clientConfig }) => ENDPOINT_HOOKS.includes(clientConfig.service?.path ?? '')),
    }));
    const upgrade = {
      remedy: "Apply this yurtctl's components. No host is changed:",
      command: repairCommand(),
    };
    const hidden = items
      .filter(({ hidesProbes }) => hidesProbes)
      .map((configuration): Finding => ({
        severity: 'error',
        message: `a pod on an autonomous node stays in its Services when its readiness probe fails, because ${configuration.metadata.name} has hooks for endpoints`,
        ...(appliedHashOf(configuration) === undefined ? { remedy: NOT_OURS } : upgrade),
      }));

    const probes = hidden.length > 0 ? hidden : [await staleEndpoints(reader, await unreadyPods())];
    return [
      ...probes,
      ...missingFeatureOf(input, 'readinessKeeper', {
        harm: CALLS_FAIL,
        severity: settings.readinessKeeper ? 'error' : 'warning',
      }),
    ];
  },
};

/** An endpoint that yurt-manager's webhooks marked ready stays so after they are removed, until its Service changes. */
async function staleEndpoints(reader: KubeReader, unready: ReadonlySet<string>): Promise<Finding | undefined> {
  if (unready.size === 0) return undefined;
  const ifStale = ({ metadata, endpoints }: EndpointSlice): string | undefined => {
    const service = metadata.labels?.['kubernetes.io/service-name'];
    const isStale = endpoints?.some(
      ({ conditions, targetRef }) => conditions?.serving && unready.has(targetRef?.uid ?? ''),
    );
    return service && isStale ? `${metadata.namespace ?? ''}/${service}` : undefined;
  };
  const services = [...new Set((await reader.list('/apis/discovery.k8s.io/v1/endpointslices', {}, ifStale)).items)];
  if (services.length === 0) return undefined;
  const touches = services.slice(0, MOST_NAMES_IN_A_COMMAND).flatMap((service) => {
    const [namespace = '', name = ''] = service.split('/');
    return ['=1', '-'].map((edit) => shellLine('kubectl', '-n', namespace, 'annotate', 'service', name, RESYNC + edit));
  });
  return {
    severity: 'error',
    message: `these Services still send traffic to a pod that is not ready: ${shortList(services)}`,
    remedy: 'Have Kubernetes look at them again:',
    command: touches.join(' && '),
  };
}
