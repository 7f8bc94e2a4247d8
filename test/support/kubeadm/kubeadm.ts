import { randomBytes } from 'node:crypto';
import { kubernetesMinor } from '../binaries/index.js';
import { AUDIT_LOG, AUDIT_LOG_DIR, AUDIT_POLICY } from './audit.js';
import type { Host } from './host.js';
import { PROXY_MODE } from './host-stack.js';
import { forKubeadm, KUBEADM_API, kubeadmFlags } from './kubeadm-api.js';

const CONFIG_DIR = '/etc/rig';
// kubeadm's probes come every second, which is a good part of what an idle control plane does.
const SELDOM = { periodSeconds: 5 };

export interface Versions {
  kubernetes: string;
  etcdTag: string;
}

export interface Invitation {
  apiServerEndpoint: string;
  token: string;
  caCertHashes: string[];
}

export async function initControlPlane(host: Host, versions: Versions): Promise<Invitation> {
  const token = `${randomBytes(3).toString('hex')}.${randomBytes(8).toString('hex')}`;
  const [init, ...others] = await prepareInit(host, versions);
  const address = { localAPIEndpoint: { advertiseAddress: host.address }, bootstrapTokens: [{ token }] };
  await writeDocuments(host, 'kubeadm.yaml', { ...init, ...address }, ...others);
  const output = await runKubeadm(host, 'init');
  return { apiServerEndpoint: `${host.address}:6443`, token, caCertHashes: [/sha256:\w+/.exec(output)![0]] };
}

/** Gives the Init, Cluster, Kubelet and KubeProxy configurations that these hosts need, and writes the files they name. */
export async function prepareInit(host: Host, versions: Versions): Promise<object[]> {
  // etcd 3.4 has no /livez or /readyz.
  const probe = { httpGet: { path: '/health' } };
  const etcd = { name: 'etcd', livenessProbe: probe, readinessProbe: { ...probe, ...SELDOM }, startupProbe: probe };
  const apiServer = { name: 'kube-apiserver', readinessProbe: SELDOM };
  await writeDocuments(host, 'patches/etcd.yaml', { spec: { containers: [etcd] } });
  await writeDocuments(host, 'patches/kube-apiserver.yaml', { spec: { containers: [apiServer] } });
  await writeDocuments(host, 'audit-policy.yaml', AUDIT_POLICY);
  return [
    {
      apiVersion: KUBEADM_API,
      kind: 'InitConfiguration',
      nodeRegistration: registration(host),
      patches: { directory: `${CONFIG_DIR}/patches` },
      skipPhases: ['addon/coredns'],
    },
    clusterConfiguration(versions),
    {
      apiVersion: 'kubelet.config.k8s.io/v1beta1',
      kind: 'KubeletConfiguration',
      // The hosts see this machine's swap and disk, and could not pull a collected image again.
      failSwapOn: false,
      cgroupDriver: 'systemd',
      imageGCHighThresholdPercent: 100,
      evictionHard: { 'memory.available': '100Mi', 'nodefs.available': '100Mi', 'imagefs.available': '100Mi' },
    },
    {
      apiVersion: 'kubeproxy.config.k8s.io/v1alpha1',
      kind: 'KubeProxyConfiguration',
      mode: PROXY_MODE,
      // Otherwise kube-proxy resizes the whole machine's connection table.
      conntrack: { maxPerCore: 0 },
    },
  ];
}

export async function joinWorker(host: Host, invitation: Invitation): Promise<void> {
  await writeDocuments(host, 'kubeadm.yaml', {
    apiVersion: KUBEADM_API,
    kind: 'JoinConfiguration',
    discovery: { bootstrapToken: invitation },
    nodeRegistration: registration(host),
  });
  await runKubeadm(host, 'join');
}

function clusterConfiguration({ kubernetes, etcdTag }: Versions) {
  const policy = `${CONFIG_DIR}/audit-policy.yaml`;
  // With one control plane, an election only adds a way to crash when the machine is busy.
  const noElection = { extraArgs: flags({ 'leader-elect': 'false' }) };
  const minor = Number(kubernetes.split('.')[1]);
  return {
    apiVersion: KUBEADM_API,
    kind: 'ClusterConfiguration',
    kubernetesVersion: `v${kubernetes}`,
    networking: { podSubnet: '10.244.0.0/16' },
    // A power cut here keeps the page cache, so a sync would only cost time.
    etcd: { local: { imageTag: etcdTag, extraArgs: flags({ 'unsafe-no-fsync': 'true' }) } },
    controllerManager: noElection,
    scheduler: noElection,
    apiServer: {
      certSANs: ['::1'],
      extraArgs: flags({
        'audit-policy-file': policy,
        'audit-log-path': AUDIT_LOG,
        // In megabytes: large enough never to rotate.
        'audit-log-maxsize': '10000',
        // On etcd 3.4, WatchList breaks watches that give no resourceVersion.
        ...(etcdTag.startsWith('3.4.') && minor >= 32 ? { 'feature-gates': 'WatchList=false' } : {}),
      }),
      extraVolumes: [
        { name: 'audit-policy', hostPath: policy, mountPath: policy, readOnly: true, pathType: 'File' },
        { name: 'audit-log', hostPath: AUDIT_LOG_DIR, mountPath: AUDIT_LOG_DIR, pathType: 'DirectoryOrCreate' },
      ],
    },
  };
}

function registration({ name, hostname, address }: Host) {
  // A long node name does not fit in the label that the kubelet would copy it to.
  const longName = flags({ 'node-labels': `kubernetes.io/hostname=${hostname}`, 'node-ip': address });
  const criSocket = 'unix:///run/containerd/containerd.sock';
  return { name, criSocket, imagePullPolicy: 'Never', kubeletExtraArgs: name === hostname ? [] : longName };
}

function flags(values: Record<string, string>) {
  return Object.entries(values).map(([name, value]) => ({ name, value }));
}

async function writeDocuments(host: Host, file: string, ...documents: object[]): Promise<void> {
  const input = documents
    .map((document) => `---\n${JSON.stringify(forKubeadm(kubernetesMinor(), document))}\n`)
    .join('');
  await host.sh(`install -D -m 600 /dev/null ${CONFIG_DIR}/${file}; cat >${CONFIG_DIR}/${file}`, { input });
}

function runKubeadm(host: Host, verb: 'init' | 'join'): Promise<string> {
  const args = `${verb} --config ${CONFIG_DIR}/kubeadm.yaml ${kubeadmFlags(kubernetesMinor(), verb)}`;
  return host.sh(`systemctl --quiet enable kubelet; kubeadm ${args}`);
}
