import type { Json } from '../control-plane/index.js';

export const CORE_DNS = '/apis/apps/v1/namespaces/kube-system/deployments/coredns';

/** The objects of a CoreDNS on that node. Its port and pull policy are not kubeadm's, so that a copy must read them. */
export function clusterDns(nodeName: string): Json[] {
  const [namespace, labels] = ['kube-system', { 'k8s-app': 'kube-dns' }];
  const container = {
    ...{ name: 'coredns', image: 'example.test/coredns:v1', imagePullPolicy: 'Always' },
    ports: [{ name: 'dns', containerPort: 1053, protocol: 'UDP' }],
    readinessProbe: { httpGet: { path: '/ready', port: 8181 } },
    volumeMounts: [{ name: 'config', mountPath: '/etc/coredns' }],
  };
  const spec = { nodeName, containers: [container], volumes: [{ name: 'config', configMap: { name: 'coredns' } }] };
  return [
    { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'coredns', namespace }, data: { Corefile: '.:1053 {}' } },
    {
      ...{ apiVersion: 'v1', kind: 'Service', metadata: { name: 'kube-dns', namespace, labels } },
      spec: { selector: labels, ports: [{ port: 53, protocol: 'UDP', targetPort: 'dns' }] },
    },
    {
      ...{ apiVersion: 'apps/v1', kind: 'Deployment', metadata: { name: 'coredns', namespace } },
      spec: { selector: { matchLabels: labels }, template: { metadata: { labels }, spec } },
    },
  ];
}
