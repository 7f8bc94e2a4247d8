import { resolve } from 'node:path';
import type { HostContext, HostOptions } from '../commands/host-command.js';
import { init, type InitOptions, type InitResult } from '../commands/init/steps.js';
import { join, type JoinOptions } from '../commands/join/steps.js';
import { reset, type ResetResult } from '../commands/reset.js';
import { Refusal, usageError, YurtctlError } from '../errors.js';
import type { Arguments, Rule } from '../flags/arguments.js';
import type { Leaf } from '../host/config/documents.js';
import { CA_HASH, CIDR, ENDPOINT, TOKEN, VERSION } from '../host/config/schemas.js';
import { isLabelKey, isObjectName } from '../names.js';
import type { NodeResult } from '../results.js';
import { count, shellLine } from '../text.js';
import type { OutputFormat } from './documents.js';
import { EXIT } from './exit.js';
import { INIT_CONVERT_FLAGS } from './host-flags.js';
import type { Io } from './io.js';
import { convertOptions } from './options.js';
import { Screen } from './screen.js';
import { readSettings, REGISTRY } from './settings.js';
import { withContext } from './simple-command.js';
import { thisMachine } from './this-machine.js';

const FIVE_MINUTES_MS = 300_000;

const RESERVED_LABEL =
  /^(?!([^/]*\.)?(node|kubelet)\.kubernetes\.io\/|topology\.kubernetes\.io\/(zone|region)=)([^/]*\.)?(kubernetes|k8s)\.io\//;

type Outcome = Promise<{ document: object; lines: string[] }>;

export async function runHostCommand(
  command: 'init' | 'join' | 'reset',
  args: Arguments,
  format: OutputFormat,
  io: Io,
): Promise<number> {
  const warnings = [...args.warnings];
  const { document, lines } = await withContext(args, io, (context) => {
    const warn = (message: string): void => {
      warnings.push(message);
      context.emit({ type: 'warning', message });
    };
    const noEffect: HostContext['noEffect'] = (flags, why) => {
      const given = flags.filter((name) => args.given(name)).map((name) => `--${name}`);
      if (given.length > 0) warn(`${given.join(', ')} ${given.length > 1 ? 'have' : 'has'} no effect: ${why}.`);
    };
    noEffect(['kubeconfig', 'context'], `${command} uses this host's own credentials`);
    const run = { init: runInit, join: runJoin, reset: runReset }[command];
    return run({ ...context, machine: thisMachine(io, context.signal), warn, noEffect }, args).catch(withHostHint);
  });
  new Screen(io).show(format, { ok: true, command, ...document, warnings }, () => lines);
  return EXIT.ok;
}

/** Hints about the connection are written for commands that are given a kubeconfig. */
function withHostHint(error: unknown): never {
  if (!(error instanceof YurtctlError) || !['Kubeconfig', 'Unauthorized'].includes(error.code)) throw error;
  if (!/--kubeconfig|--context/.test(error.hint)) throw error;
  const hint =
    "Check this host's clock, and that its token or certificate has not expired. To start afresh, run `yurtctl reset` first.";
  throw new (error instanceof Refusal ? Refusal : YurtctlError)(error.code, error.message, hint, { cause: error });
}

const ruleOf = ({ test, expected }: Leaf): Rule => ({ test, hint: `It must be ${expected}.` });

function hostOptions(args: Arguments): HostOptions & { nodeName?: string; criSocket?: string } {
  const artifacts = args.raw('artifacts');
  return {
    file: args.raw('cfg'),
    artifacts: artifacts === undefined ? undefined : resolve(artifacts),
    ignoredErrors: args.list('ignore-preflight-errors') ?? [],
    skippedPhases: args.list('skip-phases') ?? [],
    nodeName: args.text('node-name', { test: isObjectName, hint: 'Use lower-case letters, digits, dots and dashes.' }),
    criSocket: args.text('cri-socket'),
  };
}

