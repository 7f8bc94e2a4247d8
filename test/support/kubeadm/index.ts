// A real kubeadm cluster on one machine: each host runs systemd, containerd and a kubelet in namespaces.
export type { AuditEvent } from './audit.js';
export type { KubeadmCluster } from './cluster.js';
export type { Host } from './host.js';
export { whyNoKubeadmCluster } from './requirements.js';
export { startKubeadmCluster } from './start.js';
