import { appliedHashOf } from '../cluster/objects.js';
import type { WebhookConfiguration } from '../kube/types.js';
import { releaseNamed } from '../releases/index.js';
import { READINESS_KEEPER } from '../releases/keys.js';
import { type Check, type Finding, onConverted } from './check.js';
import type { ConvertedInput } from './components.js';
import { certificateFinding } from './own-webhooks.js';

const CONFIGURATIONS = '/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations';
// yurt-manager's hooks. They make an autonomous node's endpoints ready, whether or not the node is offline.
const ENDPOINT_HOOKS = ['/mutate-core-openyurt-io-v1-endpoints', '/mutate-discovery-k8s-io-v1-endpointslice'];
const NOT_OURS =
  'Someone else installed it. Apply what `yurtctl manifests` prints now, or add endpoints,endpointslice to disableIndependentWebhooks in its Helm values.';
const CALLS_FAIL = "an offline node's pods leave their Services, and calls inside a site fail when it reconnects";

export const readinessCheck: Check<ConvertedInput> = {
  name: 'readiness',
  title: "a pod's probe decides whether it gets traffic, in an outage too",
  async test({ reader, inventory: { settings }, nodes }) {
    const hasEdge = nodes.some(({ standing }) => standing.autonomy !== null);
    if (!hasEdge || releaseNamed(settings.release).replacesNodeController) return undefined;
    const { items } = await reader.list(CONFIGURATIONS, {}, ({ metadata, webhooks = [] }: WebhookConfiguration) => ({
      metadata,
      hidesProbes: webhooks.some(({ clientConfig }) => ENDPOINT_HOOKS.includes(clientConfig.service?.path ?? '')),
    }));
    const upgrade = {
      remedy: "Apply this yurtctl's components. No host is changed:",
      command: onConverted('--openyurt-version', settings.release, '--skip-unready'),
    };
    const hidden = items
      .filter(({ hidesProbes }) => hidesProbes)
      .map((configuration): Finding => ({
        severity: 'error',
        message: `a pod on an autonomous node stays in its Services when its readiness probe fails, because ${configuration.metadata.name} has hooks for endpoints`,
        ...(appliedHashOf(configuration) === undefined ? { remedy: NOT_OURS } : upgrade),
      }));

    if (items.some(({ metadata }) => metadata.name === READINESS_KEEPER)) {
      const words = { whose: "the readiness keeper's", harm: CALLS_FAIL };
      return [...hidden, await certificateFinding(reader, READINESS_KEEPER, words)];
    }
    if (hidden.some(({ command }) => command)) return hidden;
    const message = `there is no readiness keeper, so ${CALLS_FAIL}`;
    const turnOn = { remedy: 'Turn it on:', command: onConverted('--readiness-keeper', '--skip-unready') };
    return [
      ...hidden,
      settings.readinessKeeper
        ? { severity: 'error', message, ...upgrade }
        : { severity: 'warning', message, ...turnOn },
    ];
  },
};
