import { BlockList, isIP, isIPv6 } from 'node:net';
import type { CertificateSigningRequest } from '../../kube/types.js';
import { API_SERVER_NAMES, NAMESPACE, TUNNEL_AGENT, TUNNEL_SERVER } from '../../releases/keys.js';
import type { Allowance } from './allowance.js';
import { type Names, namesIn } from './request.js';

type Spec = CertificateSigningRequest['spec'];

const [CLIENT, SERVING] = ['kubernetes.io/kube-apiserver-client', 'kubernetes.io/kubelet-serving'];
const LEGACY = 'kubernetes.io/legacy-unknown';
const KEY_USAGES = ['digital signature', 'key encipherment'];
// What v0.6.1's servers call themselves. The API server takes such a certificate only if it is a client's too.
const [MASTERS, LEGACY_SERVER] = ['system:masters', 'kube-apiserver-kubelet-client'];
const USAGES: Readonly<Record<string, string>> = { [CLIENT]: 'client auth', [SERVING]: 'server auth' };
const [NODES, HUBS, TUNNEL] = ['system:nodes', 'openyurt:yurthub', 'openyurt:yurttunnel'];
const NODE_PREFIX = 'system:node:';
const NODE_OF_TOKEN = 'authentication.kubernetes.io/node-name';

// A hub asks for these whether or not any pod can reach it.
const HUB_ADDRESSES = ['127.0.0.1', '169.254.2.1', 'fd00::2:1'];

const account = (name: string): string => `system:serviceaccount:${NAMESPACE}:${name}`;
const isWithin = (asked: readonly string[], allowed: readonly string[]): boolean =>
  asked.every((one) => allowed.includes(one));
const isExactly = (asked: readonly string[], wanted: readonly string[]): boolean =>
  isWithin(asked, wanted) && isWithin(wanted, asked);

/** Describes the requested certificate if the requestor is entitled to it. Otherwise returns undefined. */
export function entitlementOf(spec: Spec, allowance: Allowance): string | undefined {
  if (allowance.legacy) return ofLegacySigner(spec, allowance);
  const { signerName, usages = [] } = spec;
  const usage = Object.hasOwn(USAGES, signerName) ? USAGES[signerName] : undefined;
  if (usage === undefined || !isExactly(usages, [...KEY_USAGES, usage])) return undefined;
  const names = namesIn(spec.request);
  if (!names) return undefined;
  if (isByNode(spec)) return names.commonName === spec.username ? ofNode(signerName, names, allowance) : undefined;
  return allowance.tunnel ? ofTunnel(spec, names) : undefined;
}

const isByNode = ({ username = '', groups = [] }: Spec): boolean =>
  username.startsWith(NODE_PREFIX) && groups.includes(NODES);

/** The legacy signer issues whatever is asked for, so the usages alone tell a server's certificate from a client's. */
function ofLegacySigner(spec: Spec, allowance: Allowance): string | undefined {
  // Before Kubernetes 1.18 a request names no signer.
  const { signerName = LEGACY, usages = [], username } = spec as Partial<Spec>;
  const names = signerName === LEGACY ? namesIn(spec.request) : undefined;
  if (!names) return undefined;
  const isFor = (...more: string[]): boolean => isExactly(usages, [...KEY_USAGES, ...more]);
  const is = (commonName: string, ...organizations: string[]): boolean =>
    names.commonName === commonName && isExactly(names.organizations, organizations);
  if (isByNode(spec)) {
    if (isFor('client auth')) return names.commonName === username ? ofNode(CLIENT, names, allowance) : undefined;
    const isHubs = is(LEGACY_SERVER, MASTERS, HUBS) && names.dnsNames.length === 0;
    return isFor('server auth') && isHubs && hasOnlyHubAddresses(names, allowance)
      ? "its hub's serving certificate"
      : undefined;
  }
  if (!allowance.tunnel) return undefined;
  if (username === account(TUNNEL_SERVER) && isFor('server auth', 'client auth') && is(LEGACY_SERVER, MASTERS, TUNNEL))
    return "the tunnel server's certificate";
  const isAgents = username === account(TUNNEL_AGENT) && isFor('client auth') && is('yurttunnel-agent', TUNNEL);
  return isAgents ? "a tunnel agent's identity" : undefined;
}

function ofNode(signerName: string, names: Names, allowance: Allowance): string | undefined {
  const { organizations, dnsNames, addresses } = names;
  if (signerName === CLIENT) {
    const isHubs =
      isWithin([NODES, HUBS], organizations) && isWithin(organizations, [NODES, HUBS, ...allowance.organizations]);
    return isHubs && dnsNames.length + addresses.length === 0 ? "its hub's identity" : undefined;
  }
  // A node writes its own status, so the addresses there prove nothing.
  const isHubs =
    !allowance.privateHubs &&
    isExactly(organizations, [NODES]) &&
    dnsNames.length > 0 &&
    isWithin(dnsNames, API_SERVER_NAMES) &&
    hasOnlyHubAddresses(names, allowance);
  return isHubs ? "its hub's serving certificate" : undefined;
}

/** Whether every requested address is one that a hub may have. Uses a BlockList, since IPv6 has many spellings. */
function hasOnlyHubAddresses({ addresses: asked }: Names, { addresses }: Allowance): boolean {
  const allowed = [...HUB_ADDRESSES, ...addresses];
  const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIPv6(address) ? 'ipv6' : 'ipv4');
  const list = new BlockList();
  for (const address of allowed.filter(isIP)) list.addAddress(address, familyOf(address));
  return asked.every((address) => list.check(address, familyOf(address)));
}

function ofTunnel({ signerName, username, extra }: Spec, names: Names): string | undefined {
  const is = (signer: string, commonName: string, organization: string): boolean =>
    signerName === signer && names.commonName === commonName && isExactly(names.organizations, [organization]);
  if (username === account(TUNNEL_SERVER)) {
    if (is(SERVING, `${NODE_PREFIX}tunnel-server`, NODES)) return "the tunnel server's certificate";
    return is(CLIENT, 'tunnel-proxy-client', TUNNEL) ? "the tunnel's identity before kubelets" : undefined;
  }
  // A token names its pod's node from Kubernetes 1.30.
  const isForItsNode = isWithin(names.dnsNames, extra?.[NODE_OF_TOKEN] ?? names.dnsNames);
  const isAgents = username === account(TUNNEL_AGENT) && is(CLIENT, 'tunnel-agent-client', TUNNEL) && isForItsNode;
  return isAgents ? "a tunnel agent's identity" : undefined;
}
