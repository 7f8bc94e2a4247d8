// File names are relative to the control plane's folder.

export interface Ports {
  api: number;
  etcd: number;
  peer: number;
}

const FOREVER = '87600h';
const UNTHROTTLED = ['--kube-api-qps=500', '--kube-api-burst=1000'];

export const etcdFlags = ({ etcd, peer }: Ports) => [
  '--data-dir=etcd',
  '--unsafe-no-fsync',
  `--quota-backend-bytes=${8 * 2 ** 30}`,
  `--listen-client-urls=http://127.0.0.1:${etcd}`,
  `--advertise-client-urls=http://127.0.0.1:${etcd}`,
  `--listen-peer-urls=http://127.0.0.1:${peer}`,
  `--initial-advertise-peer-urls=http://127.0.0.1:${peer}`,
  `--initial-cluster=default=http://127.0.0.1:${peer}`,
];

export const apiServerFlags = ({ api, etcd }: Ports, minor: number, trustsCache = false) => [
  `--etcd-servers=http://127.0.0.1:${etcd}`,
  '--bind-address=127.0.0.1',
  '--advertise-address=127.0.0.1',
  `--secure-port=${api}`,
  '--endpoint-reconciler-type=none',
  '--service-cluster-ip-range=10.96.0.0/16',
  '--tls-cert-file=api.crt',
  '--tls-private-key-file=api.key',
  '--client-ca-file=ca.crt',
  '--authorization-mode=Node,RBAC',
  '--enable-admission-plugins=NodeRestriction',
  // A node made Ready needs no taint that a controller would then have to take off.
  '--disable-admission-plugins=TaintNodesByCondition',
  '--enable-bootstrap-token-auth',
  '--allow-privileged',
  // Webhooks are reached by endpoint, so one with none fails at once and no cluster IP is dialled.
  '--enable-aggregator-routing',
  '--service-account-key-file=sa.key',
  '--service-account-signing-key-file=sa.key',
  '--service-account-issuer=https://kubernetes.default.svc',
  '--audit-policy-file=audit-policy.json',
  '--audit-log-path=audit.log',
  '--audit-log-maxsize=100000',
  // With etcd 3.4, WatchList breaks watches that give no resourceVersion.
  ...(minor >= 32 ? ['--feature-gates=WatchList=false'] : []),
  ...(minor >= 34 && trustsCache ? ['--feature-gates=DetectCacheInconsistency=false'] : []),
  ...(minor < 20 ? ['--insecure-port=0'] : []),
];

const clientFlags = (kubeconfig: string, minor: number, isThrottled = false) => [
  `--kubeconfig=${kubeconfig}`,
  '--leader-elect=false',
  '--secure-port=0',
  ...(minor < 23 ? ['--port=0'] : []),
  ...(isThrottled ? [] : UNTHROTTLED),
];

export const schedulerFlags = clientFlags;

export const controllerManagerFlags = (kubeconfig: string, minor: number, isThrottled = false) => [
  ...clientFlags(kubeconfig, minor, isThrottled),
  // The ttl controller annotates nodes at a time of its choosing, which would race with snapshots.
  '--controllers=*,bootstrapsigner,tokencleaner,-ttl',
  '--use-service-account-credentials',
  '--service-account-private-key-file=sa.key',
  '--root-ca-file=ca.crt',
  '--cluster-signing-cert-file=ca.crt',
  '--cluster-signing-key-file=ca.key',
  '--flex-volume-plugin-dir=flex',
  // Simulated nodes send no heartbeats.
  `--node-monitor-grace-period=${FOREVER}`,
  `--node-startup-grace-period=${FOREVER}`,
  '--node-monitor-period=2s',
];
