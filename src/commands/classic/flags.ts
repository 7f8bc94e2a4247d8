// The flags that the Go yurtctl had from v0.3.0 to v0.6.1 and that no --help shows. classic.ts acts on them.
import type { Flag } from '../../flags/flag.js';

export interface ClassicFlag extends Flag {
  /** Why it has no effect, if it has none. */
  obsolete?: string;
}

type ClassicFlags = Readonly<Record<string, ClassicFlag>>;

export const EDGENODE = 'edgenode';

const flag = (kind: Flag['kind'], more: Partial<ClassicFlag> = {}): ClassicFlag => ({ kind, describe: '', ...more });

const obsolete = (why: string, values: string[], switches: string[] = []): ClassicFlags =>
  Object.fromEntries([
    ...values.map((name) => [name, flag('value', { obsolete: why })] as const),
    ...switches.map((name) => [name, flag('switch', { obsolete: why })] as const),
  ]);

const KLOG = obsolete(
  'yurtctl logs plain lines to stderr only, so redirect that, and use -v for more',
  ['log_dir', 'log_file', 'log_file_max_size', 'log_backtrace_at', 'stderrthreshold', 'vmodule'],
  ['logtostderr', 'alsologtostderr', 'add_dir_header', 'skip_headers', 'skip_log_headers', 'one_output'],
);

const SERVANT: ClassicFlags = {
  ...obsolete('the servant runs in the yurthub image, which --yurthub-image names', [
    'yurtctl-servant-image',
    'node-servant-image',
  ]),
  ...obsolete('the hub runs as a systemd service, not as a static pod', ['pod-manifest-path']),
  ...obsolete("each node asks systemd for its kubelet's configuration", ['kubeadm-conf-path']),
};

const CONVERT: ClassicFlags = {
  ...SERVANT,
  provider: flag('value', { alias: 'p', obsolete: 'each node finds its own paths, whatever the provider' }),
  ...obsolete('the cloud components run on any architecture that their images support', ['system-architecture']),
  ...obsolete('yurtctl does not install yurt-app-manager', ['yurt-app-manager-image']),
  'enable-app-manager': flag('switch', { alias: 'e' }),
  'yurthub-healthcheck-timeout': flag('value'),
};

const NODE_LIST: ClassicFlags = { 'edge-nodes': flag('list', { alias: 'e' }) };
const JOIN_TOKEN = obsolete(
  "the hub uses its kubelet's certificate, or else a bootstrap token that yurtctl finds or creates",
  ['join-token'],
);

const JOIN: ClassicFlags = {
  ...obsolete("the container runtime's own configuration names the pause image", ['pause-image']),
  ...obsolete("the hub has its node's identity, and the manager approves no other", ['organizations']),
};

export const EDGENODE_FLAGS: ClassicFlags = { ...NODE_LIST, ...JOIN_TOKEN };

export function isEdgenode(words: readonly string[]): boolean {
  return (words[0] === 'convert' || words[0] === 'revert') && words[1] === EDGENODE;
}

export function classicFlagsOf(command: string | undefined, edgenode = false): ClassicFlags {
  if (command === 'convert') return { ...KLOG, ...CONVERT, ...(edgenode && EDGENODE_FLAGS) };
  if (command === 'revert') return { ...KLOG, ...SERVANT, ...(edgenode && NODE_LIST) };
  return command === 'join' ? { ...KLOG, ...JOIN } : KLOG;
}
