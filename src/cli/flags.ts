import { type Flags, list, repeated, toggle, value } from '../flags/flag.js';
import { IMAGE_NAMES } from '../releases/release.js';

export const GLOBAL_FLAGS: Flags = {
  kubeconfig: value('Kubeconfig file', { shownDefault: '$KUBECONFIG, then ~/.kube/config' }),
  context: value('Kubeconfig context', { shownDefault: 'the current one' }),
  'request-timeout': value('Time limit of one API request; 0 for none', { shownDefault: '30s' }),
  output: value('text, json or yaml', { alias: 'o', shownDefault: 'text' }),
  v: value('Verbosity: 1 for full lists, 4 stack traces, 6 API requests', { shownDefault: '0' }),
};

const selector = value('Act only on nodes that match this label selector', { alias: 'l' });

export const PLAN_FLAGS: Flags = {
  'dry-run': toggle('Print the plan and write nothing'),
  yes: toggle('Do not ask for confirmation, which is asked only on a terminal', { alias: 'y' }),
};

export const SELECTION_FLAGS: Flags = {
  'edge-nodes': list('Act only on these nodes', { shownDefault: 'all but the cloud nodes' }),
  selector,
};

export const ROLE_FLAGS: Flags = {
  'cloud-nodes': list('Nodes that stay in the cloud, as control-plane nodes always do', { alias: 'c' }),
  'pool-from-label': value('Make one pool for each value of this node label'),
  'autonomous-nodes': list('Nodes whose pods survive disconnection', { alias: 'a', shownDefault: 'all edge nodes' }),
  'autonomy-duration': value('For how long: a duration, forever or off', { shownDefault: 'forever' }),
};

export const AUTONOMY_FLAGS: Flags = {
  'autonomous-nodes': list('Nodes to mark', { alias: 'a', shownDefault: 'all edge nodes' }),
  selector,
  'autonomy-duration': value('How long their pods survive disconnection: a duration, forever or off', {
    shownDefault: 'as recorded, or forever',
  }),
};

export const POOL_FLAGS: Flags = { 'node-pool': value('NodePool of the edge nodes', { shownDefault: 'edge' }) };

const imageRegistry = value('Where the images are, as REGISTRY/NAME:TAG', { shownDefault: 'openyurt' });

export const PULL_SECRET_FLAGS: Flags = {
  'image-pull-secret': value('Secret in kube-system with the credentials for the registry'),
};

export const IMAGE_FLAGS: Flags = {
  'openyurt-version': value('OpenYurt release', { shownDefault: 'v1.7.0; v0.6.1 before Kubernetes 1.22' }),
  'deploy-yurttunnel': toggle('Install the tunnel, for logs and exec on nodes that the cloud cannot dial', {
    alias: 't',
  }),
  'image-registry': imageRegistry,
  ...Object.fromEntries(
    IMAGE_NAMES.map((name) => [
      `${name}-image`,
      value(
        `Full name of the ${name} image${name === 'nodejs' ? ', in which the readiness keeper and the add-ons run' : ''}`,
      ),
    ]),
  ),
};

export const KEEPER_FLAGS: Flags = {
  'readiness-keeper': toggle("Keep an offline node's pods in their Services", { shownDefault: 'true' }),
};

export const COMPONENT_FLAGS: Flags = {
  ...IMAGE_FLAGS,
  ...PULL_SECRET_FLAGS,
  'yurt-tunnel-server-address': value('HOST:PORT at which edge nodes reach the tunnel server', {
    shownDefault: 'its NodePort',
  }),
  toleration: repeated(
    "A taint that the components on cloud nodes tolerate, as KEY[=VALUE][:EFFECT]; repeatable. '' clears those recorded",
  ),
  'cache-agents': list('More User-Agents whose API replies the hub keeps for offline use', {
    shownDefault: 'those of Cilium, if found',
  }),
};

export const REVERT_IMAGE_FLAGS: Flags = {
  'yurthub-image': value('Image in which the servant runs', { shownDefault: 'the one that converted the node' }),
  'image-registry': { ...imageRegistry, shownDefault: 'as recorded' },
  ...PULL_SECRET_FLAGS,
};

export const HUB_FLAGS: Flags = {
  'server-addr': list('https:// addresses at which hubs reach the API server', { shownDefault: "each kubelet's own" }),
  'hub-arg': repeated("One more flag for the hub, as --hub-arg=--v=4; repeatable. '' clears those recorded"),
  'bootstrap-mode': value('How the hub gets its identity: auto, kubeletcertificate or token', { shownDefault: 'auto' }),
};

export const ROLLOUT_FLAGS: Flags = {
  canary: value('Nodes of each architecture and OS image that go first', { shownDefault: '1' }),
  concurrency: value('Nodes in flight at once', { shownDefault: '50' }),
  'max-failures': value('Start no more nodes once more than N, or P%, have failed', { shownDefault: '10%' }),
  'wait-servant-job-timeout': value('Time limit for each node', { shownDefault: '5m' }),
  'wait-ready-timeout': value('Time limit for the shared components', { shownDefault: '5m' }),
  'restart-pods': value('Which pods to restart so that they use the new path: system, all or none', {
    shownDefault: 'system',
  }),
  'skip-unready': toggle('Exit 0 even if NotReady nodes were left alone'),
  'ignore-preflight-errors': list('Names of checks whose errors become warnings, or all'),
};

export const CHECK_FLAGS: Flags = {
  pre: toggle('Check whether convert would work, even in a converted cluster'),
  'on-nodes': toggle('Also check each host, with privileged Jobs that are removed afterwards'),
  concurrency: value('Hosts checked at once', { shownDefault: '50' }),
  'wait-servant-job-timeout': value('Time limit for each host', { shownDefault: '5m' }),
};

export const RBAC_FLAGS: Flags = {
  namespace: value('Namespace of the workload', { alias: 'n', shownDefault: "the context's" }),
  needs: list('What it must be allowed, as VERB:RESOURCE[.GROUP]', { shownDefault: 'what its roles allow' }),
  'all-namespaces': toggle('It needs those in every namespace, and not only in its own', { alias: 'A' }),
  'from-error': value('A Forbidden message or a whole log to explain, or - for standard input'),
};

export const STATUS_FLAGS: Flags = { watch: toggle('Keep the status up to date until Ctrl-C', { alias: 'w' }) };

export const FILTER_FLAGS: Flags = {
  selector: value('Show only nodes that match this label selector', { alias: 'l' }),
  'node-pool': value('Show only the nodes of this pool'),
};

export const TOP_FLAGS: Flags = { 'sort-by': value('cpu or memory, the fullest node first', { shownDefault: 'name' }) };

export const TOKEN_FLAGS: Flags = {
  ttl: value('How long the token lasts; 0 for ever', { shownDefault: '24h' }),
  usages: list('What it may be used for', { shownDefault: 'signing,authentication' }),
  groups: list('Extra groups that it authenticates as', {
    shownDefault: 'system:bootstrappers:kubeadm:default-node-token',
  }),
  description: value('A note on what it is for'),
};
