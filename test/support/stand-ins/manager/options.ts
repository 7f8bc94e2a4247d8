import { COMMON_FLAGS, integer, list, seconds, text, toggle, type Values } from '../common/flags.js';

const WORKER_POOLS = `podbinding daemonpod-updater csr-approver nodepool yurtappset yurtstaticset yurtnodeconversion
  platform-administrator node-bucket endpoints endpointslice load-balancer-set gateway-pickup gateway-dns
  gateway-internal-svc gateway-public-svc hubleader hubleaderconfig hubleaderrbac`.split(/\s+/);

const INERT_FLAGS = {
  ...Object.fromEntries(WORKER_POOLS.map((pool) => [`concurrent-${pool}-workers`, integer()])),
  // The real manager too takes its webhook port from $WEBHOOK_PORT, and the Lease's namespace from --working-namespace.
  'webhook-port': integer(10273),
  'leader-elect-resource-namespace': text(),
  'leader-elect-resource-lock': text(),
  'leader-elect-lease-duration': seconds(),
  'leader-elect-renew-deadline': seconds(),
  'leader-elect-retry-period': seconds(),
  'rest-config-qps': integer(),
  'rest-config-burst': integer(),
  'feature-gates': text(),
  'enable-sync-nodepool-configurations': toggle(true),
  'node-servant-image': text(),
  'max-nodes-per-bucket': integer(),
  'large-cluster-size-threshold': integer(),
  'node-eviction-rate': text(),
  'secondary-node-eviction-rate': text(),
  'unhealthy-zone-threshold': text(),
  'node-monitor-grace-period': seconds(),
  'node-startup-grace-period': seconds(),
};

export const MANAGER_FLAGS = {
  ...COMMON_FLAGS,
  ...INERT_FLAGS,
  'metrics-addr': text(':10271'),
  'health-probe-addr': text(':10272'),
  'working-namespace': text('kube-system'),
  'leader-elect': toggle(true),
  'leader-elect-resource-name': text('yurt-manager'),
  controllers: list(),
  'disable-independent-webhooks': list(),
};

const ALIASES = {
  csrapprover: 'csr-approver-controller',
  podbinding: 'pod-binding-controller',
  nodepool: 'nodepool-controller',
} as const;

export type ControllerName = (typeof ALIASES)[keyof typeof ALIASES];

export type ManagerOptions = Values<typeof MANAGER_FLAGS> & { enabled: Set<ControllerName> };

export const isWebhookOn = (flags: Values<typeof MANAGER_FLAGS>, name: string) =>
  !flags['disable-independent-webhooks'].some((disabled) => disabled === name || disabled === '*');

/** Also refuses what the real manager would run and this one cannot, so that no test passes for the lack of it. */
export function validate(flags: Values<typeof MANAGER_FLAGS>): ManagerOptions {
  if (flags['webhook-port'] === 0) throw new Error('--webhook-port cannot be 0');
  for (const name of ['node', 'pod']) {
    if (isWebhookOn(flags, name))
      throw new Error(`the stand-in has no ${name} webhook; see --disable-independent-webhooks`);
  }
  const enabled = flags.controllers.map((given) => {
    const known = Object.entries(ALIASES).find((names) => names.includes(given));
    if (!known)
      throw new Error(`"${given}" is not among the stand-in's controllers: ${Object.keys(ALIASES).join(', ')}`);
    return known[1];
  });
  return { ...flags, enabled: new Set(enabled) };
}
