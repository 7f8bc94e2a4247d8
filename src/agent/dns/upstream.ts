import type { AgentContext } from '../context.js';
import type { Change } from '../lan/resolver.js';
import { sandboxOf, sendSignal } from '../processes.js';
import { dnsPods } from './pods.js';

/** Restarts the DNS pod's sandbox when the host's nameservers change, since a pod copies them only at its start. */
export class Upstream {
  private stale?: { sandboxes: string[]; change: Change };

  constructor(private readonly context: AgentContext) {}

  note(change: Change): void {
    this.stale = { sandboxes: this.sandboxes(), change: this.stale?.change === 'other' ? 'other' : change };
  }

  /** A DNS pod that is serving is restarted only online, when the cluster's DNS can answer meanwhile. */
  async look({ isServing, isOnline }: { isServing: boolean; isOnline: boolean }): Promise<void> {
    const { stale } = this;
    if (!stale || (isServing && stale.change === 'other' && !isOnline)) return;
    this.stale = undefined;
    const left =
      isServing && stale.change === 'same' ? [] : this.sandboxes().filter((pid) => stale.sandboxes.includes(pid));
    if (left.length > 0) this.context.log("the DNS pod starts again, with the host's present nameservers");
    await sendSignal(this.context.run, 'KILL', left);
  }

  private sandboxes(): string[] {
    return dnsPods(this.context.config).flatMap((uid) => sandboxOf(uid) ?? []);
  }
}