async function runInit(context: HostContext, args: Arguments): Outcome {
  const converts = args.toggle('convert') ?? false;
  const stray = converts ? undefined : Object.keys(INIT_CONVERT_FLAGS).find((name) => args.raw(name) !== undefined);
  if (stray) throw usageError(`--${stray} is for --convert`, 'Give both, or neither.');
  const options: InitOptions = {
    ...hostOptions(args),
    dryRun: args.toggle('dry-run') ?? false,
    podSubnet: args.text('pod-network-cidr', ruleOf(CIDR)),
    kubernetesVersion: args.text('kubernetes-version', ruleOf(VERSION)),
    cni: args.choice('cni', ['flannel', 'none']) ?? 'flannel',
    flannelRegistry: args.text('flannel-registry', REGISTRY)?.replace(/\/$/, ''),
    readyTimeoutMs: args.duration('wait-ready-timeout', 1000) ?? FIVE_MINUTES_MS,
    // Those names are kubeadm's, not convert's.
    conversion: converts ? convertOptions(args.without('ignore-preflight-errors')) : undefined,
  };
  const result = await init(context, options);
  return {
    document: { dryRun: options.dryRun, ...result },
    lines: options.dryRun ? dryRunLines(result, converts) : initLines(result),
  };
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

async function runJoin(context: HostContext, args: Arguments): Outcome {
  const [endpoint, token] = [args.words[0]?.replace(/^https:\/\/|\/$/g, ''), args.raw('token')];
  // Neither is quoted, since a token may have been put in the wrong place.
  if (endpoint !== undefined && !ENDPOINT.test(endpoint))
    throw usageError('The endpoint is not HOST:PORT', "Give the API server's address, such as 192.0.2.1:6443.");
  if (token !== undefined && !TOKEN.test(token)) throw usageError('Invalid --token', `It must be ${TOKEN.expected}.`);
  const isLabel = (text: string): boolean => /^[^=]+=[\w.-]{0,63}$/.test(text) && isLabelKey(text.replace(/=.*/, ''));
  const options: JoinOptions = {
    ...hostOptions(args),
    ...{ endpoint, token },
    caCertHashes: args.list('discovery-token-ca-cert-hash', ruleOf(CA_HASH)),
    skipsCaVerification: args.toggle('discovery-token-unsafe-skip-ca-verification'),
    labels: args.list('node-labels', {
      test: (text) => isLabel(text) && !RESERVED_LABEL.test(text),
      hint: 'Give KEY=VALUE. A kubelet may not set most keys of kubernetes.io, such as node-role.',
    }),
    role: args.choice('node-type', ['edge', 'cloud']) ?? 'edge',
    settings: readSettings(args),
    timeoutMs: args.duration('wait-ready-timeout', 1000) ?? FIVE_MINUTES_MS,
  };
  if (options.role === 'cloud' && options.settings.nodePool)
    throw usageError('--node-pool is for edge nodes', 'Leave it out.');
  const node = await join(context, options);
  return { document: { nodes: [node] }, lines: [joinLine(node)] };
}

function joinLine({ name, role, pool, state }: NodeResult): string {
  const what = `${role === 'edge' ? 'an edge' : 'a cloud'} node${pool ? ` in pool ${pool}` : ''}`;
  return state === 'unchanged' ? `${name} is already ${what}. Nothing to change.` : `${name} has joined as ${what}.`;
}

async function runReset(context: HostContext, args: Arguments): Outcome {
  const result = await reset(context, {
    ...hostOptions(args),
    force: args.toggle('force') ?? false,
    certDir: args.raw('cert-dir'),
  });
  return { document: result, lines: resetLines(result) };
}

function resetLines({ node, hubRemoved, kubeadmReset, removed }: ResetResult): string[] {
  const done = [
    hubRemoved && 'Removed the hub.',
    kubeadmReset && 'Ran kubeadm reset.',
    removed.length > 0 && `Removed ${count(removed.length, 'item')} that init or join had added.`,
    kubeadmReset &&
      node !== undefined &&
      `Unless this host joins again, remove its Node: ${shellLine('kubectl', 'delete', 'node', node)}`,
  ].filter((line) => line !== false);
  return done.length > 0 ? done : ['This host belongs to no cluster. Nothing to change.'];
}
