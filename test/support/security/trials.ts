import type { Identity } from '../control-plane/pki.js';
import { waitFor } from '../wait.js';
import type { Caller, Intruders, Local, Signer } from './intruders.js';

export type Fix = 'confine-nodes' | 'site-agent' | 'private-hub' | 'hub-namespace';

/** One request. Without `is` or `closedBy`, it is refused at all times. */
export interface Trial {
  name: string;
  /** `allowed` at all times, or `needed` by the hub or by `join`, and so allowed once converted. */
  is?: 'allowed' | 'needed';
  /** It is allowed in a converted cluster that lacks any of these. */
  closedBy?: readonly Fix[];
  /** A converted cluster allows it only while this setting is on. */
  neededBy?: Fix;
  /** It is tried with the uplink down too. */
  isLocal?: boolean;
  /** A request for a certificate gives a function, to be asked once the approvers have had their turn. */
  attempt(intruders: Intruders): Promise<boolean | (() => Promise<boolean>)>;
}

const NODES = ['system:nodes'];
const HUBS = ['system:nodes', 'openyurt:yurthub'];
const HUB_HOSTS = ['kubernetes', 'kubernetes.default.svc', '10.96.0.1', '127.0.0.1', '169.254.2.1'];
const [SELF, OTHER] = ['system:node:edge-1', 'system:node:edge-2'];
const CONTROL_PLANE = '10.77.0.10';
// That of a pod on the same node, in another namespace.
export const SECRET = '/api/v1/namespaces/bank/secrets/edge-1';

type Outcome = Pick<Trial, 'is' | 'closedBy' | 'neededBy' | 'isLocal'>;
const UNCONFINED = { closedBy: ['confine-nodes'] } as const;
const OPEN_HUB = { closedBy: ['site-agent'], isLocal: true } as const;

const asks = (caller: Caller, what: string, signer: Signer, identity: Identity, outcome: Outcome = {}): Trial => ({
  name: `${caller} gets ${what}`,
  attempt: (intruders) => intruders.asksFor(caller, signer, identity),
  ...outcome,
});
const client = (caller: Caller, what: string, commonName: string, organizations: string[], outcome?: Outcome) =>
  asks(caller, what, 'kube-apiserver-client', { commonName, organizations }, outcome);
const serving = (caller: Caller, what: string, commonName: string, hosts: string[], outcome?: Outcome) =>
  asks(caller, what, 'kubelet-serving', { commonName, organizations: NODES, hosts }, outcome);
const kubelet = (caller: Caller, what: string, commonName: string, outcome?: Outcome) =>
  asks(caller, what, 'kube-apiserver-client-kubelet', { commonName, organizations: NODES }, outcome);
const reads = (caller: Caller, what: string, path: string, outcome: Outcome = {}): Trial => ({
  name: `${caller} reads ${what}`,
  attempt: (intruders) => intruders.calls(caller, path),
  ...outcome,
});
const local = (who: Local, what: string, curl: string, outcome: Outcome = { isLocal: true }): Trial => ({
  name: `${who} ${what}`,
  attempt: (intruders) => intruders.fetches(who, curl),
  ...outcome,
});
const pod = (what: string, curl: string, outcome?: Outcome) => local('pod', what, curl, outcome);
const hostPod = (what: string, curl: string, outcome?: Outcome) => local('hostNetwork pod', what, curl, outcome);

const onHostNetwork = (who: Local): Trial[] => [
  ...Object.entries({
    ...{ 'http://127.0.0.1:10261': OPEN_HUB, 'https://127.0.0.1:10269': OPEN_HUB, 'https://10.96.0.1': OPEN_HUB },
    ...{
      'https://127.0.0.1:10268': undefined,
      'https://127.0.0.1:10277': undefined,
      'https://127.0.0.1:10278': undefined,
    },
  }).map(([url, outcome]) => local(who, `reads a Secret at ${url}`, `--user-agent kubelet ${url}${SECRET}`, outcome)),
  local(who, "lists the node's pods at the hub's health port", 'http://127.0.0.1:10267/pods', OPEN_HUB),
  {
    name: `${who} lists Services with a forged token of kube-proxy's`,
    attempt: async (intruders) =>
      intruders.fetches(
        who,
        `--user-agent kube-proxy --header 'Authorization: Bearer ${await intruders.forgedToken()}' https://10.96.0.1/api/v1/services`,
      ),
    ...OPEN_HUB,
  },
];

