import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run, type RunOptions, type RunResult } from '../run.js';
import { waitFor } from '../wait.js';
import { HUB_LINK_UNIT, NO_HUB_LINK_FLAG, podSubnet, type RuntimeSettings, writeHostDisk } from './host-disk.js';
import { script, type Sandbox } from './sandbox.js';
import { snapshotFiles } from './snapshot.js';

const LONGEST_HOSTNAME = 63;
// Most files belong to the shared root file system, and so are read once for all hosts.
const sharedSums = new Map<string, string>();

type Input = Pick<RunOptions, 'input'>;

/** One simulated machine: systemd as PID 1 of its own namespaces. */
export class Host {
  static readonly controlScript: string = 'host.sh';
  protected readonly comparedFolders = ['/'];
  protected readonly knownSums = sharedSums;
  readonly address: string;
  readonly podSubnet: string;
  /** The node's name, unless that is too long for a host name. */
  readonly hostname: string;
  /** Where the host's disk and state are kept on this machine. */
  readonly dir: string;
  /** The start of a command line that controls the host; scripts/host.sh lists the actions. */
  readonly control: [string, ...string[]];

  constructor(
    sandbox: Sandbox,
    protected readonly number: number,
    readonly name: string,
  ) {
    this.address = `10.77.0.${10 + number}`;
    this.podSubnet = podSubnet(number);
    this.hostname = name.length > LONGEST_HOSTNAME ? `host-${number}` : name;
    this.dir = join(sandbox.dir, `host-${number}`);
    this.control = [...sandbox.enter, script(new.target.controlScript), this.dir];
  }

  async install(runtime: RuntimeSettings, isBlank: boolean): Promise<void> {
    for (const folder of ['disk', 'work', 'root', 'data/containerd', 'data/kubelet', 'settings']) {
      await mkdir(join(this.dir, folder), { recursive: true });
    }
    await writeFile(join(this.dir, 'link.state'), 'up\n');
    const identity = { number: this.number, hostname: this.hostname, address: this.address, isBlank };
    await writeHostDisk(join(this.dir, 'disk'), identity, runtime);
  }

  /** Before its first boot: gives its images and its pods a small file system, which a test can fill. */
  async addOwnDisk(): Promise<void> {
    await this.mustAct(['own-disk']);
  }

  /** Runs a program on the host as root. Works with the link cut; gives 125 if the host is off. */
  exec(command: string, args: readonly string[] = [], options?: Input): Promise<RunResult> {
    return this.act(['exec', command, ...args], options);
  }

  /** Gives the stdout of a script run by `sh -e`, or throws if it fails. */
  sh(text: string, options?: Input): Promise<string> {
    return this.mustAct(['exec', 'sh', '-ec', text], options);
  }

  /** Cuts or restores the uplink. A cut outlasts a power cycle. */
  async setLink(up: boolean): Promise<void> {
    await this.mustAct(['link', up ? 'up' : 'down']);
  }

  /** Ends every process at once. Unlike a real power cut, it loses no unsynced write. */
  async powerOff(): Promise<void> {
    await this.mustAct(['power', 'off']);
  }

  /** Boots with the disk as it was, and /run and the network stack new. Returns when containerd is up. */
  async powerOn(): Promise<void> {
    await this.mustAct(['power', 'on']);
    // Given several units, is-active succeeds if any one is.
    const isUp = 'systemctl is-active containerd; systemctl is-active dbus.socket';
    await waitFor(`${this.name} to boot`, () => this.sh(isUp));
  }

  /** Whether the host has the bridge that stands in for the hub's dummy link. Outlasts a power cycle. */
  async setHubLink(present: boolean): Promise<void> {
    await this.sh(
      present
        ? `rm -f ${NO_HUB_LINK_FLAG}; systemctl start ${HUB_LINK_UNIT}`
        : `touch ${NO_HUB_LINK_FLAG}; systemctl stop ${HUB_LINK_UNIT}
           if [ -e /sys/class/net/hub-dummy0 ]; then ip link delete hub-dummy0; fi`,
    );
  }

  /** By path: type, mode, owner, and a file's checksum or a link's target. */
  snapshotFiles(): Promise<Record<string, string>> {
    const run = (args: string[], input?: string) => this.mustAct(['exec', ...args], { input });
    // A cached file may go between the listing and its checksum.
    return waitFor(`the files of ${this.name}`, () => snapshotFiles(this.comparedFolders, this.knownSums, run), {
      timeoutMs: 300_000,
    });
  }

  private act(action: string[], options?: Input): Promise<RunResult> {
    const [command, ...args] = this.control;
    return run(command, [...args, ...action], options);
  }

  protected async mustAct(action: string[], options?: Input): Promise<string> {
    const { code, stdout, stderr } = await this.act(action, options);
    if (code !== 0) throw new Error(`${this.name}: ${action.join(' ')} exited with ${code}\n${stderr}${stdout}`.trim());
    return stdout;
  }
}
