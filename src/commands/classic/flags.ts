// The flags that the Go yurtctl had from v0.3.0 to v0.6.1 and that no --help shows. rewrite.ts acts on them.
import { type Flag, toggle } from '../../flags/flag.js';

export interface ClassicFlag extends Flag {
  /** Why the flag no longer has an effect. Undefined if it still has one. */
  obsolete?: string;
}

const hidden = (name: string, kind: Flag['kind'], more: Partial<ClassicFlag> = {}): ClassicFlag => ({
  ...toggle(name, ''),
  kind,
  ...more,
});
const obsolete = (why: string, values: string[], switches: string[] = []): ClassicFlag[] => [
  ...values.map((name) => hidden(name, 'value', { obsolete: why })),
  ...switches.map((name) => hidden(name, 'switch', { obsolete: why })),
];

const KLOG = obsolete(
  'yurtctl logs plain lines to stderr only, so redirect that, and use -v for more',
  ['log_dir', 'log_file', 'log_file_max_size', 'log_backtrace_at', 'stderrthreshold', 'vmodule'],
  ['logtostderr', 'alsologtostderr', 'add_dir_header', 'skip_headers', 'skip_log_headers', 'one_output'],
);

const SERVANT = [
  ...obsolete('the servant runs in the yurthub image, which --yurthub-image names', [
    'yurtctl-servant-image',
    'node-servant-image',
  ]),
  ...obsolete('the hub runs as a systemd service, not as a static pod', ['pod-manifest-path']),
  ...obsolete("each node asks systemd for its kubelet's configuration", ['kubeadm-conf-path']),
];

const CONVERT = [
  ...SERVANT,
  hidden('provider', 'value', { alias: 'p', obsolete: 'each node finds its own paths, whatever the provider' }),
  ...obsolete('the cloud components run on any architecture that their images support', ['system-architecture']),
  ...obsolete("yurt-app-manager's controllers are now in yurt-manager", ['yurt-app-manager-image']),
  hidden('yurthub-healthcheck-timeout', 'value'),
];

// -e is a switch on convert, and a list of nodes on its edgenode subcommand.
const NODE_LIST = hidden('edge-nodes', 'list', { alias: 'e' });
const JOIN_TOKEN = obsolete(
  "the hub uses its kubelet's certificate, or else a bootstrap token that yurtctl finds or creates",
  ['join-token'],
);

const JOIN = [
  ...obsolete("the container runtime's own configuration names the pause image", ['pause-image']),
  ...obsolete("the hub has its node's identity, and the manager approves no other", ['organizations']),
];

export function classicFlagsOf(command: string, edgenode = false): ClassicFlag[] {
  if (command === 'convert') return [...KLOG, ...CONVERT, ...(edgenode ? [NODE_LIST, ...JOIN_TOKEN] : [])];
  if (command === 'revert') return [...KLOG, ...SERVANT, ...(edgenode ? [NODE_LIST] : [])];
  return command === 'join' ? [...KLOG, ...JOIN] : KLOG;
}
