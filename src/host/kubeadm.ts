import { existsSync } from 'node:fs';
import { Refusal, YurtctlError } from '../errors.js';
import { shellLine, withoutTokens } from '../text.js';
import { caPathOf, expectCertificates, USUAL_CA } from './certificates.js';
import { hasCgroupV1, requireUsableCgroups } from './cgroups.js';
import { type Document, section, textOf } from './config/documents.js';
import { kubeadmConfigText, OLDEST_KUBEADM, requireKnownKeys } from './config/kubeadm.js';
import { type Machine, mustRun } from './machine.js';
import { HOST_STATE, type HostRecord } from './record.js';
import { type Step, writing } from './steps.js';
import { minorOf, requireMatchingVersions, type Versions } from './versions.js';

export const KUBELET_KUBECONFIG = '/etc/kubernetes/kubelet.conf';
export const BOOTSTRAP_KUBECONFIG = '/etc/kubernetes/bootstrap-kubelet.conf';
export const ADMIN_KUBECONFIG = '/etc/kubernetes/admin.conf';
export const KUBEADM_CONFIG = `${HOST_STATE}/kubeadm.yaml`;

export interface KubeadmFlags {
  ignoredErrors: readonly string[];
  skippedPhases: readonly string[];
}

interface Run extends KubeadmFlags {
  verb: 'init' | 'join';
  documents: Readonly<Record<string, Document | undefined>>;
  versions: Versions;
  /** An earlier run passed kubeadm's preflight and then failed, so what preflight finds now is that run's leftovers. */
  isRetry: boolean;
  warn: (message: string) => void;
  lacks: (program: string) => boolean;
}

/** Programs, each with the last kubeadm minor version whose preflight requires it. */
const LAST_MINOR_THAT_NEEDS = { conntrack: 31, crictl: 30 };

export function hasKubeadmFiles(): boolean {
  return [KUBELET_KUBECONFIG, ADMIN_KUBECONFIG, USUAL_CA].some((path) => existsSync(path));
}

/** Refuses a host that belongs to a cluster, unless the same command put it there. */
export function requireFreeHost(
  wanted: Pick<HostRecord, 'command' | 'nodeName' | 'cluster'>,
  record: HostRecord | undefined,
  certifiedAs?: string,
): void {
  const wipe = '`yurtctl reset` takes it out, and destroys what it holds of that cluster.';
  if (!hasKubeadmFiles()) return;
  if (!record) {
    // A control plane may be given its CA beforehand.
    if (![KUBELET_KUBECONFIG, ADMIN_KUBECONFIG].some((path) => existsSync(path))) return;
    const selection = certifiedAs && !existsSync(ADMIN_KUBECONFIG) ? ['--edge-nodes', certifiedAs] : [];
    const hint = `\`${shellLine('yurtctl', 'convert', ...selection)}\` works on it as it is. ${wipe}`;
    throw new Refusal('HostInUse', 'This host is already a node of a cluster, and yurtctl did not make it one', hint);
  }
  // A host that failed to join may try again under another name, which kubeadm advises if its first was taken.
  const hasNoName = record.command === 'join' && !record.isMember && certifiedAs === undefined;
  const { command, cluster, nodeName } = record;
  if (command === wanted.command && cluster === wanted.cluster && (hasNoName || nodeName === wanted.nodeName)) return;
  const what = command === 'init' ? 'a control plane with pod range' : 'a node that joined';
  const state = hasNoName ? 'holds the files of a failed join to' : `is already ${nodeName}, ${what}`;
  throw new Refusal('HostInUse', `This host ${state} ${cluster}`, wipe);
}

export function kubeadmSteps({ verb, documents, versions, isRetry, warn, lacks, ...flags }: Run): Step[] {
  const minor = minorOf(versions.kubeadm);
  if (minor < OLDEST_KUBEADM) {
    throw new Refusal(
      'KubeadmTooOld',
      `The version of kubeadm, or else kubernetesVersion, is ${versions.kubeadm}, and 1.${OLDEST_KUBEADM} or later is needed`,
      'Use a newer one.',
    );
  }
  requireMatchingVersions(verb, versions, ignoresCheck('KubeletVersion', documents, flags)).forEach(warn);
  // A joining node gets its KubeletConfiguration from the cluster.
  const isConfigured = verb === 'join' || documents.KubeletConfiguration?.failCgroupV1 === false;
  const allowsV1 = isConfigured && ignoresCheck('SystemVerification', documents, flags);
  requireUsableCgroups(versions.kubelet, { isV1: hasCgroupV1(), allowsV1 });
  const missing = Object.entries(LAST_MINOR_THAT_NEEDS)
    .filter(
      ([program, last]) =>
        minor <= last && lacks(program) && !ignoresCheck(`FileExisting-${program}`, documents, flags),
    )
    .map(([program]) => program);
  if (missing.length > 0) {
    const message = `This host lacks ${missing.join(' and ')}, which kubeadm ${versions.kubeadm} needs`;
    throw new Refusal(
      'HostUnfit',
      message,
      "Install that from your distribution's packages. crictl may go in --artifacts.",
    );
  }
  requireKnownKeys(documents, minor).forEach(warn);
  const leftovers = isRetry ? ownLeftovers(verb, documents) : [];
  const ignoredErrors = flags.ignoredErrors.includes('all') ? ['all'] : [...flags.ignoredErrors, ...leftovers];
  const argv = ['kubeadm', verb, `--config=${KUBEADM_CONFIG}`, ...kubeadmFlags({ ...flags, ignoredErrors })];
  const perform: Step['perform'] = async (machine, recorder) => {
    await expectCertificates(recorder, documents);
    await runKubeadm(machine, argv, warn);
    // kubeadm syncs nothing, and after a power cut the record must not claim success while its files are empty.
    await mustRun(machine, ['sync', '-f', ...foldersOf(documents).filter(existsSync)]);
    await recorder.save({ isMember: true });
  };
  return [
    writing(KUBEADM_CONFIG, kubeadmConfigText(documents, minor), 0o600),
    { action: 'run', target: shellLine(...argv), perform },
  ];
}

