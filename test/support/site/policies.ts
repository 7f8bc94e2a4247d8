import type { Json } from '../control-plane/index.js';

const inNamespace = (name: string, matchLabels: Json = {}) => ({
  namespaceSelector: { matchLabels: { 'kubernetes.io/metadata.name': name } },
  podSelector: { matchLabels },
});
const policy = (namespace: string, name: string, spec: Json) => ({
  ...{ apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy', metadata: { name, namespace } },
  spec: { podSelector: {}, ...spec },
});

const CORE_DNS = { 'k8s-app': 'kube-dns' };
const DNS_PORTS = ['UDP', 'TCP'].map((protocol) => ({ protocol, port: 53 }));
const TO_DNS_AND_SHOP = {
  policyTypes: ['Egress'],
  egress: [{ to: [inNamespace('kube-system', CORE_DNS)], ports: DNS_PORTS }, { to: [inNamespace('shop')] }],
};

/** Only tills may call the shop. Strangers may ask for names as tills do, and silenced pods may send nothing. */
export function shopPolicies(): Json[] {
  return [
    ...['stranger', 'silenced'].map((name) => ({ apiVersion: 'v1', kind: 'Namespace', metadata: { name } })),
    policy('kube-system', 'dns', { podSelector: { matchLabels: CORE_DNS }, ingress: [{ ports: DNS_PORTS }] }),
    policy('kube-system', 'deny', { policyTypes: ['Ingress'] }),
    policy('default', 'dns-and-shop', TO_DNS_AND_SHOP),
    policy('stranger', 'dns-and-shop', TO_DNS_AND_SHOP),
    policy('silenced', 'deny', { policyTypes: ['Egress'] }),
    policy('shop', 'tills-only', { ingress: [{ from: [inNamespace('default', { app: 'till' })] }] }),
  ];
}
