import { parseQuantity } from '../../kube/quantity.js';
import type { Container, Labels } from '../../kube/types.js';
import { DNS_RELAY_PORT, HUB_SECURE_PORT } from '../../releases/keys.js';
import type { Settings } from '../../settings/core.js';
import { hubArgValues } from '../../settings/hub.js';
import type { CoreDns } from './cluster-dns.js';

export const TEMPLATE = 'add-ons/local-dns';

const STREAMING_WATCH = 'KUBE_FEATURE_WatchListClient';

// The site agent listens at this address inside the pod. A hub that is not yet private substitutes its own.
const THROUGH_RELAY = [
  { name: 'KUBERNETES_SERVICE_HOST', value: '127.0.0.1' },
  { name: 'KUBERNETES_SERVICE_PORT', value: String(DNS_RELAY_PORT) },
];

/** Returns the port at which the local pods reach a hub that is not private. */
export function hubPortOf({ hubArgs }: Settings): number {
  return Number(hubArgValues(hubArgs, 'proxy-secure-port').at(-1) ?? HUB_SECURE_PORT);
}

/** A placeholder for when no cluster is read, and only the objects' names matter. */
export const UNSEEN: CoreDns = {
  ...{ addresses: [], port: 0, probe: { port: 0, path: '' } },
  ...{ container: { name: '' }, pod: {}, readsPods: false },
};

/** A kubelet evicts by priority only among the pods that stay within their requests, and all others first. */
function requestsWithin(limits: Labels = {}): Labels {
  // The kubelet keeps up to 50 MiB of a container's log.
  const wanted = { cpu: '10m', memory: '50Mi', 'ephemeral-storage': '64Mi' };
  const amountOf = (quantity?: string): number => parseQuantity(quantity, 3) ?? Infinity;
  return Object.fromEntries(
    Object.entries(wanted).map(([name, own]) => [
      name,
      amountOf(limits[name]) < amountOf(own) ? (limits[name] ?? own) : own,
    ]),
  );
}

/** Returns the template's values. The pods mount CoreDNS's own ConfigMap, so they follow its edits as CoreDNS does. */
export function templateValues(
  { addresses, port, probe, container, pod, readsPods }: CoreDns,
  { privateHub, imagePullSecret }: Pick<Settings, 'privateHub' | 'imagePullSecret'>,
): object {
  const { image, command, args, env = [], envFrom, volumeMounts = [], securityContext, livenessProbe } = container;
  const ownEnv = [{ name: STREAMING_WATCH, value: 'false' }, ...(privateHub ? THROUGH_RELAY : [])];
  const copy: Container = {
    ...{ name: 'coredns', image, command, args, envFrom, securityContext, livenessProbe },
    imagePullPolicy: 'IfNotPresent',
    env: [...env.filter(({ name }) => !ownEnv.some((own) => own.name === name)), ...ownEnv],
    ports: container.ports?.map(({ name, containerPort, protocol }) => ({ name, containerPort, protocol })),
    readinessProbe: { httpGet: probe, periodSeconds: 2 },
    // The copy holds as many records as CoreDNS does, so its limit is the same.
    resources: { requests: requestsWithin(container.resources?.limits), limits: container.resources?.limits },
    terminationMessagePolicy: 'FallbackToLogsOnError',
    // The kubelet sets up only the volumes that a container mounts.
    volumeMounts: [...volumeMounts, { name: 'yurtctl-route', mountPath: '/yurtctl', readOnly: true }],
  };
  // The cloud nodes may have had CoreDNS's image put on them by hand.
  const secrets = [...(pod.imagePullSecrets ?? []).map(({ name }) => name), imagePullSecret];
  return {
    route: [port, probe.port, probe.path, ...addresses].join(' '),
    container: copy,
    pod: {
      imagePullSecrets: [...new Set(secrets)].filter(Boolean).map((name) => ({ name })),
      securityContext: pod.securityContext ?? {},
      volumes: pod.volumes ?? [],
    },
    readsPods,
  };
}