/** The folders that kubeadm writes to. Each may be on a disk of its own. */
function foldersOf({ ClusterConfiguration, JoinConfiguration }: Run['documents']): string[] {
  const certificates = textOf(ClusterConfiguration?.certificatesDir) ?? caPathOf(JoinConfiguration);
  return ['/etc/systemd', '/etc/kubernetes', '/var/lib/kubelet', certificates];
}

function ignoresCheck(name: string, documents: Run['documents'], flags: KubeadmFlags): boolean {
  const { nodeRegistration, skipPhases } = section(documents.InitConfiguration ?? documents.JoinConfiguration);
  const errors = [flags.ignoredErrors, section(nodeRegistration).ignorePreflightErrors].flat();
  return (
    errors.some((error) => ['all', name.toLowerCase()].includes(textOf(error)?.toLowerCase() ?? '')) ||
    [flags.skippedPhases, skipPhases].flat().includes('preflight')
  );
}

export function kubeadmFlags({ ignoredErrors, skippedPhases }: KubeadmFlags): string[] {
  const lists = { 'ignore-preflight-errors': ignoredErrors, 'skip-phases': skippedPhases };
  return Object.entries(lists).flatMap(([flag, items]) => (items.length > 0 ? [`--${flag}=${items.join()}`] : []));
}

/** The preflight errors that kubeadm's own earlier attempt causes. Resetting instead could destroy a cluster's data. */
function ownLeftovers(verb: Run['verb'], documents: Run['documents']): string[] {
  const { InitConfiguration, ClusterConfiguration, JoinConfiguration } = documents;
  const files = (...paths: string[]): string[] => paths.map((path) => `FileAvailable-${path.replaceAll('/', '-')}`);
  if (verb === 'join')
    return [...files(KUBELET_KUBECONFIG, BOOTSTRAP_KUBECONFIG, caPathOf(JoinConfiguration)), 'Port-10250'];
  const ports = [
    Number(section(InitConfiguration?.localAPIEndpoint).bindPort),
    2379,
    2380,
    10250,
    10251,
    10252,
    10257,
    10259,
  ];
  return [
    ...files(
      ...['kube-apiserver', 'kube-controller-manager', 'kube-scheduler', 'etcd'].map(
        (name) => `/etc/kubernetes/manifests/${name}.yaml`,
      ),
    ),
    ...ports.map((port) => `Port-${port}`),
    `DirAvailable-${(textOf(section(section(ClusterConfiguration?.etcd).local).dataDir) ?? '/var/lib/etcd').replaceAll('/', '-')}`,
  ];
}

/** Runs kubeadm, passes its warnings on, and throws its own error text if it fails. */
export async function runKubeadm(
  machine: Machine,
  argv: readonly string[],
  warn: (message: string) => void,
): Promise<void> {
  const { code, stdout, stderr } = await machine.run(argv);
  const lines = withoutTokens(stderr)
    .split('\n')
    .map((line) => line.trim());
  const isWarning = (line: string): boolean => /^(\[WARNING|W\d{4} )/.test(line);
  for (const line of lines.filter(isWarning)) warn(`kubeadm: ${line.replace(/^W\d{4} [^\]]*\] /, '')}`);
  if (code === 0) return;
  const said = [
    ...(stdout.match(/\[ERROR .*/g) ?? []),
    ...lines.filter((line) => line && !isWarning(line) && !/^(I\d{4} |To see the stack trace)/.test(line)),
  ];
  throw new YurtctlError(
    'KubeadmFailed',
    `kubeadm ${argv[1] ?? ''} failed: ${withoutTokens(said.slice(-20).join(' '))}`,
    'Remove that cause, then run the same command again. To start afresh, run `yurtctl reset` first.',
  );
}
