import { existsSync } from 'node:fs';
import type { AgentContext } from '../context.js';
import { PROGRAMS, SITE_STATE } from '../paths.js';
import { type Containerd, NOT_CONTAINERD, readContainerd } from '../daemons/containerd.js';
import { CniHook } from './hook.js';
import { CNI_RESULTS, MEMORIES, Memories } from './memories.js';

/** Remembers each pod's addresses, and keeps the hook in place that gives them back after a reboot. */
export class AddressKeeper {
  private readonly hook: CniHook;
  private readonly memories = new Memories(MEMORIES);
  private runtime?: Containerd | 'other-runtime';

  constructor(private readonly context: AgentContext) {
    this.hook = new CniHook(
      { home: context.home, stateFolder: SITE_STATE, ownPlugins: `${PROGRAMS}/cni`, hubCache: context.config.hubCache },
      context.run,
    );
  }

  /** Why this host cannot keep its pods' addresses. */
  get gap(): string {
    return typeof this.runtime === 'object' ? this.hook.gap : NOT_CONTAINERD;
  }

  async look(isNewRound: boolean): Promise<void> {
    const { config, run } = this.context;
    if (!config.features.has('keep-pod-ips')) return;
    const isStale =
      typeof this.runtime === 'object' ? !existsSync(`/proc/${this.runtime.pid}`) : !this.runtime || isNewRound;
    if (isStale) this.runtime = await readContainerd(run);
    if (this.runtime === 'other-runtime') return this.hook.remove();
    if (!this.runtime) return;
    await this.hook.follow(this.runtime, isStale || isNewRound);
    if (this.hook.isInstalled) this.memories.noteRunning(CNI_RESULTS, this.runtime.tasks);
    if (isNewRound) this.memories.forgetDeparted(config.kubeletRoot);
  }
}
