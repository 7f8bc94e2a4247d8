import { randomUUID } from 'node:crypto';
import { copyFile, mkdir, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { goAssignments } from '../go-runtime.js';
import { script } from './sandbox.js';
import { CONTAINERD_BIN_DIR, HAS_RESOLVED } from './host-stack.js';
import { SHARED_KUBERNETES } from './shared-programs.js';

export interface HostIdentity {
  /** From 0, the control plane. */
  number: number;
  hostname: string;
  address: string;
  /** With systemd and containerd, and nothing of Kubernetes. */
  isBlank: boolean;
}

export interface RuntimeSettings {
  pauseImage: string;
  containerSpec: string;
}

const MASKED_UNITS = [
  // These would reach for machine-wide kernel state or a console.
  ...['sysctl', 'binfmt', 'modules-load', 'pstore', 'random-seed', 'timesyncd'].map((it) => `systemd-${it}.service`),
  ...['config', 'debug', 'tracing'].map((it) => `sys-kernel-${it}.mount`),
  ...['proc-sys-fs-binfmt_misc.automount', 'sys-fs-fuse-connections.mount', 'dev-hugepages.mount'],
  ...['systemd-journald-audit.socket', 'getty-static.service', 'console-getty.service', 'getty.target'],
  ...['fstrim.timer', 'runit.service', ...(HAS_RESOLVED ? [] : ['systemd-resolved.service'])],
  // These would change files between two snapshots.
  ...['dpkg-db-backup.timer', 'systemd-tmpfiles-clean.timer'],
];

// Every boot and daemon-reload would run these, and none has anything to do on these hosts.
const MASKED_GENERATORS = [
  ...['cryptsetup', 'debug', 'getty', 'gpt-auto', 'hibernate-resume', 'integritysetup'],
  ...['rc-local', 'run', 'system-update', 'sysv', 'veritysetup'],
].map((it) => `/etc/systemd/system-generators/systemd-${it}-generator`);

const KUBELET_UNIT = `[Unit]
Description=Kubernetes node agent
After=containerd.service

[Service]
ExecStart=/usr/bin/kubelet
Restart=always
StartLimitInterval=0
RestartSec=1

[Install]
WantedBy=multi-user.target
`;

// The variables and paths are those that kubeadm writes to, and that its packages use.
const KUBEADM_DROP_IN = `[Service]
Environment="KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf"
Environment="KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;

export const HUB_LINK_UNIT = 'rig-hub-link.service';
export const NO_HUB_LINK_FLAG = '/run/rig/settings/no-hub-link';

const HUB_LINK_UNIT_TEXT = `[Unit]
Description=Stand-in for the hub's dummy link
DefaultDependencies=no
Before=sysinit.target
ConditionPathExists=!${NO_HUB_LINK_FLAG}

[Service]
ExecStartPre=/opt/rig/hub-link.sh create
ExecStart=/opt/rig/hub-link.sh keep
Restart=always
`;

// Nothing listens there, so an image pull fails at once.
const NAMESERVER = '10.77.0.1';
const CONTAINER_SPEC = '/etc/containerd/base-spec.json';

const containerdConfig = (pauseImage: string, pluginDir: string): string => `version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "${pauseImage}"
  # Lowering an OOM score takes a capability that the caller may lack.
  restrict_oom_score_adj = true
  cni.bin_dir = "${pluginDir}"
  [plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
    runtime_type = "io.containerd.runc.v2"
    base_runtime_spec = "${CONTAINER_SPEC}"
    options.SystemdCgroup = true
`;

export const podSubnet = (number: number): string => `10.244.${number}.0/24`;

export function cniConfig(number: number): string {
  const subnet = podSubnet(number);
  const ipam = { type: 'host-local', dataDir: '/run/cni-ipam', subnet, routes: [{ dst: '0.0.0.0/0' }] };
  const bridge = { type: 'bridge', bridge: 'cni0', isGateway: true, hairpinMode: true, ipam };
  return JSON.stringify({ cniVersion: '1.0.0', name: 'rig', plugins: [bridge] });
}

/** Writes what sets one host apart from the shared root file system. */
export async function writeHostDisk(disk: string, host: HostIdentity, runtime: RuntimeSettings): Promise<void> {
  const files = {
    '/etc/hostname': `${host.hostname}\n`,
    '/etc/hosts': `127.0.0.1 localhost\n${host.address} ${host.hostname}\n`,
    ...(HAS_RESOLVED
      ? { '/etc/systemd/resolved.conf.d/rig.conf': `[Resolve]\nDNS=${NAMESERVER}\n` }
      : { '/etc/resolv.conf': `nameserver ${NAMESERVER}\n` }),
    '/etc/machine-id': `${randomUUID().replaceAll('-', '')}\n`,
    // Pods that ignore SIGTERM would hold up a reboot for three minutes.
    '/etc/systemd/system.conf.d/rig.conf': '[Manager]\nDefaultTimeoutStopSec=3s\n',
    '/etc/systemd/system.conf.d/go.conf': `[Manager]\nDefaultEnvironment=${goAssignments().join(' ')}\n`,
    '/etc/containerd/config.toml': containerdConfig(runtime.pauseImage, host.isBlank ? '/opt/cni/bin' : '/usr/lib/cni'),
    [CONTAINER_SPEC]: runtime.containerSpec,
    ...(host.isBlank
      ? {}
      : {
          '/etc/cni/net.d/10-bridge.conflist': cniConfig(host.number),
          '/usr/lib/systemd/system/kubelet.service': KUBELET_UNIT,
          '/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf': KUBEADM_DROP_IN,
        }),
    [`/usr/lib/systemd/system/${HUB_LINK_UNIT}`]: HUB_LINK_UNIT_TEXT,
  };
  const programs = host.isBlank ? [] : ['kubelet', 'kubeadm', 'kubectl'];
  const links = {
    ...Object.fromEntries(programs.map((name) => [`/usr/bin/${name}`, `${SHARED_KUBERNETES}/${name}`])),
    ...Object.fromEntries(MASKED_UNITS.map((unit) => [`/etc/systemd/system/${unit}`, '/dev/null'])),
    ...Object.fromEntries(MASKED_GENERATORS.map((path) => [path, '/dev/null'])),
    ...(HAS_RESOLVED && { '/etc/resolv.conf': '../run/systemd/resolve/stub-resolv.conf' }),
    [`/usr/lib/systemd/system/sysinit.target.wants/${HUB_LINK_UNIT}`]: `../${HUB_LINK_UNIT}`,
  };

  const place = async (path: string): Promise<string> => {
    await mkdir(dirname(join(disk, path)), { recursive: true });
    return join(disk, path);
  };
  for (const [path, text] of Object.entries(files)) await writeFile(await place(path), text);
  for (const [path, target] of Object.entries(links)) await symlink(target, await place(path));
  await copyFile(script('hub-link.sh'), await place('/opt/rig/hub-link.sh'));
  if (CONTAINERD_BIN_DIR)
    for (const program of ['containerd', 'containerd-shim-runc-v2', 'ctr'])
      await copyFile(join(CONTAINERD_BIN_DIR, program), await place(`/usr/bin/${program}`));
  if (!host.isBlank) await mkdir(join(disk, '/etc/kubernetes/manifests'), { recursive: true });
}
