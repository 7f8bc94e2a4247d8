import { performance } from 'node:perf_hooks';
import * as v from 'valibot';
import { pause } from '../../async.js';
import { nodeReport, type NodeView } from '../endpoints/site.js';
import { StateFile } from '../state-file.js';
import type { Log } from '../system.js';
import { MOST_PEERS, type PeerMessage, peerMessage } from './message.js';

/** The timeouts that decide when a peer is silent, dead or forgotten. */
export interface Timing {
  /** The wait after a peer's last heartbeat before its host is probed, and between two probes. */
  silenceMs: number;
  /** How long a host may answer without its agent before the API server's view applies again. */
  graceMs: number;
  /** How long a host may answer without its agent before the peer is forgotten. */
  forgetMs: number;
}

export const TIMING: Timing = { silenceMs: 1400, graceMs: 30_000, forgetMs: 600_000 };

const places = v.record(v.string(), v.object({ address: v.string(), podRanges: peerMessage.entries.podRanges }));
const views = v.record(v.string(), v.union([nodeReport, v.picklist(['silent', 'dead'])]));

interface Peer {
  address: string;
  podRanges: string[];
  view: NodeView;
  timer: NodeJS.Timeout;
  /** Counts the peer's messages, so that a probe can tell that one arrived meanwhile. */
  heard: number;
}

export interface PeerTableOptions {
  stateFolder: string;
  memoryFolder: string;
  /** Whether anything on that host answers. */
  isHostThere: (name: string, address: string) => Promise<boolean>;
  onChange: () => void;
  onDeath: (name: string) => void;
  log: Log;
  timing?: Timing;
}

/** The authenticated peers, and what is known of each. A silent agent does not mean that its host is dead. */
export class PeerTable {
  readonly peers = new Map<string, Peer>();
  private readonly places: StateFile<v.InferOutput<typeof places>>;
  private readonly views: StateFile<v.InferOutput<typeof views>>;
  private readonly timing: Timing;

  constructor(private readonly options: PeerTableOptions) {
    this.timing = options.timing ?? TIMING;
    // Peers' addresses survive a reboot, so that a host that does not return from a power cut is found dead.
    this.places = new StateFile(`${options.stateFolder}/peers.json`, places);
    this.views = new StateFile(`${options.memoryFolder}/peers.json`, views);
    const known = this.views.read();
    for (const [name, place] of Object.entries(this.places.read() ?? {}))
      this.add(name, place, known?.[name] ?? 'silent');
  }

  /** Returns false if the peer is new and the table is full. */
  noteMessage(name: string, address: string, { podRanges, report }: PeerMessage): boolean {
    const known = this.peers.get(name);
    if (!known && !this.makeRoom()) return false;
    if (typeof known?.view !== 'object') this.options.log(`peer ${name} answers at ${address}`);
    Object.assign(known ?? this.add(name, { address, podRanges }, report), { address, podRanges, view: report });
    this.noteHeartbeat(name);
    this.publish();
    return true;
  }

  /** Returns false if the peer's last report has been dropped, so that it must send a new one. */
  noteHeartbeat(name: string): boolean {
    const peer = this.peers.get(name);
    if (typeof peer?.view !== 'object') return false;
    peer.heard++;
    peer.timer.refresh();
    return true;
  }

  hasRoom(): boolean {
    return this.peers.size < MOST_PEERS || this.firstDead() !== undefined;
  }

  forget(name: string): void {
    const peer = this.peers.get(name);
    if (!peer) return;
    clearTimeout(peer.timer);
    peer.heard++;
    this.peers.delete(name);
    this.publish();
  }

  private add(name: string, place: Pick<Peer, 'address' | 'podRanges'>, view: NodeView): Peer {
    const timer = setTimeout(() => void this.probeHost(name, peer), this.timing.silenceMs).unref();
    const peer: Peer = { ...place, view, timer, heard: 0 };
    this.peers.set(name, peer);
    return peer;
  }

  private firstDead(): string | undefined {
    return [...this.peers].find(([, { view }]) => view === 'dead')?.[0];
  }

  private makeRoom(): boolean {
    if (this.peers.size >= MOST_PEERS) this.forget(this.firstDead() ?? '');
    return this.peers.size < MOST_PEERS;
  }

  /** Probes until the peer reports again. A returning host stays `dead` for `graceMs`, as it boots without pods. */
  private async probeHost(name: string, peer: Peer): Promise<void> {
    const { heard } = peer;
    for (let thereSince = performance.now(); peer.heard === heard;) {
      const isThere = await this.options.isHostThere(name, peer.address);
      if (peer.heard !== heard) return;
      if (!isThere) thereSince = performance.now();
      const withoutAgentMs = performance.now() - thereSince;
      if (withoutAgentMs > this.timing.forgetMs) this.forget(name);
      else if (!isThere) this.setView(name, peer, 'dead');
      else if (withoutAgentMs > this.timing.graceMs) this.setView(name, peer, 'silent');
      await pause(this.timing.silenceMs);
    }
  }

  private setView(name: string, peer: Peer, view: 'silent' | 'dead'): void {
    if (peer.view === view) return;
    peer.view = view;
    this.options.log(
      view === 'dead' ? `the host of peer ${name} does not answer` : `the agent of peer ${name} is silent`,
    );
    if (view === 'dead') this.options.onDeath(name);
    this.publish();
  }

  private publish(): void {
    const all = [...this.peers];
    this.options.onChange();
    this.views.write(Object.fromEntries(all.map(([name, { view }]) => [name, view])));
    this.places.write(Object.fromEntries(all.map(([name, { address, podRanges }]) => [name, { address, podRanges }])));
  }
}
