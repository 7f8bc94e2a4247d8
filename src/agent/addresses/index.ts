import { existsSync } from 'node:fs';
import type { AgentContext } from '../context.js';
import { type Containerd, NOT_CONTAINERD, readContainerd } from '../daemons/containerd.js';
import { PROGRAMS, SITE_STATE } from '../paths.js';
import { CniHook } from './hook.js';
import { ADDRESS_RECORDS, AddressRecords, CNI_RESULTS } from './records.js';

/** Records each pod's addresses, and maintains the CNI hook that reassigns them after a reboot. */
export class AddressKeeper {
  private readonly hook: CniHook;
  private readonly records = new AddressRecords(ADDRESS_RECORDS);
  private runtime?: Containerd | 'other-runtime';

  constructor(private readonly context: AgentContext) {
    this.hook = new CniHook(
      { home: context.home, stateFolder: SITE_STATE, ownPlugins: `${PROGRAMS}/cni`, hubCache: context.config.hubCache },
      context.run,
    );
  }

  /** Why this host cannot keep its pods' addresses. */
  get whyUnsupported(): string {
    return typeof this.runtime === 'object' ? this.hook.whyUnsupported : NOT_CONTAINERD;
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
    if (this.hook.isInstalled) this.records.noteRunning(CNI_RESULTS, this.runtime.tasks);
    if (isNewRound) this.records.forgetDeparted(config.kubeletRoot);
  }
}
