import { restartKubelet } from '../daemons/kubelet.js';
import type { Log, Run } from '../system.js';
import type { StuckPods } from './stuck.js';

const FIRST_PAUSE_MS = 60_000;
const LONGEST_PAUSE_MS = 15 * 60_000;

/** What is checked and repaired before the kubelet is restarted. */
export interface Remedies {
  disksHaveRoom: () => Promise<boolean>;
  restoreImages: () => Promise<void>;
}

/**
 * Restarts the kubelet to rerun pods that it evicted offline. Only then does it list them from the cache, as they were.
 */
export class PodRestarter {
  private restartedAt = -Infinity;
  private pauseMs = 0;

  constructor(
    private readonly stuck: StuckPods,
    private readonly remedies: Remedies,
    private readonly host: { run: Run; log: Log },
    private readonly now = (): number => performance.now(),
  ) {}

  async look(): Promise<void> {
    const sinceMs = this.now() - this.restartedAt;
    if (this.stuck.names().length === 0 || sinceMs < this.pauseMs) return;
    // A kubelet that starts under pressure rejects the pods that still run.
    if (this.stuck.pressures().some((kind) => kind !== 'DiskPressure')) return;
    if (!(await this.remedies.disksHaveRoom())) return;
    await this.remedies.restoreImages();
    const names = this.stuck.names();
    if (names.length === 0) return;
    if (!(await restartKubelet(this.host.run))) return;
    this.host.log(`restarted the kubelet, so that these pods start again offline: ${names.join(', ')}`);
    const isRelapse = sinceMs < 2 * LONGEST_PAUSE_MS;
    this.pauseMs = isRelapse ? Math.min(2 * this.pauseMs, LONGEST_PAUSE_MS) : FIRST_PAUSE_MS;
    this.restartedAt = this.now();
  }
}
