import type { Node } from '../../kube/types.js';

interface Distribution {
  name: string;
  whyUnsupported: string;
  kubeletVersion?: RegExp;
  osImage?: RegExp;
  /** Prefix of a Node label or annotation. */
  key?: string;
}

const MANAGED = 'its provider re-images its hosts, and owns their kubelets';

const UNSUPPORTED: readonly Distribution[] = [
  { name: 'k3s', kubeletVersion: /[+-]k3s/, whyUnsupported: 'its kubelet is built into k3s and has no systemd unit' },
  { name: 'RKE2', kubeletVersion: /[+-]rke2/, whyUnsupported: 'its kubelet has no systemd unit of its own' },
  { name: 'RKE', key: 'rke.cattle.io/', whyUnsupported: 'its kubelet runs in a container' },
  { name: 'k0s', kubeletVersion: /[+-]k0s/, whyUnsupported: 'its kubelet has no systemd unit of its own' },
  { name: 'MicroK8s', key: 'microk8s.io/', whyUnsupported: 'its kubelet has no systemd unit of its own' },
  { name: 'Talos', osImage: /^Talos/, whyUnsupported: 'its hosts have no systemd and no shell' },
  {
    name: 'EKS',
    kubeletVersion: /-eks-/,
    whyUnsupported: 'its kubelets have no client certificates, and it signs none',
  },
  { name: 'GKE', kubeletVersion: /-gke\./, whyUnsupported: 'it locks its hosts down and discards changes to them' },
  { name: 'AKS', key: 'kubernetes.azure.com/agentpool', whyUnsupported: MANAGED },
  { name: 'DOKS', key: 'doks.digitalocean.com/', whyUnsupported: MANAGED },
  { name: 'IKS', kubeletVersion: /\+IKS/, whyUnsupported: MANAGED },
  { name: 'LKE', key: 'lke.linode.com/', whyUnsupported: MANAGED },
  { name: 'OKE', key: 'oke.oraclecloud.com/', whyUnsupported: MANAGED },
  {
    name: 'OpenShift',
    key: 'machineconfiguration.openshift.io/',
    whyUnsupported: "its operator owns the kubelet's unit",
  },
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

export function whyUnsupported(name: string): string {
  return UNSUPPORTED.find((distribution) => distribution.name === name)?.whyUnsupported ?? '';
}
