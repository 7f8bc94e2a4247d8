// What the agent shares with the servant's scripts. templates/servant/common.sh and agent-files.sh have the same
// values.

export const PROGRAMS = '/opt/yurtctl';
export const STATE = '/var/lib/yurtctl';
/** The folder for state that survives a reboot. */
export const SITE_STATE = `${STATE}/site`;
/** The folder for state that survives a restart of the agent, but not a reboot. */
export const AGENT_RUN_DIR = '/run/yurtctl/agent';
/** One line for each feature that this host cannot have: its name, and why. The servant waits for this file. */
export const UNSUPPORTED_FEATURES = '/run/yurtctl-site/gaps';
/** The uptime at which the agent last served, and found the hub ready. The guard reads it. */
export const AGENT_HEARTBEAT = '/run/yurtctl-site/pulse';
/** The agent's health socket, which only root can use. */
export const AGENT_HEALTH = '/run/yurtctl-site/health';
/** A marker that does not exist yet at the agent's first start after a boot. */
export const BOOT_IS_OVER = '/run/yurtctl/site-started';
/** Held by whoever changes the host: a servant, or the guard. */
export const HOST_LOCK = '/run/yurtctl.lock';
export const CLUSTER_CA = `${STATE}/cluster-ca.crt`;
/** The host's CA and its key. It signs a private hub's certificate, which the agent presents too. */
export const HOST_CA = `${STATE}/host-ca.pem`;
export const HUB_SERVING_PEM = `${STATE}/hub/root/pki/yurthub-server-current.pem`;

export const NAMES_TABLE = 'yurtctl';
export const HUB_TABLE = 'yurtctl-hub';
export const FENCE_TABLE = 'yurtctl-fence';
/** The `proto` number that marks the routes that yurtctl adds. */
export const ROUTE_PROTOCOL = '149';
/** kube-proxy's rules have priority -100, and the first NAT rule to match a connection wins. */
export const BEFORE_KUBE_PROXY = -110;

export const LOOPBACK = '127.0.0.1';
export const PORTS = { hub: 10261, hubHealth: 10267, kubelet: 10277, tls: 10278, peers: 10279 } as const;
