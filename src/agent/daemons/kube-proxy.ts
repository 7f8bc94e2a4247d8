import type { AgentContext } from '../context.js';
import { pidsOf, sendSignal } from '../processes.js';

const TABLES = ['ip kube-proxy', 'ip6 kube-proxy'];
// A firewall may flush again before the next check. A kube-proxy that was switched to iptables never has the table.
const MOST_RESTARTS_IN_A_ROW = 3;

/**
 * In nftables mode kube-proxy notices that a firewall has flushed its table only when a Service changes, or after an
 * hour. Offline no Service changes, so it is restarted.
 */
export class KubeProxyWatchdog {
  /** The processes that had their table at the last check, or have had the time since then to write it. */
  private owners: string[] = [];
  private restarts = 0;

  constructor(
    private readonly context: Pick<AgentContext, 'run' | 'log'>,
    private readonly findProcesses = (): string[] => pidsOf('kube-proxy'),
  ) {}

  async look(tables: readonly string[]): Promise<void> {
    const before = this.owners;
    const hasTable = TABLES.some((name) => tables.includes(name));
    if (hasTable) this.restarts = 0;
    const isAwaited = this.restarts > 0 && this.restarts < MOST_RESTARTS_IN_A_ROW;
    const running = hasTable || isAwaited || before.length > 0 ? this.findProcesses() : [];
    const flushed = hasTable ? [] : running.filter((pid) => before.includes(pid));
    this.owners = flushed.length === 0 && (hasTable || isAwaited) ? running : [];
    if (flushed.length === 0) return;
    this.restarts++;
    this.context.log("kube-proxy's nftables table is gone, so kube-proxy starts again");
    await sendSignal(this.context.run, 'TERM', flushed);
  }
}
