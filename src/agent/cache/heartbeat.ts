import { join } from 'node:path';
import { stampOf } from '../system.js';
import { type HubCache, KUBELET } from './files.js';

// The hub renews the lease every 10 s.
const LASTS_MS = 30_000;

/** Whether the hub is online, at no cost to the link: it stores the node's lease each time that it has renewed it. */
export class Heartbeat {
  private readonly path: string;
  private stamp: string;
  private beatAt = -Infinity;

  constructor(
    { root, nodeName }: HubCache,
    private readonly now = (): number => performance.now(),
  ) {
    this.path = join(root, KUBELET, 'leases.v1.coordination.k8s.io/kube-node-lease', nodeName);
    this.stamp = stampOf(this.path);
  }

  get isOnline(): boolean {
    return this.now() - this.beatAt < LASTS_MS;
  }

  /** Gives whether it has beaten since the last look. */
  look(): boolean {
    const before = this.stamp;
    this.stamp = stampOf(this.path);
    const hasBeaten = this.stamp !== '' && this.stamp !== before;
    if (hasBeaten) this.beatAt = this.now();
    return hasBeaten;
  }

  /** A lease that the agent itself has put back is no heartbeat. */
  ignoreChange(): void {
    this.stamp = stampOf(this.path);
  }
}
