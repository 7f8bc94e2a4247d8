import { resolve } from 'node:path';
import { pollUntil } from '../async.js';
import type { CommandRun } from '../cli/call.js';
import { withContext } from '../cli/context.js';
import { thisMachine } from '../cli/this-machine.js';
import { formatDuration } from '../duration.js';
import type { Context } from '../engine/connect.js';
import { ROLLOUT_FLAGS } from '../engine/options.js';
import { Refusal, YurtctlError } from '../errors.js';
import { list, namesOf, value, type ValueType, withDefault } from '../flags/flag.js';
import { ANY_TEXT, FILE, FOLDER, mapped, oneOf, textThat } from '../flags/forms.js';
import { KUBERNETES_VERSION } from '../host/config/schemas.js';
import type { TextRule } from '../host/config/shapes.js';
import { FLANNEL_REGISTRY } from '../host/images/needed.js';
import type { Machine } from '../host/machine.js';
import type { HostRecorder } from '../host/record.js';
import type { Step, StepSummary } from '../host/steps.js';
import type { KubeClient } from '../kube/client.js';
import { nodePath } from '../kube/paths.js';
import type { Node } from '../kube/types.js';
import { isObjectName } from '../names.js';
import { REGISTRY } from '../settings/addresses.js';

/** The context of the commands that change this host: init, join and reset. */
export interface HostContext extends Context {
  machine: Machine;
  warn: (message: string) => void;
  /** Warns about each of these flags that was given. `why` completes "has no effect:". */
  noEffect: (flags: readonly string[], why: string) => void;
}

const KUBEADM_FLAGS = {
  ignoredErrors: withDefault(
    '',
    list('ignore-preflight-errors', "kubeadm's checks whose errors become warnings", ANY_TEXT),
  ),
  skippedPhases: withDefault('', list('skip-phases', "kubeadm's phases to leave out", ANY_TEXT)),
};

/** The flags that go to kubeadm as they are. */
export const KUBEADM_ONLY = namesOf(KUBEADM_FLAGS);

export const RUNTIME_FLAGS = {
  criSocket: value(
    'cri-socket',
    "The container runtime's socket",
    { ...ANY_TEXT, offers: 'files' },
    {
      shownDefault: 'the one that is running',
    },
  ),
  ...KUBEADM_FLAGS,
};

const NODE_NAME = textThat(isObjectName, 'Use lower-case letters, digits, dots and dashes.');

/** The flags that init and join share. */
export const HOST_FLAGS = {
  file: value('cfg', "Configuration file, in nodeadm's shape or as kubeadm's documents", FILE),
  nodeName: value('node-name', 'Name of the Node', NODE_NAME, { shownDefault: "the host's" }),
  artifacts: value(
    'artifacts',
    'Folder with the programs to install, so that nothing is downloaded',
    mapped(FOLDER, (path) => resolve(path)),
  ),
  readyTimeoutMs: { ...ROLLOUT_FLAGS.readyTimeoutMs, describe: 'Time limit for each wait' },
  ...RUNTIME_FLAGS,
};

/** The flags of init that decide which images a cluster runs. */
export const NEW_CLUSTER_FLAGS = {
  kubernetesVersion: value('kubernetes-version', 'Version to run', formOf(KUBERNETES_VERSION), {
    shownDefault: "that of the host's kubeadm",
  }),
  cni: withDefault('flannel', value('cni', 'Pod network: flannel or none', oneOf(['flannel', 'none']))),
  flannelRegistry: withDefault(FLANNEL_REGISTRY, value('flannel-registry', "Where flannel's images are", REGISTRY)),
};

/** Turns a rule of the configuration file into a flag's form, so that the key and the flag accept the same values. */
export function formOf({ test, expected }: TextRule): ValueType<string> {
  return textThat(test, `It must be ${expected}.`);
}

/** Runs a command that changes this host, and shows its outcome. Returns the exit code. */
export async function onThisHost(
  call: CommandRun,
  work: (context: HostContext) => Promise<{ document: object; lines: string[] }>,
): Promise<number> {
  const { args, command, io } = call;
  const warnings = [...args.warnings];
  const { document, lines } = await withContext(call, (context) => {
    const warn = (message: string): void => {
      warnings.push(message);
      context.emit({ type: 'warning', message });
    };
    const noEffect: HostContext['noEffect'] = (flags, why) => {
      const given = flags.filter((name) => args.given(name)).map((name) => `--${name}`);
      if (given.length > 0) warn(`${given.join(', ')} ${given.length > 1 ? 'have' : 'has'} no effect: ${why}.`);
    };
    noEffect(['kubeconfig', 'context'], `${command.name} uses this host's own credentials`);
    return work({ ...context, machine: thisMachine(io, context.signal), warn, noEffect }).catch(withHostHint);
  });
  return call.report({ ...document, warnings }, lines);
}

/** Replaces a hint that mentions --kubeconfig or --context, since host commands use the host's own credentials. */
function withHostHint(error: unknown): never {
  if (!(error instanceof YurtctlError) || !['Kubeconfig', 'Unauthorized'].includes(error.code)) throw error;
  if (!/--kubeconfig|--context/.test(error.hint)) throw error;
  const hint =
    "Check this host's clock, and that its token or certificate has not expired. To start afresh, run `yurtctl reset` first.";
  throw new (error instanceof Refusal ? Refusal : YurtctlError)(error.code, error.message, hint, { cause: error });
}

export function summaryOf({ action, target, source, content }: StepSummary): StepSummary {
  return { action, target, source, content };
}

export async function performSteps(
  { machine, emit, signal }: HostContext,
  recorder: HostRecorder,
  steps: readonly Step[],
): Promise<void> {
  for (const { action, target, perform } of steps) {
    signal.throwIfAborted();
    emit({ type: 'step', message: `${{ write: 'Writing', install: 'Installing', run: 'Running' }[action]} ${target}` });
    await perform(machine, recorder);
  }
}

/** Runs work that changes the host. Refusals and system errors, such as a full disk, become ordinary failures. */
export async function changingHost<T>(work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (cause instanceof YurtctlError) throw new YurtctlError(cause.code, cause.message, cause.hint, { cause });
    if (!(cause instanceof Error && 'syscall' in cause)) throw cause;
    throw new YurtctlError('HostChangeFailed', cause.message, 'Remove that cause, then run the same command again.', {
      cause,
    });
  }
}

export async function waitForNode(
  client: KubeClient,
  name: string,
  timeoutMs: number,
  { emit, signal }: HostContext,
): Promise<void> {
  emit({ type: 'step', message: `Waiting for ${name} to be Ready` });
  let why = 'it has not registered';
  const isReady = async (): Promise<boolean> => {
    const ready = (await client.find<Node>(nodePath(name)))?.status?.conditions?.find(({ type }) => type === 'Ready');
    why = ready?.message ?? why;
    return ready?.status === 'True';
  };
  if (await pollUntil(isReady, timeoutMs, signal)) return;
  signal.throwIfAborted();
  throw new YurtctlError(
    'NodeNotReady',
    `${name} is not Ready after ${formatDuration(timeoutMs)}: ${why}`,
    `See \`journalctl -u kubelet\`, and the pod network's pod in \`kubectl get pods -A --field-selector spec.nodeName=${name}\`. Then run the same command again.`,
  );
}