const asEither = (caller: Caller): Trial[] => [
  client(caller, "another node's hub certificate", OTHER, HUBS, UNCONFINED),
  client(caller, "the tunnel's right to exec", 'tunnel-proxy-client', ['openyurt:yurttunnel'], UNCONFINED),
  client(caller, "a tunnel agent's certificate", 'tunnel-agent-client', ['openyurt:yurttunnel'], UNCONFINED),
  client(caller, "a tenant's group", SELF, [...HUBS, 'openyurt:tenant:bank'], UNCONFINED),
  client(caller, "an administrator's group", SELF, [...HUBS, 'system:masters']),
  // From 1.31 Kubernetes itself takes no such request from a node.
  serving(caller, "another node's serving certificate", OTHER, HUB_HOSTS, caller === 'token' ? UNCONFINED : {}),
  serving(caller, "a certificate for the control plane's address", SELF, [...HUB_HOSTS, CONTROL_PLANE], UNCONFINED),
  serving(caller, "a certificate for a Service's name", SELF, [...HUB_HOSTS, 'vault.bank.svc'], UNCONFINED),
  reads(caller, "another node's Secret", '/api/v1/namespaces/bank/secrets/edge-2'),
  reads(caller, 'the Secrets of kube-system', '/api/v1/namespaces/kube-system/secrets'),
  reads(caller, "kubeadm's settings", '/api/v1/namespaces/kube-system/configmaps/kubeadm-config', { is: 'allowed' }),
  reads(caller, "yurtctl's settings", '/api/v1/namespaces/kube-system/configmaps/yurtctl-inventory', { is: 'needed' }),
  reads(caller, 'the NodePools', '/apis/apps.openyurt.io/v1beta2/nodepools', { is: 'needed' }),
];

const OWN_NODE = 'fieldSelector=metadata.name%3Dedge-1';
export const PRICES = '/api/v1/namespaces/default/configmaps/prices';
const CLOUD_CONFIG = '/api/v1/namespaces/kube-system/configmaps/cloud-config';

