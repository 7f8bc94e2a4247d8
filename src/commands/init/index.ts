import type { Command } from '../../cli/command.js';
import { convertOptions } from '../../conversion/options.js';
import { usageError } from '../../errors.js';
import type { Arguments } from '../../flags/arguments.js';
import { namesOf } from '../../flags/flag.js';
import { COMPONENT_FLAGS } from '../../settings/components.js';
import { HUB_SETTINGS } from '../../settings/hub.js';
import { NODE_SETTINGS } from '../../settings/nodes.js';
import { onThisHost } from '../host-command.js';
import { FLAGS, type InitOptions } from './options.js';
import { init, type InitResult } from './steps.js';
const CONVERT_FLAGS = { nodePool: NODE_SETTINGS.nodePool, ...COMPONENT_FLAGS, ...HUB_SETTINGS };

export const initCommand: Command = {
  name: 'init',
  summary: 'Make this host the control plane of a new cluster',
  note: 'It needs root, systemd and a running container runtime, and installs the rest.',
  groups: { Options: FLAGS, 'With --convert': CONVERT_FLAGS },
  examples: [
    ['--pod-network-cidr 10.244.0.0/16 --convert', 'A cluster that edge nodes can join'],
    ['--cfg cluster.yaml --dry-run', 'Check a file, and see what it would do'],
  ],
  run: (call) =>
    onThisHost(call, async (context) => {
      const options = initOptions(call.args);
      const { dryRun, converts } = options;
      const result = await init(context, options);
      return { document: { dryRun, ...result }, lines: dryRun ? dryRunLines(result, converts) : initLines(result) };
    }),
};

function initOptions(args: Arguments): InitOptions {
  const options = args.readAll(FLAGS);
  // On init, --ignore-preflight-errors names kubeadm's checks, not convert's.
  if (options.converts) return { ...options, conversion: convertOptions(args.without('ignore-preflight-errors')) };
  const stray = namesOf(CONVERT_FLAGS).find((name) => args.given(name));
  if (stray) throw usageError(`--${stray} is for --convert`, 'Give both, or neither.');
  return options;
}

function dryRunLines({ steps, objects }: InitResult, converts: boolean): string[] {
  return [
    ...steps.flatMap(({ action, target, source, content = '' }) => [
      `${action} ${target}${source ? ` from ${source}` : ''}`,
      ...content
        .split('\n')
        .slice(0, -1)
        .map((line) => `    ${line}`.trimEnd()),
    ]),
    ...objects.map((object) => `create ${object}`),
    ...(converts ? ['install the components that `yurtctl manifests` prints'] : []),
    'Dry run: nothing was changed.',
  ];
}

function initLines({ node, kubeconfig, conversion, joinCommand = '' }: InitResult): string[] {
  return [
    `${node} is a control plane${conversion ? `, with OpenYurt ${conversion.release ?? ''}` : ''}. Its kubeconfig is ${kubeconfig}.`,
    'To add a node, run this on it as root:',
    '',
    `  ${joinCommand}`,
  ];
}
