import type { OutageSpan } from '../../cluster/nodes/outage-record.js';
import { groupBy } from '../../collections.js';

// The kubelet waits at most five minutes between the starts of a container.
const LONGEST_JOINED_PAUSE = 900;

const keyOf = ({ kind, name = '' }: Pick<OutageSpan, 'kind' | 'name'>): string => `${kind} ${name}`;

/** The spans of a host's outages, oldest first, within the room that its record has. */
export class Spans {
  constructor(
    public all: OutageSpan[],
    public completeSince?: number,
  ) {}

  open(kind?: OutageSpan['kind']): OutageSpan[] {
    return this.all.filter((span) => span.to === undefined && span.kind === (kind ?? span.kind));
  }

  begin(span: OutageSpan): void {
    if (span.to !== undefined || !this.open().some((other) => keyOf(other) === keyOf(span))) this.all.push(span);
  }

  end(span: OutageSpan, at: number): void {
    span.to = Math.max(at, span.from);
  }

  /** Corrects the times since `since`, which a wrong clock gave. */
  shift(since: number, by: number): void {
    const moved = (at: number): number => (at >= since ? Math.max(at + by, 0) : at);
    for (const span of this.all) {
      span.from = moved(span.from);
      if (span.to !== undefined) span.to = Math.max(moved(span.to), span.from);
    }
  }

  /** Fits the spans into `room` characters. Merges a Service's spans first, so a crashing pod displaces no outage. */
  trim(room: number): void {
    while (JSON.stringify(this.all).length > room) if (!this.joinClosest()) this.dropOldest();
  }

  private joinClosest(): boolean {
    const pairs = groupBy(this.all, keyOf).flatMap(([, same]) =>
      same.slice(1).map((later, index) => {
        const earlier = same[index] as OutageSpan;
        return { earlier, later, pause: Math.max(later.from - (earlier.to ?? later.from), 0) };
      }),
    );
    const [closest] = pairs
      .filter(({ later, pause }) => later.kind === 'service' && pause <= LONGEST_JOINED_PAUSE)
      .sort((a, b) => a.pause - b.pause);
    if (!closest) return false;
    const { earlier, later, pause } = closest;
    Object.assign(earlier, { to: later.to, pauses: (earlier.pauses ?? 0) + pause + (later.pauses ?? 0) });
    this.all = this.all.filter((span) => span !== later);
    return true;
  }

  /** Drops the oldest span. An outage's `service` spans go before the outage itself. */
  private dropOldest(): void {
    const endOf = ({ to = Number.MAX_SAFE_INTEGER, kind }: OutageSpan): number =>
      to - (kind === 'service' ? LONGEST_JOINED_PAUSE : 0);
    const [oldest] = this.all.toSorted((a, b) => endOf(a) - endOf(b));
    this.completeSince = Math.max(this.completeSince ?? 0, oldest?.to ?? oldest?.from ?? 0);
    this.all = this.all.filter((span) => span !== oldest);
  }
}
