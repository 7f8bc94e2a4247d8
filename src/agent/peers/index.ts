import { networkInterfaces } from 'node:os';
import type { Server } from 'node:tls';
import { shortHash } from '../../hash.js';
import type { AgentConfig } from '../config.js';
import type { NodeReport } from '../endpoints/site.js';
import { AGENT_RUN_DIR, CLUSTER_CA, PORTS, SITE_STATE } from '../paths.js';
import { type Log, readText } from '../system.js';
import { PeerClient } from './client.js';
import { Discovery, lanAddresses } from './discovery.js';
import { peerListener } from './listener.js';
import { isHostRunning, type SocketAddress } from './probe.js';
import { PeerTable } from './table.js';

const KUBELET_PORT = 10250;
const TICKS_BETWEEN_ANNOUNCEMENTS = 10;

export interface PeerInputs {
  /** Some of the sockets at which a node's pods serve. */
  socketsOn: (node: string) => readonly SocketAddress[];
  onChange: () => void;
  log: Log;
}

/** The agents of this node's pool on its LAN. They need no API server. */
export class Peers {
  readonly table: PeerTable;
  /** The server for peers. It has no certificate until the caller sets the node's. */
  readonly listener: Server;
  private readonly peerClient: PeerClient;
  private readonly discovery: Discovery;
  private podRanges: string[] = [];

  constructor(
    private readonly config: AgentConfig,
    { socketsOn, onChange, log }: PeerInputs,
  ) {
    this.peerClient = new PeerClient(PORTS.peers, () => {
      // Read each time, since the certificate is rotated.
      const pem = readText(config.identity);
      return { cert: pem, key: pem, ...trustInCluster() };
    });
    this.table = new PeerTable({
      stateFolder: SITE_STATE,
      memoryFolder: AGENT_RUN_DIR,
      isHostThere: (name, address) =>
        isHostRunning({
          agent: { address, port: PORTS.peers },
          kubelet: { address, port: KUBELET_PORT },
          services: socketsOn(name),
        }),
      onDeath: (name) => this.peerClient.hangUp(name),
      onChange,
      log,
    });
    this.listener = peerListener(config, this.table).on('error', ({ message }: Error) =>
      log(`no peer can be heard: ${message}`),
    );
    this.listener.listen(PORTS.peers);
    const site = shortHash([readText(CLUSTER_CA), config.pool]);
    this.discovery = new Discovery(PORTS.peers, { nodeName: config.nodeName, site }, (name, address) => {
      const view = this.table.peers.get(name)?.view;
      if (view === undefined ? this.table.hasRoom() : typeof view !== 'object') this.peerClient.dial(name, address);
    });
  }

  say(report: NodeReport, podRanges: string[]): void {
    this.podRanges = podRanges;
    this.peerClient.say({ format: 1, pool: this.config.pool, podRanges, report });
  }

  /** Call once a second. */
  tick(count: number): void {
    this.peerClient.beat();
    const isDue = count < TICKS_BETWEEN_ANNOUNCEMENTS || count % TICKS_BETWEEN_ANNOUNCEMENTS === 0;
    // A peer that is back announces itself, so a dead one's last address is seldom tried.
    for (const [name, { address, view }] of this.table.peers)
      if (typeof view === 'object' || count % TICKS_BETWEEN_ANNOUNCEMENTS === 0) this.peerClient.dial(name, address);
    if (isDue) this.discovery.announce(lanAddresses(networkInterfaces(), this.podRanges));
  }
}

/** The cluster's CA may be an intermediate one. With no file, nobody is trusted. */
export function trustInCluster(): { ca: string[]; allowPartialTrustChain: boolean } {
  return { ca: [readText(CLUSTER_CA) ?? ''], allowPartialTrustChain: true };
}
