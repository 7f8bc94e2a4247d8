import { readFileSync } from 'node:fs';
import { isIPv6, SocketAddress } from 'node:net';
import { type Cidr, overlap, parseCidrs } from '../../cluster/cidr.js';
import type { Vip } from '../keepalived.js';
import type { Machine } from '../machine.js';
import { type Document, merged, section, textOf } from './documents.js';
import { type HostConfig, refuseFaults } from './file.js';
import { flagEntries } from './kubeadm.js';

const FLEX_FLAG = 'flex-volume-plugin-dir';
const DEFAULTS = { serviceSubnet: '10.96.0.0/12', bindPort: 6443, routerId: 42 };

/** The flags that override keys of the configuration file. */
export interface InitFlags {
  podSubnet?: string;
  nodeName?: string;
  kubernetesVersion?: string;
  criSocket?: string;
}

export interface InitConfig {
  documents: Record<string, Document | undefined>;
  nodeName: string;
  podRanges: Cidr[];
  kubernetesVersion?: string;
  criSocket?: string;
  vip?: Vip;
}

/** Applies flags and defaults, and refuses with every fault that remains. */
export function initConfigOf(file: HostConfig, flags: InitFlags, machine: Machine): InitConfig {
  const { InitConfiguration, ClusterConfiguration, KubeletConfiguration, KubeProxyConfiguration } = file.documents;
  const { podSubnet, kubernetesVersion, nodeName, criSocket } = flags;
  const link = textOf(file.vip?.networkInterface) ?? defaultInterface();
  const ip = normalizeAddress(textOf(file.vip?.ip));
  const addresses = machine.addresses();
  // kubeadm might take the floating address for the host's own.
  const ownAddress = ip && addresses[link ?? '']?.find((address) => address !== ip && isIPv6(address) === isIPv6(ip));

  const init = merged(
    {
      localAPIEndpoint: { bindPort: DEFAULTS.bindPort, advertiseAddress: ownAddress },
      nodeRegistration: { name: machine.hostname.toLowerCase() },
    },
    InitConfiguration,
    { nodeRegistration: { name: nodeName, criSocket } },
  );
  const port = Number(section(init.localAPIEndpoint).bindPort);
  const floating = ip && `${isIPv6(ip) ? `[${ip}]` : ip}:${port}`;
  const cluster = merged(
    { networking: { serviceSubnet: DEFAULTS.serviceSubnet }, controlPlaneEndpoint: floating },
    ClusterConfiguration,
    {
      networking: { podSubnet },
      kubernetesVersion,
    },
  );

  const networking = section(cluster.networking);
  const [pods = [], services = []] = [parseCidrs(networking.podSubnet), parseCidrs(networking.serviceSubnet)];
  const podPath = `${file.isPlain ? 'ClusterConfiguration' : 'masterConfiguration'}.networking.podSubnet`;
  const clash = services.find((range) => pods.some((pod) => overlap(pod, range)));
  const own = [ip, textOf(section(init.localAPIEndpoint).advertiseAddress) ?? addresses[link ?? '']?.[0]];
  const addressInPodRange = own.find((address) =>
    parseCidrs(`${address ?? ''}/${isIPv6(address ?? '') ? 128 : 32}`)?.some((host) =>
      pods.some((pod) => overlap(pod, host)),
    ),
  );
  const endpoint = textOf(cluster.controlPlaneEndpoint) ?? '';
  const isEndpointNotVip =
    /^[\d.:]+$|^\[/.test(endpoint) &&
    ![ip, floating].includes(endpoint.replace(/(?<=^\[)[^\]]+/, (inside) => normalizeAddress(inside) ?? inside));
  refuseFaults(file, [
    networking.podSubnet === undefined &&
      `${podPath} is required; give it, or --pod-network-cidr, a range such as 10.244.0.0/16`,
    clash && `${podSubnet ? '--pod-network-cidr' : podPath} overlaps the service range ${clash.text}`,
    addressInPodRange &&
      `${podSubnet ? '--pod-network-cidr' : podPath} holds ${addressInPodRange}, the API server's address`,
    file.vip && file.vip.ip === undefined && 'vipConfiguration.ip is required',
    file.vip &&
      link === undefined &&
      'vipConfiguration.networkInterface is required, since this host has no default route',
    ip !== undefined && isEndpointNotVip && 'controlPlaneEndpoint must be vipConfiguration.ip, or a name for it',
  ]);

  const registration = section(init.nodeRegistration);
  const routerId = Number(file.vip?.routerID ?? DEFAULTS.routerId);
  return {
    documents: { InitConfiguration: init, ClusterConfiguration: cluster, KubeletConfiguration, KubeProxyConfiguration },
    nodeName: String(registration.name),
    podRanges: pods,
    kubernetesVersion: textOf(cluster.kubernetesVersion),
    criSocket: textOf(registration.criSocket),
    vip: ip && link ? { ip, link, port, routerId, identity: identityForChecks(cluster) } : undefined,
  };
}

/** Normalizes an IPv6 address, which has many spellings, so that it can be compared with an interface's. */
function normalizeAddress(address: string | undefined): string | undefined {
  return address && isIPv6(address) ? new SocketAddress({ address, family: 'ipv6' }).address : address;
}

/**
 * Returns the client certificate for keepalived's health check, if the API server may refuse anonymous requests.
 * kubeadm makes that certificate on every control plane.
 */
function identityForChecks(cluster: Document): string | undefined {
  const flags = new Map(flagEntries(section(cluster.apiServer).extraArgs));
  if (flags.get('anonymous-auth') !== 'false' && !flags.has('authentication-config')) return undefined;
  const folder = textOf(cluster.certificatesDir) ?? '/etc/kubernetes/pki';
  return /^[\w./-]+$/.test(folder) ? `${folder}/apiserver-kubelet-client` : undefined;
}

/** Moves the FlexVolume folder out of a read-only /usr. The controller manager cannot start unless it can be made. */
export function withWritableFlexVolumeDir(cluster: Document): Document {
  const given = flagEntries(section(cluster.controllerManager).extraArgs);
  if (given.some(([name]) => name === FLEX_FLAG)) return cluster;
  const flags = [...given, [FLEX_FLAG, '/opt/libexec/kubernetes/kubelet-plugins/volume/exec/']];
  return merged(cluster, { controllerManager: { extraArgs: flags.map(([name, value]) => ({ name, value })) } });
}

function defaultInterface(): string | undefined {
  try {
    return /^(\S+)\s+0{8}\s/m.exec(readFileSync('/proc/net/route', 'utf8'))?.[1];
  } catch {
    return undefined;
  }
}
