import type { Node } from '../../kube/types.js';
import type { AgentContext } from '../context.js';
import { pidsOf, sendSignal } from '../processes.js';
import { readText } from '../system.js';

const PUBLIC_IP = 'flannel.alpha.coreos.com/public-ip';

/** Returns flannel's public IP if this host no longer has it, and the Node already has the new address. */
export function staleAddressOf(node: Node | undefined, addresses: readonly string[]): string | undefined {
  const { [PUBLIC_IP]: told, [`${PUBLIC_IP}-overwrite`]: fixed } = node?.metadata.annotations ?? {};
  const isNodeCurrent = node?.status?.addresses?.some(({ address }) => addresses.includes(address));
  return told && !fixed && isNodeCurrent && !addresses.includes(told) ? told : undefined;
}

/**
 * Restarts flanneld when its public IP is stale. It writes that only at startup, and offline the hub drops the write.
 */
export class FlannelWatchdog {
  private restartedFor?: string;

  constructor(private readonly context: Pick<AgentContext, 'run' | 'log'>) {}

  /** Call only while the node is online. */
  async look(node: Node | undefined, addresses: readonly string[]): Promise<void> {
    const stale = staleAddressOf(node, addresses);
    if (stale === this.restartedFor) return;
    // Behind NAT, an operator gives flanneld an address that the host does not have.
    const hasExplicitIp = (pid: string): boolean =>
      ['cmdline', 'environ'].some((file) => /public[-_]ip/i.test(readText(`/proc/${pid}/${file}`) ?? ''));
    const pids = stale ? pidsOf('flanneld').filter((pid) => !hasExplicitIp(pid)) : [];
    this.restartedFor = stale;
    if (pids.length > 0)
      this.context.log(`this host no longer has the address ${stale ?? ''}, so flanneld starts again`);
    await sendSignal(this.context.run, 'TERM', pids);
  }
}
