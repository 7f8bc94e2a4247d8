import { accessSync, constants, existsSync, readdirSync, statSync } from 'node:fs';
import { chmod, copyFile, mkdir, mkdtemp, readFile, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { beforeAnyChange, Refusal } from '../errors.js';
import { obtain } from './artifacts.js';
import { locate, type Machine, mustRun } from './machine.js';
import { HOST_STATE } from './record.js';
import { enabling, type Step, writing } from './steps.js';
import { minorOf } from './versions.js';

export const CNI_BIN = '/opt/cni/bin';
const UNITS = '/etc/systemd/system';
const NEWEST_KUBERNETES = 'v1.34.3';
const LAST_MINOR_FOR_32_BIT_ARM = 26;
const CNI_VERSION = 'v1.7.1';
// The CNI plugins that flannel delegates to.
const NEEDED_PLUGINS = ['bridge', 'host-local', 'loopback', 'portmap'];

export interface Installation {
  /** The version of the kubeadm that the host has, or will have. */
  version: string;
  kubeletVersion: string;
  steps: Step[];
  /** Whether a program will still be missing after the steps. */
  lacks: (program: string) => boolean;
}

/** /usr is read-only on Flatcar, for example. If /usr/local is a symlink, as on Fedora CoreOS, it is still writable. */
export function hasReadOnlyUsr(folder = '/usr'): boolean {
  try {
    accessSync(folder, constants.W_OK);
    return false;
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === 'EROFS';
  }
}

function programPath(name: string): string {
  return join(hasReadOnlyUsr('/usr/local/bin') || hasReadOnlyUsr('/usr/local') ? '/opt/bin' : '/usr/local/bin', name);
}

/** Plans to install only what the host lacks. With `artifacts`, nothing is downloaded. */
export async function planInstall(
  machine: Machine,
  wanted: string | undefined,
  artifacts: string | undefined,
): Promise<Installation> {
  if (artifacts !== undefined && !statSync(artifacts, { throwIfNoEntry: false })?.isDirectory()) {
    throw new Refusal('Artifacts', `There is no folder ${artifacts}`, 'Check the path given to --artifacts.');
  }
  const offered = (name: string): string | undefined =>
    artifacts && existsSync(join(artifacts, name)) ? join(artifacts, name) : undefined;
  const kubeadmVersion =
    (await versionOf(machine, locate(machine, 'kubeadm'), 'version')) ??
    (await versionOfArtifact(machine, offered('kubeadm'), 'version'));
  const kubeletVersion =
    (await versionOf(machine, locate(machine, 'kubelet'), '--version')) ??
    (await versionOfArtifact(machine, offered('kubelet'), '--version'));
  const version = kubeadmVersion ?? wanted?.replace(/^v?/, 'v') ?? kubeletVersion ?? NEWEST_KUBERNETES;

  const missing: string[] = [];
  const programs = ['kubeadm', 'kubelet', 'kubectl', 'crictl'].flatMap((name) => {
    if (locate(machine, name)) return [];
    const official =
      name === 'crictl' ? undefined : `https://dl.k8s.io/release/${version}/bin/linux/${machine.architecture}/${name}`;
    const source = artifacts ? offered(name) : official;
    if (!artifacts && ['kubeadm', 'kubelet'].includes(name)) requirePublished(machine, version);
    if (!source && ['kubeadm', 'kubelet'].includes(name)) missing.push(name);
    return source
      ? [installing(programPath(name), source, (path) => Promise.resolve([[programPath(name), path]]))]
      : [];
  });
  const archiveName = `cni-plugins-linux-${machine.architecture}`;
  const archive = artifacts
    ? offered(
        readdirSync(artifacts).find((name) => name.startsWith(archiveName) && name.endsWith('.tgz')) ?? archiveName,
      )
    : `https://github.com/containernetworking/plugins/releases/download/${CNI_VERSION}/${archiveName}-${CNI_VERSION}.tgz`;
  const hasPlugins = NEEDED_PLUGINS.every((name) => existsSync(join(CNI_BIN, name)));
  if (!hasPlugins && !archive) missing.push(`${archiveName}-VERSION.tgz`);
  if (missing.length > 0) {
    throw new Refusal(
      'Artifacts',
      `Neither this host nor ${artifacts ?? ''} has ${missing.join(', ')}`,
      'Put them in that folder.',
    );
  }
  const plugins =
    hasPlugins || !archive
      ? []
      : [installing(CNI_BIN, archive, (path, scratch) => unpackPlugins(machine, path, scratch))];
  return {
    version,
    kubeletVersion: kubeletVersion ?? version,
    steps: [...programs, ...plugins, ...(await unitSteps(machine))],
    lacks: (name) => !locate(machine, name) && !programs.some(({ target }) => basename(target) === name),
  };
}

function requirePublished({ architecture }: Machine, version: string): void {
  if (architecture !== 'arm' || minorOf(version) <= LAST_MINOR_FOR_32_BIT_ARM) return;
  throw new Refusal(
    'Artifacts',
    `Kubernetes publishes no ${version} for 32-bit ARM; its last was 1.${LAST_MINOR_FOR_32_BIT_ARM}`,
    'Install a 64-bit system, or give --artifacts a kubeadm and a kubelet of your own.',
  );
}

async function versionOf(machine: Machine, program: string | undefined, argument: string): Promise<string | undefined> {
  return program && /\bv1\.\d+\.\d+(-(alpha|beta|rc)\.\d+)?/.exec((await machine.run([program, argument])).stdout)?.[0];
}

/** Runs the artifact only after its checksum matches, and as a copy, since it may not be executable where it is. */
async function versionOfArtifact(
  machine: Machine,
  source: string | undefined,
  argument: string,
): Promise<string | undefined> {
  if (source === undefined) return undefined;
  const folder = await mkdtemp(join(tmpdir(), 'yurtctl-'));
  try {
    const copy = join(folder, basename(source));
    await copyFile(await beforeAnyChange(() => obtain(machine, source, folder)), copy);
    await chmod(copy, 0o700);
    const version = (await versionOf(machine, copy, argument)) ?? (await versionOf(machine, source, argument));
    if (version) return version;
    throw new Refusal(
      'Artifacts',
      `${source} does not run on this ${machine.architecture} host`,
      `Give the ${basename(source)} for this architecture.`,
    );
  } finally {
    await rm(folder, { recursive: true });
  }
}

/** A step that installs from `source`. `filesOf` returns each file's destination, and where the file is now. */
function installing(
  target: string,
  source: string,
  filesOf: (path: string, scratch: string) => Promise<[string, string][]>,
): Step {
  return {
    action: 'install',
    target,
    source,
    perform: (machine, recorder) =>
      inScratch(async (scratch) => {
        for (const [to, from] of await filesOf(await obtain(machine, source, scratch), scratch)) {
          if (!existsSync(to)) await recorder.write(to, await readFile(from), 0o755);
        }
      }),
  };
}

/** Runs `work` in a scratch folder. /tmp is avoided, since on a small host it may be in memory, or noexec. */
export async function inScratch<T>(work: (folder: string) => Promise<T>): Promise<T> {
  const folder = join(HOST_STATE, 'scratch');
  await rm(folder, { recursive: true, force: true });
  await mkdir(folder, { recursive: true, mode: 0o700 });
  return work(folder).finally(() => rm(folder, { recursive: true, force: true }));
}

async function unpackPlugins(machine: Machine, archive: string, scratch: string): Promise<[string, string][]> {
  const folder = join(scratch, 'plugins');
  await mkdir(folder);
  await mustRun(machine, ['tar', '-xzf', archive, '-C', folder]);
  const files = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map(({ name }) => [join(CNI_BIN, basename(name)), join(folder, name)]);
}

async function unitSteps(machine: Machine): Promise<Step[]> {
  const { code, stdout } = await machine.run(['systemctl', 'cat', 'kubelet.service']);
  const kubelet = locate(machine, 'kubelet') ?? programPath('kubelet');
  return [
    ...(code === 0 ? [] : [writing(`${UNITS}/kubelet.service`, unitText(kubelet))]),
    ...(stdout.includes('kubeadm-flags.env')
      ? []
      : [writing(`${UNITS}/kubelet.service.d/10-yurtctl-kubeadm.conf`, dropInText(kubelet))]),
    enabling('kubelet.service'),
  ];
}

const unitText = (kubelet: string): string => `# Written by yurtctl.
[Unit]
Description=The Kubernetes node agent
After=network.target containerd.service crio.service
StartLimitIntervalSec=0

[Service]
ExecStart=${kubelet}
Restart=always
RestartSec=5

[Install]
WantedBy=multi-user.target
`;

const dropInText = (
  kubelet: string,
): string => `# Written by yurtctl. kubeadm writes the files named here; put flags of your own in /etc/default/kubelet.
[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=${kubelet} --config=/var/lib/kubelet/config.yaml --kubeconfig=/etc/kubernetes/kubelet.conf --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
`;
