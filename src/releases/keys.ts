// Names that are stored in clusters. A later yurtctl must find what an earlier one wrote, so none may change.

export const NAMESPACE = 'kube-system';
export const PUBLIC_NAMESPACE = 'kube-public';

export const EDGE_LABEL = 'openyurt.io/is-edge-worker';
export const POOL_LABEL = 'apps.openyurt.io/nodepool';
/** With --isolated-sites, each of these labels holds one digit of a hash of the node's pool. */
export const SITE_LABELS = [
  'yurtctl.openyurt.io/site-1',
  'yurtctl.openyurt.io/site-2',
  'yurtctl.openyurt.io/site-3',
] as const;
/** Marks a cloud node that an operator has chosen. Unlike the edge label, a kubelet cannot give itself this one. */
export const TRUSTED_LABEL = 'node-restriction.kubernetes.io/yurtctl-cloud';
export const CONTROL_PLANE_LABELS = ['node-role.kubernetes.io/control-plane', 'node-role.kubernetes.io/master'];

export const AUTONOMY_DURATION = 'node.openyurt.io/autonomy-duration';
/** Deprecated by OpenYurt, yet the only key that makes the hub report the node's Autonomy condition as True. */
export const AUTONOMY_FLAG = 'node.beta.openyurt.io/autonomy';
export const AUTONOMY_BINDING = 'apps.openyurt.io/binding';
/** The autonomy annotation of the Go yurtctl up to v0.5. */
export const OLDEST_AUTONOMY_FLAG = 'node.beta.alibabacloud.com/autonomy';
export const POOL_ATTRIBUTES = 'nodepool.openyurt.io/previous-attributes';

/** The hub adds this condition to its Node. */
export const AUTONOMY_CONDITION = 'Autonomy';
/** A stock yurt-manager adds this condition to the nodes that it converts. */
export const CONVERSION_CONDITION = 'YurtNodeConversionFailed';

/** By taint key: the pod annotation in which yurt-manager saves the toleration that it lengthens. */
export const SAVED_TOLERATIONS: Readonly<Record<string, string>> = {
  'node.kubernetes.io/not-ready': 'apps.openyurt.io/original-not-ready-toleration-duration',
  'node.kubernetes.io/unreachable': 'apps.openyurt.io/original-unreachable-toleration-duration',
};

export const NODE_RECORD = 'yurtctl.openyurt.io/state';
/** Set by a node that has left its hub by itself. */
export const OFF_HUB = 'yurtctl.openyurt.io/off-hub';
/** Set by a site agent while its hub cannot keep its cache. */
export const CACHE_FAULT = 'yurtctl.openyurt.io/cache-fault';
/** Lists the marks that an evacuation has put on the Node. */
export const EVACUATION = 'yurtctl.openyurt.io/evacuation';
/** Set by a host: when its hub's certificates expire. */
export const CERTIFICATES = 'yurtctl.openyurt.io/certificates';
/** The node's last drill. */
export const DRILL = 'yurtctl.openyurt.io/drill';
/** Set by a host at the end of a drill, and removed once that is collected. */
export const DRILL_REPORT = 'yurtctl.openyurt.io/drill-report';
/** Why the last run on this node failed. The next run that succeeds there removes the annotation. */
export const LAST_FAILURE = 'yurtctl.openyurt.io/last-failure';
/** The site agent's record of the node's outages. */
export const OUTAGES = 'yurtctl.openyurt.io/outages';
/** On a pre-pull pod: the pod that `rollout` is about to replace. */
export const REPLACES = 'yurtctl.openyurt.io/replaces';
/** On each workload that a YurtAppSet has made: its pool. */
export const APP_SET_POOL = 'apps.openyurt.io/pool-name';
/** On a DaemonSet whose pods yurt-manager is to replace: AdvancedRollingUpdate or OTA. */
export const UPDATE_STRATEGY = 'apps.openyurt.io/update-strategy';
/** A pre-pull pod's labels: the uid of its workload, and the revision that it fetches. */
export const PRE_PULL_OF = 'yurtctl.openyurt.io/pre-pull-of';
export const PRE_PULL_REVISION = 'yurtctl.openyurt.io/pre-pull-revision';
/** Marks an object as created by yurtctl, and holds the digest of what was applied. */
export const APPLIED_HASH = 'yurtctl.openyurt.io/applied';

export const HUB_CONFIG = 'yurt-hub-cfg';

export const CLUSTER_DNS_LABEL = ['k8s-app', 'kube-dns'] as const;

export const APP_NAME = 'app.kubernetes.io/name';
export const SERVANT_APP = 'yurtctl-servant';
export const TUNNEL_SERVER = 'yurt-tunnel-server';
export const TUNNEL_AGENT = 'yurt-tunnel-agent';
export const APPROVER = 'yurtctl-approver';
export const LOCAL_DNS = 'yurtctl-local-dns';
/** The port at which a local DNS pod finds the site agent, on the pod's own loopback address. */
export const DNS_RELAY_PORT = 10268;
/** The default of the hub's --proxy-secure-port. */
export const HUB_SECURE_PORT = 10268;
export const EVACUATOR = 'yurtctl-evacuator';
/** Carries the evacuator's token when it acts as its node. A hub sends a request with no Authorization as the node. */
export const AS_NODE_HEADER = 'x-yurtctl-as-node';

/** The DNS names in a hub's serving certificate, since a hub answers in the API server's place. */
export const API_SERVER_NAMES = [
  'kubernetes',
  'kubernetes.default',
  'kubernetes.default.svc',
  'kubernetes.default.svc.cluster.local',
];
