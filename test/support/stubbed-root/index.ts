// Runs the servant's scripts, as they are shipped, in a folder that is their root. Each run has user, mount, PID and
// network namespaces of its own, and sees nothing of this machine but its programs, read-only.
import { spawnSync } from 'node:child_process';
import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { servantScripts } from '../../../src/package.js';
import { parseVerdict } from '../../../src/servant/diagnosis.js';
import { mustRun, run } from '../run.js';

const ALONE = ['--map-root-user', '--mount', '--net', '--pid', '--fork', '--kill-child'];
const PATH = '/usr/sbin:/usr/bin:/sbin:/bin';

/** Some kernels give namespaces only to root. */
export const canStubRoot = process.platform === 'linux' && spawnSync('unshare', [...ALONE, 'true']).status === 0;

const PROGRAM_FOLDERS = ['usr', 'bin', 'sbin', 'lib', 'lib64'].filter((name) => fs.existsSync(`/${name}`));
const isLink = (name: string) => fs.lstatSync(`/${name}`).isSymbolicLink();
const ENTER = [
  ...PROGRAM_FOLDERS.filter((name) => !isLink(name)).map((name) => `mount -n --rbind -o ro /${name} ${name}`),
  'mount -n --bind /dev/null dev/null',
  'mount -n --bind "$0/servant" pod/servant',
  'exec chroot . "$@"',
].join('\n');

export const [DIRECT, HUB, AGENT] = ['https://api.test:6443', 'http://127.0.0.1:10261', 'https://127.0.0.1:10277'];
export const STATE = '/var/lib/yurtctl';
const UNITS = '/etc/systemd/system';

/** What does not answer, report or start. */
export type Fault = 'hub' | 'agent' | 'kubelet' | 'uplink' | 'drill' | 'lock' | 'approver';

const PLAIN_HOST = {
  '/stubs.sh': fs.readFileSync(new URL('stubs.sh', import.meta.url), 'utf8'),
  '/dev/null': '',
  '/proc/uptime': '1000.00 0.00\n',
  '/proc/sys/kernel/random/boot_id': 'first\n',
  '/stub/last-pid': '100\n',
  '/stub/routes': '',
  '/stub/environment': '',
  [`${UNITS}/kubelet.service`]: '[Service]\nExecStart=/usr/bin/kubelet --kubeconfig=/etc/kubernetes/kubelet.conf\n',
  [`${UNITS}/multi-user.target.wants/kubelet.service`]: '',
  '/etc/kubernetes/kubelet.conf': `server: ${DIRECT}
certificate-authority: pki/ca.crt
client-certificate: /var/lib/kubelet/pki/kubelet-client-current.pem
client-key: /var/lib/kubelet/pki/kubelet-client-current.pem\n`,
  '/etc/kubernetes/pki/ca.crt': 'the CA\n',
  '/var/lib/kubelet/pki/kubelet-client-current.pem': 'the key\n',
  // The servant's container.
  '/pod/usr/local/bin/yurthub': '#!/bin/sh\n',
  '/pod/nodejs/node': 'shift; echo "by the host: $*"',
  '/pod/nodejs/digest': 'first\n',
  '/pod/dev/termination-log': '',
};
const STUB_FOLDERS = ['units', 'started', 'faults', 'tables'].map((name) => `stub/${name}`);
const EMPTY_FOLDERS = ['opt', 'run/systemd/system', 'etc/alternatives', 'pod/servant', ...STUB_FOLDERS];

const JOB_ENV = {
  ...{ CONTAINER: '/pod', NODE_NAME: 'edge-1', TIMEOUT: '50', START_BY: '99999999999' },
  ...{ BOOTSTRAP_MODE: 'auto', HUB_ARGS: '--enable-dummy-if=false', SITE_FEATURES: 'offline-start,private-hub' },
};

type Env = Record<string, string>;

export class StubbedRoot {
  private constructor(
    private readonly shared: string,
    private readonly dir = fs.mkdtempSync(join(shared, 'root-')),
  ) {}

  /** A worker whose kubelet runs on its direct path. */
  static async plain(): Promise<StubbedRoot> {
    const root = new StubbedRoot(fs.mkdtempSync(join(tmpdir(), 'yurtctl-roots-')));
    fs.mkdirSync(join(root.shared, 'servant'));
    for (const [name, text] of Object.entries(servantScripts()))
      fs.writeFileSync(join(root.shared, 'servant', name), name.endsWith('.sh') ? text : name);
    for (const [path, text] of Object.entries(PLAIN_HOST)) root.write(path, text);
    for (const folder of EMPTY_FOLDERS) fs.mkdirSync(root.at(folder), { recursive: true });
    for (const name of PROGRAM_FOLDERS) {
      if (isLink(name)) fs.symlinkSync(fs.readlinkSync(`/${name}`), root.at(name));
      else fs.mkdirSync(root.at(name));
    }
    fs.symlinkSync(fs.realpathSync('/usr/bin/awk'), root.at('etc/alternatives/awk'));
    await root.sh('systemctl start kubelet.service');
    return root;
  }

  /** Removes this root, and every one that was copied from the same plain one. */
  removeAll(): void {
    fs.rmSync(this.shared, { recursive: true });
  }

