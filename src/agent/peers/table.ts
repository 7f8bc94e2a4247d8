import { performance } from 'node:perf_hooks';
import * as v from 'valibot';
import { pause } from '../../async.js';
import { nodeReport, type NodeView } from '../endpoints/site.js';
import { StateFile } from '../state-file.js';
import type { Log } from '../system.js';
import { MOST_PEERS, type PeerMessage, peerMessage } from './message.js';

export interface Timing {
  /** After a peer's last heartbeat, and between two probes of its host. */
  silenceMs: number;
  /** How long a host may answer without its agent before the API server's word counts again. */
  graceMs: number;
  /** How long, before it is a peer no more. */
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
  /** Counts its messages, so that a probe can tell that it has been overtaken. */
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

/** The peers that have proved who they are, and what is known of each. A silent agent is no dead host. */
export class PeerTable {
  readonly peers = new Map<string, Peer>();
  private readonly places: StateFile<v.InferOutput<typeof places>>;
  private readonly views: StateFile<v.InferOutput<typeof views>>;
  private readonly timing: Timing;

  constructor(private readonly options: PeerTableOptions) {
    this.timing = options.timing ?? TIMING;
    // A box that does not come back from a power cut must be found dead, so the places outlast a reboot.
    this.places = new StateFile(`${options.stateFolder}/peers.json`, places);
    this.views = new StateFile(`${options.memoryFolder}/peers.json`, views);
    const known = this.views.read();
    for (const [name, place] of Object.entries(this.places.read() ?? {}))
      this.add(name, place, known?.[name] ?? 'silent');
  }

  /** Gives false where there is no room for it. */
  noteMessage(name: string, address: string, { podRanges, report }: PeerMessage): boolean {
    const known = this.peers.get(name);
    if (!known && !this.makeRoom()) return false;
    if (typeof known?.view !== 'object') this.options.log(`peer ${name} answers at ${address}`);
    Object.assign(known ?? this.add(name, { address, podRanges }, report), { address, podRanges, view: report });
    this.noteHeartbeat(name);
    this.publish();
    return true;
  }

  /** Gives false where the peer's last report has been given up, and so it must send a new one. */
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
    const timer = setTimeout(() => void this.examine(name, peer), this.timing.silenceMs).unref();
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

  /** Until the peer is heard again. A host that is back stays dead for the grace, since it has no pod yet as it boots. */
  private async examine(name: string, peer: Peer): Promise<void> {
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
