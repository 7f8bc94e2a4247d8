import * as flags from './flags.js';

export interface CommandSpec {
  name:
    | 'convert'
    | 'revert'
    | 'markautonomous'
    | 'cluster-info'
    | 'token'
    | 'manifests'
    | 'images'
    | 'version'
    | 'completion';
  /** The words that it takes: as the help shows them, and how many. */
  operands?: { usage: string; most: number };
  summary: string;
  note?: string;
  groups: Readonly<Record<string, flags.Flags>>;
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
    groups: { Options: flags.IMAGE_FLAGS },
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

export function flagsOf(command: CommandSpec | undefined): flags.Flags {
  return Object.fromEntries(
    [flags.GLOBAL_FLAGS, ...Object.values(command?.groups ?? {})].flatMap(Object.entries<flags.Flag>),
  );
}
