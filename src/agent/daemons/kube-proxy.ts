import type { AgentContext } from '../context.js';
import { pidsOf, sendSignal } from '../processes.js';

const TABLES = ['ip kube-proxy', 'ip6 kube-proxy'];

/**
 * In nftables mode kube-proxy notices that a firewall has flushed its table only when a Service changes, or after an
 * hour. Offline no Service changes, so it is restarted.
 */
export class KubeProxyWatchdog {
  /** The processes that had their table at the last check. */
  private owners: string[] = [];

  constructor(
    private readonly context: Pick<AgentContext, 'run' | 'log'>,
    private readonly findProcesses = (): string[] => pidsOf('kube-proxy'),
  ) {}

  async look(tables: readonly string[]): Promise<void> {
    const before = this.owners;
    const hasTable = TABLES.some((name) => tables.includes(name));
    this.owners = hasTable ? this.findProcesses() : [];
    if (hasTable || before.length === 0) return;
    const flushed = this.findProcesses().filter((pid) => before.includes(pid));
    if (flushed.length > 0) this.context.log("kube-proxy's nftables table is gone, so kube-proxy starts again");
    await sendSignal(this.context.run, 'TERM', flushed);
  }
}
