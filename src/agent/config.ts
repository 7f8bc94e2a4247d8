/** The flags of convert that the agent carries out, by their names there. */
export type AgentFeature =
  'local-dns' | 'keep-pod-ips' | 'offline-start' | 'readiness-keeper' | 'private-hub' | 'isolated-sites';

/** What the servant has put in the environment of yurtctl-site.service. An empty string means unset. */
export interface AgentConfig {
  features: ReadonlySet<AgentFeature>;
  nodeName: string;
  pool: string;
  kubeletRoot: string;
  podLogs: string;
  /** A file with the certificate and key that name this node. */
  identity: string;
  hubNamespace: string;
  /** The hub's --disk-cache-path. */
  hubCache: string;
  /** ADDRESS:PORT of the Service default/kubernetes, where the hub is private. */
  apiService: string;
  /** The address at which pods reach a hub that is not private. */
  hubAddress: string;
  /** The hub's port for pods. */
  hubPort: string;
  /** All of the hub's ports, separated by commas. */
  hubPorts: string;
  /** Where the agent calls the hub. */
  hubTls: { host: string; port: number };
  /** Why the hub stays open, though a private one was asked for. */
  whyHubIsOpen: string;
  /** Why kube-proxy and local DNS cannot be redirected to the agent. */
  whyNoRedirect: string;
}

export function readConfig(env: Readonly<Record<string, string | undefined>>): AgentConfig {
  const text = (name: string): string => env[name] ?? '';
  return {
    features: new Set(text('FEATURES').split(',') as AgentFeature[]),
    nodeName: text('NODE_NAME'),
    pool: text('POOL'),
    kubeletRoot: text('KUBELET_ROOT'),
    podLogs: text('POD_LOGS'),
    identity: text('IDENTITY'),
    hubNamespace: text('HUB_NAMESPACE'),
    hubCache: text('HUB_CACHE'),
    apiService: text('API_SERVICE'),
    hubAddress: text('HUB_ADDRESS'),
    hubPort: text('HUB_PORT'),
    hubPorts: text('HUB_PORTS'),
    hubTls: { host: text('HUB_TLS_HOST'), port: Number(text('HUB_TLS_PORT')) },
    whyHubIsOpen: text('HUB_GAP'),
    whyNoRedirect: text('ROUTE_GAP'),
  };
}