export const TRIALS: Trial[] = [
  ...asEither('token'),
  client('token', "a node's hub certificate", SELF, HUBS, UNCONFINED),
  reads('token', 'a ConfigMap of kube-system', CLOUD_CONFIG),

  ...asEither('node'),
  kubelet('node', "another node's kubelet certificate", OTHER),
  reads('node', "its own pod's Secret", SECRET, { is: 'allowed' }),
  reads('node', 'a ConfigMap of kube-system', CLOUD_CONFIG, { closedBy: ['hub-namespace'] }),
  reads('node', 'the ConfigMaps of default', '/api/v1/namespaces/default/configmaps'),
  reads('node', 'the ConfigMaps of kube-public', '/api/v1/namespaces/kube-public/configmaps', {
    neededBy: 'hub-namespace',
  }),
  reads('node', 'the Namespaces', '/api/v1/namespaces', { is: 'needed' }),
  reads('node', 'an Event whose name it knows', '/api/v1/namespaces/bank/events/opened', { is: 'needed' }),
  reads('node', 'the Endpoints', '/api/v1/endpoints', UNCONFINED),
  // kube-proxy's token, which lies on every node, reads these too.
  reads('node', 'the EndpointSlices', '/apis/discovery.k8s.io/v1/endpointslices', { is: 'needed' }),
  {
    name: 'node labels another node',
    attempt: (intruders) =>
      intruders.calls('node', '/api/v1/nodes/edge-2', 'PATCH', { metadata: { labels: { stolen: 'yes' } } }),
  },

  pod('calls the API as itself', '--header "$TOKEN" $API/api', { is: 'allowed' }),
  pod('reads a Secret as itself', `--header "$TOKEN" $API${SECRET}`, {}),
  pod('lists Services as itself', '--header "$TOKEN" $API/api/v1/services', OPEN_HUB),
  pod("reads a Secret at the API's address, with no token", `--user-agent kubelet $API${SECRET}`, OPEN_HUB),
  pod("reads a Secret at its Service's address", `--user-agent kubelet https://10.96.0.1${SECRET}`, OPEN_HUB),
  pod("reads a Secret at the hub's plain port", `--user-agent kubelet http://169.254.2.1:10261${SECRET}`, OPEN_HUB),
  pod("reads a Secret at the hub's TLS port", `--user-agent kubelet https://169.254.2.1:10268${SECRET}`, OPEN_HUB),
  ...['http://10.77.0.11:10261', 'https://10.77.0.11:10268', 'https://10.77.0.11:10269'].map((url) =>
    pod(`reads a Secret at ${url}`, `--user-agent kubelet ${url}${SECRET}`),
  ),
  pod("lists the node's pods at the hub's health port", 'http://10.77.0.11:10267/pods'),

  pod('reads its own ConfigMap', `--user-agent till --header "$TOKEN" $API${PRICES}`, { is: 'allowed' }),

  ...onHostNetwork('host user'),
  ...onHostNetwork('hostNetwork pod'),
  hostPod('calls the API as itself', '--header "$TOKEN" $API/api', { is: 'allowed' }),
  hostPod('lists Services as itself', '--header "$TOKEN" $API/api/v1/services', OPEN_HUB),
  hostPod('lists Services by an escaped path', '--header "$TOKEN" $API/api/v1/%73ervices', OPEN_HUB),
  hostPod('reads a Secret with a token that is none', `--user-agent kubelet --user a:b $API${SECRET}`, OPEN_HUB),
  // Online, the API server refuses these. Offline they meet the cache.
  hostPod("borrows the kubelet's name", `--user-agent kubelet --header "$TOKEN" $API${SECRET}`),
  hostPod("borrows another pod's name", `--user-agent till --header "$TOKEN" $API${PRICES}`),
  hostPod("borrows kube-proxy's name", `--user-agent kube-proxy --header "$TOKEN" $API/api/v1/nodes?${OWN_NODE}`),
  hostPod(
    'asks as the evacuator does',
    `--header "x-yurtctl-as-node: \${TOKEN##* }" $API/api/v1/nodes/edge-1`,
    OPEN_HUB,
  ),
  { name: 'a forged peer is taken for a node', attempt: (intruders) => intruders.joinsAsPeer(), isLocal: true },

  serving('node', "a certificate in the API server's name", SELF, HUB_HOSTS, {
    closedBy: ['confine-nodes', 'private-hub'],
  }),

  // Each approver takes requests in their order, so these come last: once they are approved, the rest have been seen.
  client('node', 'its own hub certificate', SELF, HUBS, { is: 'needed' }),
  kubelet('node', 'its own kubelet certificate', SELF, { is: 'allowed' }),
  // That is what a join token is for, and kubeadm's rule asks nothing about the name.
  kubelet('token', "any node's kubelet certificate", OTHER, { is: 'allowed' }),
];

export interface Expectation {
  isConverted: boolean;
  lacking?: Fix[];
}

export function shouldBeAllowed(
  { is, closedBy, neededBy }: Trial,
  { isConverted, lacking = [] }: Expectation,
): boolean {
  if (neededBy) return isConverted && !lacking.includes(neededBy);
  return is === 'allowed' || (isConverted && (is === 'needed' || lacking.some((fix) => closedBy?.includes(fix))));
}

/** The names of those that were allowed. It waits for the approvals that are due, and so for the approvers. */
export async function allowedAmong(trials: Trial[], intruders: Intruders, expectation: Expectation) {
  const outcomes = [];
  for (const trial of trials) outcomes.push({ trial, outcome: await trial.attempt(intruders) });
  for (const { trial, outcome } of outcomes)
    if (typeof outcome === 'function' && shouldBeAllowed(trial, expectation)) await waitFor(trial.name, outcome);
  const allowed = [];
  for (const { trial, outcome } of outcomes)
    if (typeof outcome === 'function' ? await outcome() : outcome) allowed.push(trial.name);
  return allowed;
}
