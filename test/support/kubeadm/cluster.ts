import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { run, type RunOptions, type RunResult } from '../run.js';
import { openApiSocket } from './api-socket.js';
import { readAuditEvents, type AuditEvent } from './audit.js';
import type { BaseLayers } from './base-layers.js';
import { collectDiagnostics } from './diagnostics.js';
import { Host } from './host.js';
import { ImageStore } from './image-store.js';
import { TEST_IMAGES, type OpenYurtPrograms } from './images.js';
import type { Versions } from './kubeadm.js';
import { type Sandbox, cpuShareOf, setCpuShare } from './sandbox.js';

export class KubeadmCluster {
  readonly hub: 'real' | 'stand-in';
  readonly hasTunnel: boolean;
  /** `client` adds curl to `busybox`. */
  readonly images = TEST_IMAGES;
  /** The path of an administrator's kubeconfig, which works through run(). */
  readonly kubeconfig: string;
  readonly controlPlane: Host;
  readonly workers: Host[];
  /** The control plane, then the workers. */
  readonly hosts: Host[];
  /** The start of a kubectl command line, for run(). */
  readonly kubectlCommand: [string, ...string[]];
  /** Set while the cluster starts. */
  baseLayers?: BaseLayers;
  versions?: Versions;
  private apiSocket?: ReturnType<typeof openApiSocket>;

  constructor(
    readonly sandbox: Sandbox,
    openYurt: OpenYurtPrograms,
    workerNames: string[],
    Worker = Host,
  ) {
    this.hub = openYurt.hub;
    this.hasTunnel = openYurt.hasTunnel;
    this.controlPlane = new Host(sandbox, 0, 'control-plane');
    this.workers = workerNames.map((name, index) => new Worker(sandbox, index + 1, name));
    this.hosts = [this.controlPlane, ...this.workers];
    this.kubeconfig = join(this.controlPlane.dir, 'disk/etc/kubernetes/admin.conf');
    this.kubectlCommand = [
      join(sandbox.dir, 'kubernetes/kubectl'),
      `--kubeconfig=${this.kubeconfig}`,
      `--cache-dir=${join(sandbox.dir, 'kubectl-cache')}`,
    ];
  }

  /** Runs a program of this machine on the cluster's network, where it reaches the API server and nothing outside. */
  run(command: string, args: readonly string[] = [], options?: RunOptions): Promise<RunResult> {
    const [enter, ...enterArgs] = this.sandbox.enter;
    return run(enter, [...enterArgs, command, ...args], options);
  }

  /** Gives kubectl's stdout, or throws if it fails. */
  kubectl(...args: string[]): Promise<string> {
    return this.mustKubectl(args);
  }

  async apply(...items: object[]): Promise<void> {
    await this.mustKubectl(['apply', '--filename=-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
  }

  async getJson(apiPath: string) {
    const read = await (this.apiSocket ??= openApiSocket(this.sandbox, this.kubectlCommand));
    return JSON.parse(await read(apiPath));
  }

  /** Gives an image one more name on every host. Both names must be in full, with registry and tag. */
  async addImage(newName: string, fromName: string): Promise<void> {
    const tag = ['--namespace', 'k8s.io', 'images', 'tag', '--force', fromName, newName];
    for (const host of this.hosts) {
      const { code, stderr } = await host.exec('ctr', tag);
      if (code !== 0) throw new Error(`${host.name}: cannot tag ${fromName} as ${newName}: ${stderr.trim()}`);
    }
  }

  /** Gives every worker an image like the hub's, with this as its program. */
  async addHubImage(name: string, program: string | Buffer): Promise<void> {
    const store = new ImageStore(join(this.sandbox.dir, 'images'));
    const source = join(this.sandbox.dir, 'yurthub');
    await writeFile(source, program);
    const layers = [this.baseLayers!.busybox, await store.programLayer(source)];
    for (const host of this.workers) await store.load(host, [{ name, layers }]);
  }

  /** Gives every host an image with a shell, iptables and these programs of this machine, by their path in it. */
  async addProgramImage(name: string, programs: Record<string, string>): Promise<void> {
    const store = new ImageStore(join(this.sandbox.dir, 'images'));
    const { busybox, libc, netfilter } = this.baseLayers!;
    const own = await Promise.all(Object.entries(programs).map(([path, source]) => store.programLayer(source, path)));
    for (const host of this.hosts) await store.load(host, [{ name, layers: [busybox, libc, netfilter, ...own] }]);
  }

  /** Doubles its share of a busy CPU, for tests in which a sound program must beat a short deadline. */
  favour(): Promise<void> {
    return setCpuShare(this.sandbox, 2 * cpuShareOf(this.hosts.length));
  }

  /** Cuts or restores the uplink of these workers as one site: they still reach each other. Packets just vanish. */
  async setSiteLink(up: boolean, members = this.workers): Promise<void> {
    const site = `{ ${members.flatMap(({ address, podSubnet }) => [address, podSubnet]).join(', ')} }`;
    // Each site has its own table, so that two can be dark at once. A host that has rebooted has none.
    const table = `table ip site-cut-${members[0].name}`;
    const cut = `${table} {
      chain in { type filter hook prerouting priority raw; ip saddr ${site} drop; }
      chain out { type filter hook postrouting priority filter; ip daddr ${site} drop; }
    }`;
    const outside = this.hosts.filter((host) => !members.includes(host));
    const input = `${up ? `add ${table}; delete ${table}` : cut}\n`;
    await Promise.all(outside.map((host) => host.sh('nft --file -', { input })));
  }

  auditEvents(): Promise<AuditEvent[]> {
    return readAuditEvents(this.controlPlane);
  }

  diagnostics(): Promise<string> {
    return collectDiagnostics((args) => this.tryKubectl(args), this.hosts);
  }

  stop(): Promise<void> {
    return this.sandbox.close();
  }

  private tryKubectl(args: string[], input?: string): Promise<RunResult> {
    const [kubectl, ...flags] = this.kubectlCommand;
    return this.run(kubectl, [...flags, ...args], { input });
  }

  private async mustKubectl(args: string[], input?: string): Promise<string> {
    const { code, stdout, stderr } = await this.tryKubectl(args, input);
    if (code !== 0) throw new Error(`kubectl ${args.join(' ')} exited with ${code}\n${stderr}${stdout}`.trim());
    return stdout;
  }
}
