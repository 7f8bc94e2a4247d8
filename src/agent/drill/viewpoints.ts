import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Run } from '../system.js';
import { type Container, runningContainers } from './containers.js';
import type { DrilledHost } from './host.js';

type Command = Parameters<Run>[0];

/** The viewpoint of a node that has no pod to try things from. Any other is a pod's NAMESPACE/NAME. */
export const AS_HOST = 'host';

// Lays the files of the folder $0 over those in /etc, and hides the host's name cache.
const WITH_RESOLVER = `for file in "$0"/*; do mount -n --bind "$file" "/etc/\${file##*/}"; done
[ ! -d /run/nscd ] || mount -n -t tmpfs none /run/nscd
exec "$@"`;

/** Runs the host's tools from a pod's viewpoint (its network and resolver), so that the pod needs no tools. */
export class Viewpoints {
  readonly containers: readonly Container[];
  private readonly resolvers = new Map<number, Promise<string | undefined>>();

  private constructor(
    private readonly host: DrilledHost,
    private readonly folder: string,
  ) {
    this.containers = runningContainers(host);
  }

  static async during<T>(host: DrilledHost, work: (viewpoints: Viewpoints) => Promise<T>): Promise<T> {
    const folder = mkdtempSync(join(host.scratch, 'resolvers-'));
    try {
      return await work(new Viewpoints(host, folder));
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }

  /** Returns the command's output, or undefined if it fails or the pod is not running. */
  async inNetworkOf(viewpoint: string, command: Command): Promise<string | undefined> {
    if (viewpoint === AS_HOST) return this.outputOf(command);
    const pid = this.pidIn(viewpoint);
    return pid === undefined ? undefined : this.outputOf(['nsenter', `--net=/proc/${pid}/ns/net`, ...command]);
  }

  /** As `inNetworkOf`, and with the pod's resolv.conf and hosts. */
  async withResolverOf(viewpoint: string, command: Command): Promise<string | undefined> {
    const pid = this.pidIn(viewpoint);
    if (pid === undefined) return this.inNetworkOf(viewpoint, command);
    if (!this.resolvers.has(pid)) this.resolvers.set(pid, this.copyResolver(pid));
    const folder = await this.resolvers.get(pid);
    if (folder === undefined) return undefined;
    return this.inNetworkOf(viewpoint, ['unshare', '--mount', 'sh', '-ec', WITH_RESOLVER, folder, ...command]);
  }

  /** Returns the pod's addresses as one comparable string, or undefined if it is not running or has none. */
  async addressesOf(pod: string): Promise<string | undefined> {
    const listing = await this.inNetworkOf(pod, ['ip', '-o', 'address', 'show', 'scope', 'global']);
    return listing
      ?.match(/(?<=\binet6? )\S+/g)
      ?.sort()
      .join();
  }

  private pidIn(pod: string): number | undefined {
    return this.containers.find((container) => container.pod === pod)?.pid;
  }

  private async outputOf(command: Command): Promise<string | undefined> {
    const { isOk, stdout } = await this.host.run(command);
    return isOk ? stdout : undefined;
  }

  private async copyResolver(pid: number): Promise<string | undefined> {
    const folder = join(this.folder, String(pid));
    mkdirSync(folder);
    for (const file of ['resolv.conf', 'hosts']) {
      // A pod may have put a pipe or an endless file there.
      const text = await this.outputOf(['timeout', '2', 'head', '-c', '65536', `/proc/${pid}/root/etc/${file}`]);
      if (text === undefined) return undefined;
      writeFileSync(join(folder, file), text);
    }
    // The host's nsswitch.conf may send names to systemd-resolved, past the pod's resolv.conf.
    if (existsSync(join(this.host.root, 'etc/nsswitch.conf')))
      writeFileSync(join(folder, 'nsswitch.conf'), 'hosts: files dns\n');
    return folder;
  }
}
