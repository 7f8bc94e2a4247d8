import { type Flags, list, toggle, value } from '../flags/flag.js';
import { COMPONENT_FLAGS, HUB_FLAGS, POOL_FLAGS } from './flags.js';

const KUBEADM_FLAGS: Flags = {
  'cri-socket': value("The container runtime's socket", { shownDefault: 'the one that is running' }),
  'ignore-preflight-errors': list("kubeadm's checks whose errors become warnings"),
  'skip-phases': list("kubeadm's phases to leave out"),
};

const HOST_FLAGS: Flags = {
  cfg: value("Configuration file, in nodeadm's shape or as kubeadm's documents"),
  'node-name': value('Name of the Node', { shownDefault: "the host's" }),
  artifacts: value('Folder with the programs to install, so that nothing is downloaded'),
  'wait-ready-timeout': value('Time limit for each wait', { shownDefault: '5m' }),
  ...KUBEADM_FLAGS,
};

export const INIT_FLAGS: Flags = {
  'pod-network-cidr': value('Range of the pod addresses; required here or in the file'),
  convert: toggle('Also install OpenYurt and its pool, so that nodes can join as edge nodes'),
  'dry-run': toggle('Print the files and commands, and change nothing'),
  'kubernetes-version': value('Version to run', { shownDefault: "that of the host's kubeadm" }),
  cni: value('Pod network: flannel or none', { shownDefault: 'flannel' }),
  'flannel-registry': value("Where flannel's images are", { shownDefault: 'flannel' }),
  ...HOST_FLAGS,
};

export const INIT_CONVERT_FLAGS: Flags = { ...POOL_FLAGS, ...COMPONENT_FLAGS, ...HUB_FLAGS };

export const JOIN_FLAGS: Flags = {
  token: value('Bootstrap token. Put it in --cfg to keep it out of the process list'),
  'discovery-token-ca-cert-hash': list("sha256:HASH of the cluster's CA"),
  'discovery-token-unsafe-skip-ca-verification': toggle('Trust whatever server answers'),
  'node-type': value('edge or cloud', { shownDefault: 'edge' }),
  'node-pool': value('NodePool to join, which must exist', { shownDefault: 'as recorded' }),
  'node-labels': list('Labels for the Node, as KEY=VALUE'),
  'yurthub-image': value('Image to take the hub from', { shownDefault: 'as recorded' }),
  ...HOST_FLAGS,
};

export const RESET_FLAGS: Flags = {
  force: toggle('Do not ask', { alias: 'f' }),
  'cert-dir': value("kubeadm's folder of certificates", { shownDefault: '/etc/kubernetes/pki' }),
  ...KUBEADM_FLAGS,
};
