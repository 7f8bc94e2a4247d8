import { covers, type Hold, holdOn, readHoldsIfAllowed } from '../../cluster/nodes/holds.js';
import type { KubeReader } from '../../kube/client.js';
import type { Problem } from '../../results.js';
import type { Facts } from '../facts.js';
import { heldBy } from './selection.js';

/** No node starts on a reading of the holds older than this. They are polled, since a role may not allow a watch. */
export const HOLDS_LAG_MS = 1000;

/** The holds that are placed while a run is at work. They stop even a node that the run names. */
export class LaterHolds {
  private holds: readonly Hold[];
  private reading = { askedAt: -Infinity, done: Promise.resolve() };

  constructor(
    private readonly reader: KubeReader,
    private readonly planned: Pick<Facts, 'holds' | 'places'>,
    private readonly isRevert: boolean,
  ) {
    this.holds = planned.holds;
  }

  /** Re-reads stale holds. On an error the last result stays, since no node can start without the API either. */
  refresh(lagMs = HOLDS_LAG_MS): Promise<void> {
    const take = (holds?: Hold[]): void => void (this.holds = holds ?? this.holds);
    if (Date.now() - this.reading.askedAt >= lagMs)
      this.reading = { askedAt: Date.now(), done: readHoldsIfAllowed(this.reader).then(take, () => undefined) };
    return this.reading.done;
  }

  whyHeld(node: string): Problem | undefined {
    const hold = holdOn(this.holds, node, this.poolOf(node));
    return hold && this.countOn(this.holds, node) > this.countOn(this.planned.holds, node) ? heldBy(hold) : undefined;
  }

  private countOn(holds: readonly Hold[], node: string): number {
    return holds.filter((hold) => !(this.isRevert && hold.reverts) && covers(hold, node, this.poolOf(node))).length;
  }

  private poolOf(node: string): string {
    return this.planned.places.get(node)?.pool ?? '';
  }
}
