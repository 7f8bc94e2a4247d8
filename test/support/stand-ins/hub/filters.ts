import type { Json } from '../../control-plane/api.js';
import type { HubOptions } from './options.js';
import { isCollectionRead, type Target } from './request.js';

export interface Address {
  host: string;
  port: number;
}

/** Changes an object in place. */
export type Rewrite = (object: Json) => void;

interface Filter {
  name: string;
  agent: string;
  resource: string;
  collectionsOnly?: boolean;
  apply(object: Json, hub: Address): void;
}

const is = ({ metadata }: Json, namespace: string, name: string) =>
  metadata.namespace === namespace && metadata.name === name;

function setHttpsPort(ports: Json[] | undefined, port: number): void {
  for (const entry of ports ?? []) if (entry.name === 'https') entry.port = port;
}

// Between them, these send every in-cluster client on the node to the hub.
const FILTERS: Filter[] = [
  {
    name: 'masterservice',
    agent: 'kubelet',
    resource: 'services',
    collectionsOnly: true,
    apply(service, { host, port }) {
      if (!is(service, 'default', 'kubernetes')) return;
      Object.assign(service.spec, { clusterIP: host, clusterIPs: [host] });
      setHttpsPort(service.spec.ports, port);
    },
  },
  {
    name: 'forwardkubesvctraffic',
    agent: 'kube-proxy',
    resource: 'endpointslices',
    collectionsOnly: true,
    apply(slice, { host, port }) {
      if (!is(slice, 'default', 'kubernetes') || slice.addressType !== 'IPv4') return;
      slice.endpoints = [{ addresses: [host], conditions: { ready: true } }];
      setHttpsPort(slice.ports, port);
    },
  },
  {
    name: 'inclusterconfig',
    agent: 'kubelet',
    resource: 'configmaps',
    apply(map) {
      if (!is(map, 'kube-system', 'kube-proxy') || !map.data?.['config.conf']) return;
      map.data['config.conf'] = map.data['config.conf'].replace(/^( *)(kubeconfig:[^:\n]*)$/gm, '$1#$2');
    },
  },
  {
    name: 'serviceenvupdater',
    agent: 'kubelet',
    resource: 'pods',
    apply(pod, { host, port }) {
      for (const variable of pod.spec?.containers?.flatMap(({ env = [] }: Json) => env) ?? []) {
        if (variable.name === 'KUBERNETES_SERVICE_HOST') variable.value = host;
        if (variable.name === 'KUBERNETES_SERVICE_PORT') variable.value = String(port);
      }
    },
  },
];

/** Where pods reach the hub. */
export const podAddress = (options: HubOptions): Address => ({
  host: options[options['enable-dummy-if'] ? 'dummy-if-ip' : 'bind-proxy-address'],
  port: options['proxy-secure-port'],
});

export function rewriteFor(target: Target, options: HubOptions): Rewrite | undefined {
  const filter = FILTERS.find(({ agent, resource }) => agent === target.agent && resource === target.resource);
  if (!filter || target.reshaped || !['', 'status'].includes(target.subresource)) return undefined;
  if (filter.collectionsOnly && !isCollectionRead(target)) return undefined;
  const disabled = options['disabled-resource-filters'].some((name) => name === '*' || name === filter.name);
  if (disabled || !options['enable-resource-filter']) return undefined;
  return (object) => filter.apply(object, podAddress(options));
}
