// A plain node's watches outlast 45 s of silence, and after that it lists again. The hub notices a cut after about 20
// s.
const WORTH_A_LIST_MS = 25_000;

/** Times an outage. After a long one a compressed list is cheaper than a resumed watch, which replays every change. */
export class Outage {
  private since?: number;

  constructor(private readonly now = (): number => performance.now()) {}

  get isWorthAList(): boolean {
    return this.since !== undefined && this.now() - this.since >= WORTH_A_LIST_MS;
  }

  note(isOnline: boolean): void {
    this.since = isOnline ? undefined : (this.since ?? this.now());
  }
}
