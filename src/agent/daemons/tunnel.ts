import { existsSync } from 'node:fs';
import { podPath } from '../../kube/paths.js';
import { NAMESPACE, TUNNEL_AGENT } from '../../releases/keys.js';
import type { HubCache } from '../cache/files.js';
import type { AgentContext } from '../context.js';
import { linkOf, namesIn, pidsOf, sendSignal } from '../processes.js';

// The tunnel's server pings an idle connection every 10 s, and hangs up 5 s later.
const SILENT_FOR_MS = 30_000;
const JUST_BACK_MS = 120_000;
const POD_LOGS = new RegExp(`^${NAMESPACE}_(${TUNNEL_AGENT}-\\w+)_[^_]+$`);

/** Restarts OpenYurt's tunnel agent, which never writes to an idle connection and so misses that an outage ended it. */
export class TunnelWatchdog {
  private pid?: string;
  private offlineAt = -Infinity;
  private isReplaced = false;

  constructor(
    private readonly context: AgentContext,
    private readonly cache: HubCache,
  ) {}

  /** Does nothing offline, where a restarted tunnel agent would only crash. */
  async look(isOnline: boolean): Promise<void> {
    if (!isOnline) [this.offlineAt, this.isReplaced] = [performance.now(), false];
    const pods = namesIn(this.context.config.podLogs).flatMap((folder) => POD_LOGS.exec(folder)?.[1] ?? []);
    if (!isOnline || pods.length === 0) return;
    const isJustBack = performance.now() - this.offlineAt < JUST_BACK_MS;
    if (isJustBack && !this.isReplaced) for (const name of pods) await this.replaceIfBackedOff(name);
    await this.restartIfSilent();
  }

  /** Deletes a tunnel pod in CrashLoopBackOff, which may last five minutes. Its DaemonSet replaces it at once. */
  private async replaceIfBackedOff(name: string): Promise<void> {
    const [status] = this.cache.pod(`${NAMESPACE}/${name}`)?.status?.containerStatuses ?? [];
    if (status?.state?.waiting?.reason !== 'CrashLoopBackOff') return;
    const { isFromCloud } = await this.context.hub.ask({
      method: 'DELETE',
      path: podPath({ namespace: NAMESPACE, name }),
    });
    this.isReplaced = isFromCloud;
    if (isFromCloud) this.context.log(`deleted ${name}, so that it need not wait out its CrashLoopBackOff`);
  }

  private async restartIfSilent(): Promise<void> {
    const { config, run, log } = this.context;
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

/** `listing` is the output of ss. Connections to the hub and the kubelet are ignored, since they may well be idle. */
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
