import { existsSync } from 'node:fs';
import { TUNNEL_AGENT } from '../../releases/keys.js';
import type { AgentContext } from '../context.js';
import { linkOf, namesIn, pidsOf, sendSignal } from '../processes.js';

// The tunnel's server pings an idle connection every 10 s, and hangs up 5 s later.
const SILENT_FOR_MS = 30_000;

/** OpenYurt's tunnel agent never writes to an idle connection, and so does not learn that an outage has ended it. */
export class TunnelWatch {
  private pid?: string;

  constructor(private readonly context: AgentContext) {}

  /** Only for a node that is online, where the new tunnel agent will not crash and be backed off. */
  async look(): Promise<void> {
    const { config, run, log } = this.context;
    if (!namesIn(config.podLogs).some((name) => name.startsWith(`kube-system_${TUNNEL_AGENT}-`))) return;
    if (!this.pid || !existsSync(`/proc/${this.pid}`)) [this.pid] = pidsOf(TUNNEL_AGENT);
    const { pid } = this;
    if (!pid) return;
    const sockets = namesIn(`/proc/${pid}/fd`).flatMap((fd) => linkOf(`/proc/${pid}/fd/${fd}`) ?? []);
    const { stdout } = await run(['ss', '--tcp', '--numeric', '--info', '--extended', 'state', 'established']);
    if (!hasDeadConnection(stdout, sockets, config.apiService)) return;
    log("the tunnel's server has fallen silent, so the tunnel agent starts again");
    await sendSignal(run, 'TERM', [pid]);
  }
}

/** `listing` is what ss prints. The program's other connections lead to the hub and the kubelet, and may well be idle. */
export function hasDeadConnection(listing: string, sockets: readonly string[], apiService: string): boolean {
  const silences = [...listing.matchAll(/^\d+ +\d+ +(\S+):\d+ +((\S+):\d+) .*\bino:(\d+).*\n(.*)/gm)].flatMap(
    ([, local, peer, host = '', inode = '', details = '']) => {
      const isNear = peer === apiService || host === local || /^(127\.|169\.254\.|\[::1])/.test(host);
      return isNear || !sockets.includes(`socket:[${inode}]`)
        ? []
        : [Number(/\blastrcv:(\d+)/.exec(details)?.[1] ?? 0)];
    },
  );
  return silences.length > 0 && Math.min(...silences) > SILENT_FOR_MS;
}
