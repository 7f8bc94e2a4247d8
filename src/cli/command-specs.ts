import type { Flag, Flags } from '../flags/flag.js';
import { ADD_ON_FLAGS, EVACUATE_FLAGS, WEBHOOK_FLAGS } from './add-on-flags.js';
import * as flags from './flags.js';
import { INIT_CONVERT_FLAGS, INIT_FLAGS, JOIN_FLAGS, RESET_FLAGS } from './host-flags.js';

export interface CommandSpec {
  name:
    | 'convert'
    | 'revert'
    | 'check'
    | 'check rbac'
    | 'status'
    | 'get nodes'
    | 'top nodes'
    | 'markautonomous'
    | 'cluster-info'
    | 'token'
    | 'init'
    | 'join'
    | 'reset'
    | 'evacuate'
    | 'webhook'
    | 'manifests'
    | 'images'
    | 'version'
    | 'completion';
  /** The words that it takes: as the help shows them, and how many. */
  operands?: { usage: string; most: number };
  summary: string;
  note?: string;
  groups: Readonly<Record<string, Flags>>;
  /** Arguments, and what they do. */
  examples: readonly (readonly [string, string])[];
}

export const COMMANDS: readonly CommandSpec[] = [
  {
    name: 'convert',
    summary: 'Turn a Kubernetes cluster into an OpenYurt edge cluster',
    note: 'Defaults apply to the first run. After that, a flag that is left out keeps its recorded value.',
    groups: {
      Nodes: { ...flags.SELECTION_FLAGS, ...flags.POOL_FLAGS, ...flags.ROLE_FLAGS },
      Components: flags.COMPONENT_FLAGS,
      Hub: flags.HUB_FLAGS,
      'Add-ons': { ...flags.KEEPER_FLAGS, ...ADD_ON_FLAGS },
      Rollout: { ...flags.PLAN_FLAGS, ...flags.ROLLOUT_FLAGS },
    },
    examples: [
      ['--dry-run', 'Show what would change'],
      ['-c worker-1', 'Convert every worker but one'],
      ['-l region=north --pool-from-label site', 'Convert one region, with a pool for each site'],
      ['--image-registry registry.example.com/openyurt', 'Pull from a mirror'],
    ],
  },
  {
    name: 'revert',
    summary: 'Turn the cluster, or some of its nodes, back into plain Kubernetes',
    note: 'With --edge-nodes or --selector, the shared components stay.',
    groups: {
      Nodes: flags.SELECTION_FLAGS,
      Images: flags.REVERT_IMAGE_FLAGS,
      Rollout: { ...flags.PLAN_FLAGS, ...flags.ROLLOUT_FLAGS },
    },
    examples: [
      ['--dry-run', 'Show what would change, and which pods would restart'],
      ['--edge-nodes shop-17', 'Revert one node'],
      ['--yes', 'Revert everything without being asked'],
    ],
  },
  {
    name: 'check',
    summary: 'Find what would stop a conversion, or spoil an outage',
    note: 'It only reads, except with --on-nodes. Before a conversion, give it the flags that you would give convert. After one, --edge-nodes, --selector and --node-pool choose the nodes that must be protected.',
    groups: {
      Options: flags.CHECK_FLAGS,
      Nodes: { ...flags.SELECTION_FLAGS, ...flags.POOL_FLAGS, ...flags.ROLE_FLAGS },
      Components: flags.COMPONENT_FLAGS,
      Hub: flags.HUB_FLAGS,
      'Add-ons': { ...flags.KEEPER_FLAGS, ...ADD_ON_FLAGS },
    },
    examples: [
      ['--pre -c worker-1', 'Could every worker but one be converted?'],
      ['', 'Would the converted cluster survive an outage?'],
      ['--on-nodes --edge-nodes shop-17', 'Look at one host too'],
    ],
  },
  {
    name: 'check rbac',
    operands: { usage: '[KIND/NAME]', most: 2 },
    summary: 'Explain why a pod is denied access to the API',
    note: "Without a workload, it checks OpenYurt's components.",
    groups: { Options: flags.RBAC_FLAGS },
    examples: [
      ['ds/node-agent -n kube-system', 'Follow a DaemonSet to its roles'],
      ['deploy/shop --needs list:pods,create:jobs.batch', 'Ask about these rights'],
      ['--from-error - < pod.log', 'Explain each Forbidden message in a log'],
    ],
  },
  {
    name: 'status',
    summary: 'Show the whole fleet on one screen',
    groups: { Options: flags.STATUS_FLAGS },
    examples: [['--watch', 'Follow a rollout']],
  },
  {
    name: 'get nodes',
    operands: { usage: '[NAME]', most: 1 },
    summary: 'List the nodes with their role, pool and state, or show one',
    note: '-o wide adds addresses and systems.',
    groups: { Options: flags.FILTER_FLAGS },
    examples: [
      ['--node-pool berlin -o wide', 'One pool, in more columns'],
      ['shop-17', 'One node in detail'],
    ],
  },
  {
    name: 'top nodes',
    operands: { usage: '[NAME]', most: 1 },
    summary: "Show the nodes' use of CPU and memory",
    groups: { Options: { ...flags.FILTER_FLAGS, ...flags.TOP_FLAGS } },
    examples: [['--sort-by memory', 'The fullest node first']],
  },
  {
    name: 'markautonomous',
    summary: 'Set how long the pods of edge nodes survive disconnection',
    groups: { Options: { ...flags.AUTONOMY_FLAGS, ...flags.PLAN_FLAGS } },
    examples: [
      ['', 'Make every edge node autonomous'],
      ['-a shop-17,shop-18 --autonomy-duration 72h', 'Evict their pods after three days offline'],
      ['-l tier=lab --autonomy-duration off', 'Evict as plain Kubernetes does'],
    ],
  },
  {
    name: 'cluster-info',
    summary: 'List the cloud nodes, the edge nodes and the others',
    groups: {},
    examples: [['-o json', 'For scripts']],
  },
  {
    name: 'token',
    operands: { usage: 'create [TOKEN] | list | delete ID...', most: Infinity },
    summary: 'Create, list or delete the bootstrap tokens with which nodes join',
    note: 'They are the same as those of kubeadm. Only create prints a secret.',
    groups: { Create: flags.TOKEN_FLAGS },
    examples: [
      ['create --ttl 2h --description shop-17', 'Print a new token'],
      ['list', 'Show the ID and expiry of each'],
      ['delete abcdef', 'Revoke one'],
    ],
  },
  {
    name: 'init',
    summary: 'Make this host the control plane of a new cluster',
    note: 'It needs root, systemd and a running container runtime, and installs the rest.',
    groups: { Options: INIT_FLAGS, 'With --convert': INIT_CONVERT_FLAGS },
    examples: [
      ['--pod-network-cidr 10.244.0.0/16 --convert', 'A cluster that edge nodes can join'],
      ['--cfg cluster.yaml --dry-run', 'Check a file, and see what it would do'],
    ],
  },
  {
    name: 'join',
    operands: { usage: '[HOST:PORT]', most: 1 },
    summary: 'Add this host to a cluster, as an edge node or a cloud node',
    note: 'It needs root, systemd and a running container runtime, and installs the rest.',
    groups: { Options: JOIN_FLAGS },
    examples: [
      ['192.0.2.1:6443 --token TOKEN --discovery-token-ca-cert-hash sha256:HASH', 'As init printed it'],
      ['--cfg node.yaml --node-pool berlin --artifacts /media/usb', 'With no download'],
    ],
  },
  {
    name: 'reset',
    summary: 'Take this host out of its cluster, and remove what init or join installed',
    groups: { Options: RESET_FLAGS },
    examples: [['--force', 'Without being asked']],
  },
  {
    name: 'evacuate',
    operands: { usage: 'NODE', most: 1 },
    summary: 'Move the pods off a node that is about to stop',
    note: 'It evicts, so disruption budgets hold. DaemonSet and static pods stay.',
    groups: { Options: EVACUATE_FLAGS },
    examples: [
      ['shop-17 --within 5m', 'Before a planned power-off'],
      ['shop-17 --undo', 'And afterwards'],
      ['shop-17 --on-notice /run/ups/on-battery --force', 'Whenever that file exists'],
    ],
  },
  {
    name: 'webhook',
    summary: 'Run the admission server that keeps cloud disks off edge nodes',
    note: '`convert --volume-guard` runs it in the cluster for you.',
    groups: { Options: WEBHOOK_FLAGS },
    examples: [['--tls-cert-file tls.crt --tls-private-key-file tls.key', 'Serve on port 2730']],
  },
  {
    name: 'manifests',
    summary: 'Print the shared components that convert installs; needs no cluster',
    note: 'Fields that controllers own are left out, so a GitOps tool can apply the output.',
    groups: { Options: { ...flags.POOL_FLAGS, ...flags.COMPONENT_FLAGS } },
    examples: [
      ['> openyurt.yaml', 'Save them for review'],
      ['-t -o json', 'With the tunnel, as one JSON List'],
    ],
  },
  {
    name: 'images',
    summary: 'List the images that convert pulls; needs no cluster',
    groups: { Options: flags.IMAGE_FLAGS, 'Add-ons': { ...flags.KEEPER_FLAGS, ...ADD_ON_FLAGS } },
    examples: [
      ['-t', 'All images, to copy to a mirror'],
      ['--image-registry registry.example.com/openyurt', 'Their names in that mirror'],
    ],
  },
  {
    name: 'version',
    summary: "Print yurtctl's version and the OpenYurt releases that it installs",
    groups: {},
    examples: [['-o json', 'For scripts']],
  },
  {
    name: 'completion',
    operands: { usage: '[SHELL]', most: 1 },
    summary: 'Print the completion script for bash or zsh',
    groups: {},
    examples: [
      ['bash >> ~/.bashrc', 'Set it up for bash'],
      ['zsh >> ~/.zshrc', 'Set it up for zsh'],
    ],
  },
];

/** The command that these words begin with, and the words after it. Nodes may be spelt as for kubectl. */
export function findCommand(words: readonly string[]): { command?: CommandSpec; operands: string[] } {
  const [first = '', second = ''] = words;
  const [noun = '', ...inSecond] = second.split(/\/(.*)/, 2);
  const pair = COMMANDS.find(({ name }) => name === `${first} ${noun.replace(/^no(de)?$/, 'nodes')}`);
  if (pair) return { command: pair, operands: [...inSecond, ...words.slice(2)] };
  return { command: COMMANDS.find(({ name }) => name === first), operands: words.slice(1) };
}

export function flagsOf(command: CommandSpec | undefined): Flags {
  return Object.fromEntries(
    [flags.GLOBAL_FLAGS, ...Object.values(command?.groups ?? {})].flatMap(Object.entries<Flag>),
  );
}
