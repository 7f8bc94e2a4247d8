import type { Node } from '../../kube/types.js';

interface Distribution {
  name: string;
  obstacle: string;
  kubeletVersion?: RegExp;
  osImage?: RegExp;
  /** Prefix of a Node label or annotation. */
  key?: string;
}

const MANAGED = 'its provider re-images its hosts, and owns their kubelets';

const UNSUPPORTED: readonly Distribution[] = [
  { name: 'k3s', kubeletVersion: /[+-]k3s/, obstacle: 'its kubelet is built into k3s and has no systemd unit' },
  { name: 'RKE2', kubeletVersion: /[+-]rke2/, obstacle: 'its kubelet has no systemd unit of its own' },
  { name: 'RKE', key: 'rke.cattle.io/', obstacle: 'its kubelet runs in a container' },
  { name: 'k0s', kubeletVersion: /[+-]k0s/, obstacle: 'its kubelet has no systemd unit of its own' },
  { name: 'MicroK8s', key: 'microk8s.io/', obstacle: 'its kubelet has no systemd unit of its own' },
  { name: 'Talos', osImage: /^Talos/, obstacle: 'its hosts have no systemd and no shell' },
  { name: 'EKS', kubeletVersion: /-eks-/, obstacle: 'its kubelets have no client certificates, and it signs none' },
  { name: 'GKE', kubeletVersion: /-gke\./, obstacle: 'it locks its hosts down and discards changes to them' },
  { name: 'AKS', key: 'kubernetes.azure.com/agentpool', obstacle: MANAGED },
  { name: 'DOKS', key: 'doks.digitalocean.com/', obstacle: MANAGED },
  { name: 'IKS', kubeletVersion: /\+IKS/, obstacle: MANAGED },
  { name: 'LKE', key: 'lke.linode.com/', obstacle: MANAGED },
  { name: 'OKE', key: 'oke.oraclecloud.com/', obstacle: MANAGED },
  { name: 'OpenShift', key: 'machineconfiguration.openshift.io/', obstacle: "its operator owns the kubelet's unit" },
];

export function distributionOf({ metadata, status }: Node): string | undefined {
  const { kubeletVersion = '', osImage = '' } = status?.nodeInfo ?? {};
  const nodeKeys = Object.keys({ ...metadata.labels, ...metadata.annotations });
  return UNSUPPORTED.find(
    ({ key, ...patterns }) =>
      patterns.kubeletVersion?.test(kubeletVersion) ||
      patterns.osImage?.test(osImage) ||
      (key !== undefined && nodeKeys.some((nodeKey) => nodeKey.startsWith(key))),
  )?.name;
}

export function obstacleOf(name: string): string {
  return UNSUPPORTED.find((distribution) => distribution.name === name)?.obstacle ?? '';
}
