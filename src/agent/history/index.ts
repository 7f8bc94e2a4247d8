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
import { keepFile } from '../system.js';
import { Spans } from './spans.js';

// In seconds. The hub renews the lease every 10, so a cut came about half of that after the last renewal.
const HALF_A_BEAT = 5;
const PROBES_AFTER = 14;
const OFFLINE_AFTER = 20;
const EVERY = 4;
// The record goes out once the site has settled, so that one write tells the whole outage.
const SETTLES_IN = 10;
const TELLS_OPEN_SPANS_AFTER = 120;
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
  /** By the API server's clock, if that answers. */
  serverTime: () => Promise<number | undefined>;
  /** By name: whether its host runs, where that is known. Nothing with --no-readiness-keeper. */
  peers: () => ReadonlyMap<string, boolean | undefined> | undefined;
  /** Nothing until the agent serves them. */
  services: () => ReadonlyMap<string, ServiceAtSite> | undefined;
  /** Gives whether the API server took it. */
  annotate: (text: string) => Promise<boolean>;
}

/** Keeps the host's outages on its disk, and puts them on its Node when each is over. */
export class History {
  readonly spans: Spans;
  private readonly stateFile: StateFile<v.InferOutput<typeof stored>>;
  private readonly clockMemo: StateFile<v.InferOutput<typeof clock>>;
  private readonly clock: v.InferOutput<typeof clock>;
  private readonly alivePath: string;
  private told: string;
  private saved = '';
  /** These are by `uptime`. */
  private heardAt: number;
  private probedAt = -Infinity;
  private markedAt = -Infinity;
  private changedAt = -Infinity;
  private untoldSince?: number;
  /** By Service: since when it has had no ready endpoint, outage or not. */
  private readonly downSince = new Map<string, number>();
  /** The span of the host that this boot has ended, until the uplink's state is known. */
  private powerCut?: OutageSpan;
  private bootedAt?: number;
  private isClockDue = true;

  constructor(
    { stateFolder, memoryFolder, isBoot }: { stateFolder: string; memoryFolder: string; isBoot: boolean },
    private readonly links: HistoryLinks,
  ) {
    this.stateFile = new StateFile(`${stateFolder}/outages.json`, stored);
    this.clockMemo = new StateFile(`${memoryFolder}/clock.json`, clock);
    this.alivePath = `${stateFolder}/alive`;
    const { spans = [], completeSince, told = shortHash([]) } = this.stateFile.read() ?? {};
    [this.spans, this.told, this.heardAt] = [new Spans(spans, completeSince), told, links.uptime()];
    const aliveAt = Math.floor((statSync(this.alivePath, { throwIfNoEntry: false })?.mtimeMs ?? 0) / 1000);
    // A box with no clock battery boots in the past.
    const startedAt = Math.max(Math.floor(links.wallClock()), aliveAt + 1);
    this.clock = this.clockMemo.read() ?? { offset: startedAt - links.uptime(), unsureSince: startedAt };
    this.clockMemo.write(this.clock);
    if (!isBoot || aliveAt === 0) return;
    this.bootedAt = links.uptime();
    this.spans.begin((this.powerCut = { kind: 'host', from: aliveAt, to: startedAt }));
  }

  /** Once a second. */
  async look(): Promise<void> {
    const { links } = this;
    this.markAlive();
    // Offline a probe decides, since the agent itself may put back a lease that a power cut has torn.
    if (links.hasBeaten() && !this.isOffline && !this.powerCut) this.heardAt = links.uptime();
    if (links.uptime() - this.probedAt >= EVERY && (this.isSilent(PROBES_AFTER) || this.isOffline || this.isClockDue))
      await this.probe();
  }

  /** Once a second too, and apart from `look`, whose probe may take several. */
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
    if (this.isOffline) this.untoldSince = undefined;
    const digest = shortHash(spans.all);
    const quietFor = links.uptime() - this.changedAt;
    const isSettled = quietFor >= (spans.open().length > 0 ? TELLS_OPEN_SPANS_AFTER : SETTLES_IN);
    // A pod that keeps crashing beside a dead box never lets the site settle.
    const isOverdue = this.untoldSince !== undefined && links.uptime() - this.untoldSince >= 5 * TELLS_OPEN_SPANS_AFTER;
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
    // After a refusal it waits as long again.
    [this.changedAt, this.untoldSince] = [links.uptime(), undefined];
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
    if (uptime - this.markedAt < EVERY) return;
    if (this.markedAt === -Infinity) keepFile(this.alivePath, '');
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
      const from = this.powerCut?.from ?? this.timeOf(this.heardAt + HALF_A_BEAT);
      this.spans.begin({ kind: 'uplink', from });
      this.powerCut = undefined;
      return;
    }
    const error = serverTime - this.timeOf(links.uptime());
    if (Math.abs(error) > CLOCK_TOLERANCE) {
      if (clock.unsureSince !== undefined) this.spans.shift(clock.unsureSince, error);
      clock.offset += error;
    }
    this.clockMemo.write(Object.assign(clock, { unsureSince: undefined }));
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

  /** A Service that is down with no outage is the cloud's to see. */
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
    if (shortHash(spans.all) !== this.told) this.untoldSince ??= this.changedAt;
    this.stateFile.write({ spans: spans.all, completeSince: spans.completeSince, told: this.told });
  }
}
