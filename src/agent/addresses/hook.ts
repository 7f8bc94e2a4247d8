import { existsSync, rmSync } from 'node:fs';
import { basename, dirname, extname } from 'node:path';
import { pause } from '../../async.js';
import type { Containerd } from '../daemons/containerd.js';
import { namesIn } from '../processes.js';
import { readText, type Run, writeFileAtomic } from '../system.js';
import {
  type CniConfig,
  findCniConfig,
  mainPlugins,
  OWN_CONFIG,
  pluginTypes,
  whyNotHookable,
  withWrapper,
} from './cni-config.js';
import { calicoIpamScript, hostLocalScript, wrapperScript } from './scripts.js';

// The runtime reads its configuration a moment after a change, and until then calls the plugin that it named.
const RUNTIME_REREADS_MS = 1000;

/** The folders that the CNI hook reads and writes. */
export interface HookPlaces {
  /** The generation's folder with the agent's programs. */
  home: string;
  stateFolder: string;
  ownPlugins: string;
  hubCache: string;
}

/**
 * Puts the agent's address program in front of the IPAM plugin, and edits no file of the CNI's, which rewrites its own
 * at every start. A copy of its configuration sorts first, and names a wrapper in place of its plugin. So each piece
 * that goes missing leaves the network as it was.
 */
export class CniHook {
  /** Why this host cannot have the hook. Empty if it can. */
  whyUnsupported = '';
  /**
   * Lists the paths of the config copy and the wrapper, one per line, before they are written. The servant reads it.
   */
  private readonly hooksFile: string;
  /** Lists plugins that another installer added to the copy. It would add them again, so the hook then stays off. */
  private readonly gaveWayFile: string;
  private installed?: { copy: string; wrapper: string; text: string };
  private seen?: string;

  constructor(
    private readonly places: HookPlaces,
    private readonly run: Run,
  ) {
    this.hooksFile = `${places.stateFolder}/hooks`;
    this.gaveWayFile = `${places.stateFolder}/gave-way`;
  }

  get isInstalled(): boolean {
    return this.installed !== undefined;
  }

  /** Keeps the hook in sync with the CNI's configuration. Unless `isForced`, it acts only after a change. */
  async follow(runtime: Containerd, isForced: boolean): Promise<void> {
    const config = findCniConfig(runtime.confDir);
    const state = (): string =>
      JSON.stringify([config, this.installed && [readText(this.installed.copy), existsSync(this.installed.wrapper)]]);
    if (!isForced && state() === this.seen) return;
    this.noteAddedPlugins();
    const intruder = readText(this.gaveWayFile)?.trim();
    this.whyUnsupported =
      runtime.whyUnsupported ??
      (intruder && `the installer of ${intruder} edits the CNI's first file`) ??
      (config && whyNotHookable(config)) ??
      '';
    if (config && !this.whyUnsupported && !(await this.install(config, runtime).catch(() => false)))
      this.whyUnsupported = `a plugin cannot be added in ${runtime.binDirs.join(' ')}, or its configuration in ${runtime.confDir}`;
    if (this.whyUnsupported || !config) await this.remove();
    this.seen = state();
  }

  async remove(): Promise<void> {
    this.installed = undefined;
    const [copy, wrapper] = readText(this.hooksFile)?.split('\n') ?? [];
    if (!copy || !wrapper) return;
    rmSync(copy, { force: true });
    await pause(RUNTIME_REREADS_MS);
    // Multus copies the first file into its own. The wrapper by itself only runs the real plugin, so it can stay for
    // that.
    const isNamed = namesIn(dirname(copy)).some((name) =>
      readText(`${dirname(copy)}/${name}`)?.includes(`"${basename(wrapper)}"`),
    );
    for (const path of [...(isNamed ? [] : [wrapper]), this.places.ownPlugins, this.hooksFile])
      rmSync(path, { recursive: true, force: true });
  }

  private noteAddedPlugins(): void {
    if (!this.installed) return;
    const own = pluginTypes(this.installed.text);
    const added = pluginTypes(readText(this.installed.copy) ?? '').filter((type) => !own.includes(type));
    if (added.length > 0) writeFileAtomic(this.gaveWayFile, `${added.join(' ')}\n`);
  }

  /** Writes the config copy last, once the plugins that it names are known to run. */
  private async install({ name, text }: CniConfig, { confDir, binDirs }: Containerd): Promise<boolean> {
    const plugin = mainPlugins(text)
      .flatMap((type) => binDirs.map((folder) => `${folder}/${type}`))
      .find(existsSync);
    if (plugin === undefined) return false;
    const { home, ownPlugins, hubCache } = this.places;
    const [folder, type] = [dirname(plugin), basename(plugin)];
    const wanted = {
      copy: `${confDir}/${OWN_CONFIG}${extname(name)}`,
      wrapper: `${folder}/yurtctl-${type}`,
      text: withWrapper(text, type),
    };
    const hooks = `${wanted.copy}\n${wanted.wrapper}\n`;
    if (readText(this.hooksFile) !== hooks) await this.remove();
    writeFileAtomic(this.hooksFile, hooks);
    writeFileAtomic(`${ownPlugins}/host-local`, hostLocalScript(home, ownPlugins), 0o755);
    if (pluginTypes(text).includes('calico-ipam'))
      writeFileAtomic(`${ownPlugins}/calico-ipam`, calicoIpamScript(home, ownPlugins, hubCache), 0o755);
    const script = wrapperScript(plugin, ownPlugins, type === 'flannel' && !text.includes('subnetFile'));
    const isProved = this.installed !== undefined && readText(wanted.wrapper) === script;
    writeFileAtomic(wanted.wrapper, script, 0o755);
    const askVersion = ['env', 'CNI_COMMAND=VERSION', `CNI_PATH=${folder}`, wanted.wrapper] as const;
    if (!isProved && !(await this.run(askVersion, '{"cniVersion":"0.3.1"}')).isOk) return false;
    // A CNI's configuration may hold a token.
    writeFileAtomic(wanted.copy, wanted.text, 0o600);
    this.installed = wanted;
    return true;
  }
}
