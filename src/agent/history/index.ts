import { statSync, utimesSync } from 'node:fs';
import * as v from 'valibot';
import {
  LONGEST_RECORD,
  type OutageRecord,
  OUTAGES_FORMAT,
  type OutageSpan,
  spanSchema,
} from '../../cluster/nodes/outage-record.js';
import { shortHash } from '../../hash.js';
import type { ServiceAtSite } from '../endpoints/table.js';
import { StateFile } from '../state-file.js';
import { writeFileAtomic } from '../system.js';
import { Spans } from './spans.js';

// Times are in seconds. The hub renews the Lease every 10, so a cut came about 5 after the last renewal.
const HALF_LEASE_INTERVAL = 5;
const PROBES_AFTER = 14;
const OFFLINE_AFTER = 20;
const POLL_INTERVAL = 4;
// The record is sent once the site has been stable this long, so that one write covers the whole outage.
const REPORTS_AFTER = 10;
const REPORTS_OPEN_SPANS_AFTER = 120;
const CLOCK_TOLERANCE = 2;

const stored = v.object({
  spans: v.array(spanSchema),
  completeSince: v.optional(v.number()),
  /** The digest of the spans as the Node has them. */
  told: v.optional(v.string()),
});
const clock = v.object({ offset: v.number(), unsureSince: v.optional(v.number()) });

export interface HistoryLinks {
  /** Seconds that never jump, and outlast a restart of the agent. */
  uptime: () => number;
  wallClock: () => number;
  /** Whether the hub has renewed the lease since this was last asked. */
  hasBeaten: () => boolean;
  isHubReady: () => Promise<boolean>;
  /** Returns the API server's time, or undefined if it does not answer. */
  serverTime: () => Promise<number | undefined>;
  /** Whether each peer's host runs, if known. Returns undefined with --no-readiness-keeper. */
  peers: () => ReadonlyMap<string, boolean | undefined> | undefined;
  /** Returns undefined until the agent serves EndpointSlices. */
  services: () => ReadonlyMap<string, ServiceAtSite> | undefined;
  /** Writes the Node's annotation. Returns whether the API server accepted it. */
  annotate: (text: string) => Promise<boolean>;
}

/** Keeps the host's outages on its disk, and puts them on its Node when each is over. */
export class History {
  readonly spans: Spans;
  private readonly stateFile: StateFile<v.InferOutput<typeof stored>>;
  private readonly clockFile: StateFile<v.InferOutput<typeof clock>>;
  private readonly clock: v.InferOutput<typeof clock>;
  /** An empty file whose time tells, after a boot, when the power went. */
  private readonly alivePath: string;
  private told: string;
  private saved = '';
  /** This time and the four below are by `links.uptime`. */
  private heardAt: number;
  private probedAt = -Infinity;
  private markedAt = -Infinity;
  private changedAt = -Infinity;
  private unreportedSince?: number;
  /** By Service: since when it has had no ready endpoint, outage or not. */
  private readonly downSince = new Map<string, number>();
  /** The `host` outage that ended with this boot. Kept until the uplink's state is known. */
  private powerCut?: OutageSpan;
  private bootedAt?: number;
  private isClockDue = true;

  constructor(
    { stateFolder, memoryFolder, isBoot }: { stateFolder: string; memoryFolder: string; isBoot: boolean },
    private readonly links: HistoryLinks,
  ) {
    this.stateFile = new StateFile(`${stateFolder}/outages.json`, stored);
    this.clockFile = new StateFile(`${memoryFolder}/clock.json`, clock);
    this.alivePath = `${stateFolder}/alive`;
    const { spans = [], completeSince, told = shortHash([]) } = this.stateFile.read() ?? {};
    [this.spans, this.told, this.heardAt] = [new Spans(spans, completeSince), told, links.uptime()];
    const aliveAt = Math.floor((statSync(this.alivePath, { throwIfNoEntry: false })?.mtimeMs ?? 0) / 1000);
    // A box with no clock battery boots in the past.
    const startedAt = Math.max(Math.floor(links.wallClock()), aliveAt + 1);
    this.clock = this.clockFile.read() ?? { offset: startedAt - links.uptime(), unsureSince: startedAt };
    this.clockFile.write(this.clock);
    if (!isBoot || aliveAt === 0) return;
    this.bootedAt = links.uptime();
    this.spans.begin((this.powerCut = { kind: 'host', from: aliveAt, to: startedAt }));
  }

  /** Checks the uplink. Call once a second. */
  async look(): Promise<void> {
    const { links } = this;
    this.markAlive();
    // Offline a probe decides, since the agent itself may put back a lease that a power cut has truncated.
    if (links.hasBeaten() && !this.isOffline && !this.powerCut) this.heardAt = links.uptime();
    if (
      links.uptime() - this.probedAt >= POLL_INTERVAL &&
      (this.isSilent(PROBES_AFTER) || this.isOffline || this.isClockDue)
    )
      await this.probe();
  }

  /** Checks peers and Services. Call once a second, apart from `look`, whose probe may take several. */
  lookAtSite(): void {
    const now = this.timeOf(this.links.uptime());
    const peers = this.links.peers() ?? new Map<string, boolean | undefined>();
    for (const [name, runs] of peers) if (runs === false) this.spans.begin({ kind: 'peer', name, from: now });
    for (const span of this.spans.open('peer'))
      if (peers.get(span.name ?? '') ?? !peers.has(span.name ?? '')) this.spans.end(span, now);
    this.noteServices(now);
    this.save();
  }