  async copy(): Promise<StubbedRoot> {
    const copy = new StubbedRoot(this.shared);
    await mustRun('cp', ['-a', `${this.dir}/.`, copy.dir]);
    return copy;
  }

  has = (path: string) => fs.existsSync(this.at(path));
  read = (path: string) => (this.has(path) ? fs.readFileSync(this.at(path), 'utf8').trim() : undefined);
  list = (path: string) => (this.has(path) ? fs.readdirSync(this.at(path)) : []);
  remove = (path: string) => fs.rmSync(this.at(path), { recursive: true });
  break = (fault: Fault) => this.write(`/stub/faults/${fault}`, '');
  repairCommand = (fault: Fault) => this.remove(`/stub/faults/${fault}`);
  pidOf = (unit: string) => this.read(`/stub/units/${unit}.service`) || undefined;
  /** The server in the kubeconfig that the kubelet started with. */
  kubeletServer = () => this.pidOf('kubelet') && this.read('/stub/kubelet-server');
  generation = () => this.read(`${STATE}/current`)?.split('\n')[0] ?? 'direct';

  write(path: string, text: string): void {
    fs.mkdirSync(dirname(this.at(path)), { recursive: true });
    fs.writeFileSync(this.at(path), text);
  }

  /** Gives what the script printed, on either stream. */
  async sh(script: string, env: Env = {}): Promise<string> {
    const assignments = Object.entries({ PATH, ...env }).map((pair) => pair.join('='));
    const command = ['/usr/bin/env', '-i', ...assignments, 'sh', '-c', `. /stubs.sh\n${script}`];
    const { stdout, stderr } = await run('unshare', [...ALONE, 'sh', '-ec', ENTER, this.shared, ...command], {
      cwd: this.dir,
      env: { PATH },
    });
    if (this.has('/stub/unexpected')) throw new Error(`No stub knows this: ${this.read('/stub/unexpected')}`);
    return stdout + stderr;
  }

  /** Runs an action as its Job would, and gives the verdict. */
  async servant(action: string, env: Env = {}): Promise<Env> {
    this.write('/pod/dev/termination-log', '');
    const log = await this.sh(`sh /pod/servant/yurtctl-servant.sh ${action}`, { ...JOB_ENV, ...env });
    const verdict = this.read('/pod/dev/termination-log');
    if (!verdict) throw new Error(`The servant gave no verdict:\n${log}`);
    return Object.fromEntries(parseVerdict(verdict));
  }

  /** Lets a service that was started run its ExecStart for that long by the stubbed clock, or to its end. */
  async runService(unit: string, seconds: number, before = ''): Promise<void> {
    const text = this.read(`/stub/started/${unit}.service`)?.replaceAll('\\\n', ' ') ?? '';
    const script = /^ExecStart=\/bin\/sh -c '(.*)'$/m.exec(text)?.[1];
    if (!script || !this.pidOf(unit)) return;
    const STUB_UNTIL = String(parseInt(this.read('/proc/uptime')!) + seconds);
    await this.sh(`${before}\n${script}; stop_unit ${unit}.service`, { STUB_UNTIL });
  }

  guard = (seconds: number, before?: string) => this.runService('yurtctl-guard', seconds, before);

  /** Runs an action, and gives the host as a kill would have left it after each rename, removal, start and stop. */
  async killedAtEachStep(action: string, env: Env = {}): Promise<{ step: string; root: StubbedRoot }[]> {
    this.write('/steps/count', '0\n');
    await this.servant(action, env);
    const steps = Array.from({ length: Number(this.read('/steps/count')) }, (_, index) => {
      const root = new StubbedRoot(this.shared);
      fs.renameSync(this.at(`/steps/${index + 1}`), root.dir);
      for (const name of [...PROGRAM_FOLDERS, 'dev', 'stubs.sh'])
        fs.cpSync(this.at(name), root.at(name), { recursive: true, verbatimSymlinks: true });
      fs.mkdirSync(root.at('pod/servant'), { recursive: true });
      return { step: root.read('/stub/last-command')!, root };
    });
    this.remove('/steps');
    return steps;
  }

  /** All that a change could leave behind: files, running units with their commands, rules and routes. */
  state(): Env {
    const state: Env = { kubelet: this.kubeletServer() ?? 'stopped', routes: this.read('/stub/routes')! };
    const add = (path: string): void => {
      const stats = fs.lstatSync(this.at(path));
      if (stats.isDirectory()) this.list(path).forEach((name) => add(`${path}/${name}`));
      state[path] = stats.isSymbolicLink() ? fs.readlinkSync(this.at(path)) : stats.isFile() ? this.read(path)! : '/';
    };
    ['/etc', '/opt', '/var', '/stub/tables'].forEach(add);
    for (const unit of this.list('/stub/units')) {
      const pid = this.read(`/stub/units/${unit}`);
      if (pid) state[unit] = this.read(`/proc/${pid}/cmdline`)!;
    }
    return state;
  }

  private at(path: string): string {
    return join(this.dir, path);
  }
}

/** The keys of two states that differ. */
export function differences(before: Env, after: Env): string[] {
  return Object.keys({ ...before, ...after }).filter((key) => before[key] !== after[key]);
}
