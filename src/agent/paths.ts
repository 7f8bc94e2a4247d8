// Where the agent meets the servant's scripts. templates/servant/common.sh and agent-files.sh have the same values.

export const PROGRAMS = '/opt/yurtctl';
export const STATE = '/var/lib/yurtctl';
/** Outlasts a reboot. */
export const SITE_STATE = `${STATE}/site`;
/** Outlasts a restart of the agent, but no reboot. */
export const AGENT_MEMORY = '/run/yurtctl/agent';
/** One line for each feature that this host cannot have: its name, and why. The servant waits for this file. */
export const UNSUPPORTED_FEATURES = '/run/yurtctl-site/gaps';
/** The uptime at which the agent last served, and found the hub ready. The guard reads it. */
export const AGENT_PULSE = '/run/yurtctl-site/pulse';
/** A socket, for root alone. */
export const AGENT_HEALTH = '/run/yurtctl-site/health';
/** Absent at the agent's first start in a boot. */
export const BOOT_IS_OVER = '/run/yurtctl/site-started';
/** Held by whoever changes the host: a servant, or the guard. */
export const HOST_LOCK = '/run/yurtctl.lock';
export const CLUSTER_CA = `${STATE}/cluster-ca.crt`;
/** With its key. It signs the certificate of a private hub, which the agent shows too. */
export const HOST_CA = `${STATE}/host-ca.pem`;
export const HUB_SERVING_PEM = `${STATE}/hub/root/pki/yurthub-server-current.pem`;

export const NAMES_TABLE = 'yurtctl';
export const HUB_TABLE = 'yurtctl-hub';
export const FENCE_TABLE = 'yurtctl-fence';
/** Marks our routes. */
export const ROUTE_PROTOCOL = '149';
/** kube-proxy's rules have priority -100, and the first translation of a connection stands. */
export const BEFORE_KUBE_PROXY = -110;

export const LOOPBACK = '127.0.0.1';
export const PORTS = { hub: 10261, hubHealth: 10267, kubelet: 10277, tls: 10278, peers: 10279 } as const;