  async report(): Promise<void> {
    const { spans, links } = this;
    this.save();
    if (this.isOffline) this.unreportedSince = undefined;
    const digest = shortHash(spans.all);
    const quietFor = links.uptime() - this.changedAt;
    const isSettled = quietFor >= (spans.open().length > 0 ? REPORTS_OPEN_SPANS_AFTER : REPORTS_AFTER);
    // A pod that keeps crashing beside a dead host would otherwise delay the report for ever.
    const isOverdue =
      this.unreportedSince !== undefined && links.uptime() - this.unreportedSince >= 5 * REPORTS_OPEN_SPANS_AFTER;
    if (
      digest === this.told ||
      this.isOffline ||
      this.isClockDue ||
      this.isSilent(PROBES_AFTER) ||
      !(isSettled || isOverdue)
    )
      return;
    const peers = links.peers();
    const record: OutageRecord = {
      ...{ format: OUTAGES_FORMAT, completeSince: spans.completeSince, seesServices: peers !== undefined },
      ...{ peers: [...(peers?.keys() ?? [])], spans: spans.all },
    };
    // If the write fails, the next attempt waits as long again.
    [this.changedAt, this.unreportedSince] = [links.uptime(), undefined];
    if (await links.annotate(JSON.stringify(record))) this.told = digest;
    this.stateFile.write({ spans: spans.all, completeSince: spans.completeSince, told: this.told });
  }

  private get isOffline(): boolean {
    return this.spans.open('uplink').length > 0;
  }

  private isSilent(seconds: number): boolean {
    return this.links.uptime() - this.heardAt >= seconds;
  }

  private timeOf(uptime: number): number {
    return Math.floor(uptime + this.clock.offset);
  }

  /** Only the file's time changes, which costs flash memory less than a write. */
  private markAlive(): void {
    const uptime = this.links.uptime();
    if (uptime - this.markedAt < POLL_INTERVAL) return;
    if (this.markedAt === -Infinity) writeFileAtomic(this.alivePath, '');
    this.markedAt = uptime;
    utimesSync(this.alivePath, this.timeOf(uptime), this.timeOf(uptime));
  }

  private async probe(): Promise<void> {
    const { links, clock } = this;
    this.probedAt = links.uptime();
    const serverTime = await links.serverTime();
    if (serverTime === undefined) {
      // A hub that restarts says nothing of the uplink.
      if (!this.isSilent(OFFLINE_AFTER) || this.isOffline || !(await links.isHubReady())) return;
      const from = this.powerCut?.from ?? this.timeOf(this.heardAt + HALF_LEASE_INTERVAL);
      this.spans.begin({ kind: 'uplink', from });
      this.powerCut = undefined;
      return;
    }
    const error = serverTime - this.timeOf(links.uptime());
    if (Math.abs(error) > CLOCK_TOLERANCE) {
      if (clock.unsureSince !== undefined) this.spans.shift(clock.unsureSince, error);
      clock.offset += error;
    }
    this.clockFile.write(Object.assign(clock, { unsureSince: undefined }));
    this.noteContact();
    this.isClockDue = false;
  }

  private noteContact(): void {
    const { powerCut } = this;
    const isPrompt = powerCut !== undefined && !this.isSilent(OFFLINE_AFTER);
    this.heardAt = this.links.uptime();
    // An uplink that answers right after a boot came back at some time while the host was off.
    for (const span of this.spans.open('uplink'))
      this.spans.end(span, isPrompt ? powerCut.from : this.timeOf(this.heardAt));
    this.powerCut = undefined;
  }

  /** Records Services that are down during an outage. At other times the control plane sees that itself. */
  private noteServices(now: number): void {
    const { spans, downSince, links } = this;
    const services = links.services();
    if (!services) return;
    const isDown = (name = ''): boolean => {
      const service = services.get(name);
      return service?.ready === 0 && (this.isOffline || !service.isServedElsewhere);
    };
    const isBooting = this.bootedAt !== undefined;
    for (const name of downSince.keys()) if (!isDown(name)) downSince.delete(name);
    for (const name of services.keys())
      if (isDown(name) && !downSince.has(name)) downSince.set(name, this.bootedAt ?? links.uptime());
    this.bootedAt = undefined;
    for (const span of spans.open('service')) if (!isDown(span.name)) spans.end(span, now);
    if (isBooting || spans.open().some(({ kind }) => kind !== 'service'))
      for (const [name, since] of downSince) spans.begin({ kind: 'service', name, from: this.timeOf(since) });
  }

  private save(): void {
    const { spans } = this;
    if (JSON.stringify(spans.all) === this.saved) return;
    spans.trim(LONGEST_RECORD);
    [this.saved, this.changedAt] = [JSON.stringify(spans.all), this.links.uptime()];
    if (shortHash(spans.all) !== this.told) this.unreportedSince ??= this.changedAt;
    this.stateFile.write({ spans: spans.all, completeSince: spans.completeSince, told: this.told });
  }
}
