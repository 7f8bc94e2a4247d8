import type { AgentContext } from './context.js';
import type { KubeProxyWatchdog } from './daemons/kube-proxy.js';
import { listTables } from './ruleset.js';

// In iptables mode kube-proxy notices a flush within 30 s. In nftables mode it is restarted, which may take longer.
const SWEEP_FOR_MS = 90_000;

/** Repairs what a firewall's flush of all rules has broken. */
export class FlushRepair {
  private sweepUntil = 0;

  constructor(
    private readonly context: Pick<AgentContext, 'ruleset' | 'run'>,
    private readonly kubeProxy: Pick<KubeProxyWatchdog, 'look'>,
    private readonly isServiceAddress: (address: string) => boolean,
    private readonly now = (): number => performance.now(),
  ) {}

  /** Restores the agent's tables and kube-proxy's. Returns nft's error message, or an empty string. */
  async repair(): Promise<string> {
    const { ruleset, run } = this.context;
    const tables = await listTables(run);
    if (ruleset.lacksAny(tables)) this.sweepUntil = this.now() + SWEEP_FOR_MS;
    const errorText = await ruleset.repair(tables);
    await this.kubeProxy.look(tables);
    return errorText;
  }

  /**
   * Deletes the conntrack entries of calls that were made after the agent's tables were back and before kube-proxy's.
   * Such an entry has no NAT and lasts two minutes, so a later call from the same port would never reach its Service.
   */
  async sweep(): Promise<void> {
    if (this.now() >= this.sweepUntil) return;
    const { run } = this.context;
    const unanswered = ['-p', 'tcp', '--state', 'SYN_SENT'];
    const { stdout } = await run(['conntrack', '-L', ...unanswered]);
    const withoutNat = [...stdout.matchAll(/ dst=(\S+) .* src=\1 /g)].map(([, address = '']) => address);
    for (const address of [...new Set(withoutNat)].filter(this.isServiceAddress))
      await run(['conntrack', '-D', ...unanswered, '--orig-dst', address, '--reply-src', address]);
  }
}
