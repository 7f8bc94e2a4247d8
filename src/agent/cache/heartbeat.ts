import { join } from 'node:path';
import { stampOf } from '../system.js';
import { type HubCache, KUBELET } from './files.js';

// The hub renews the lease every 10 s.
const LASTS_MS = 30_000;

/** Tells whether the hub is online, with no traffic: the hub rewrites the node's cached Lease at each renewal. */
export class Heartbeat {
  private readonly path: string;
  private stamp: string;
  private renewedAt = -Infinity;

  constructor(
    { root, nodeName }: HubCache,
    private readonly now = (): number => performance.now(),
  ) {
    this.path = join(root, KUBELET, 'leases.v1.coordination.k8s.io/kube-node-lease', nodeName);
    this.stamp = stampOf(this.path);
  }

  get isOnline(): boolean {
    return this.now() - this.renewedAt < LASTS_MS;
  }

  /** Returns whether the Lease has been renewed since the last call. */
  look(): boolean {
    const before = this.stamp;
    this.stamp = stampOf(this.path);
    const wasRenewed = this.stamp !== '' && this.stamp !== before;
    if (wasRenewed) this.renewedAt = this.now();
    return wasRenewed;
  }

  /** Ignores the Lease file's last change, since a Lease that the agent has restored is not a renewal. */
  ignoreChange(): void {
    this.stamp = stampOf(this.path);
  }
}
