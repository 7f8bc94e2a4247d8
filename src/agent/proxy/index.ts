import type { Socket } from 'node:net';
import type { Server } from 'node:tls';
import { gate, type GateLinks } from '../clients/gate.js';
import { KubeletSockets } from '../clients/kubelet.js';
import type { AgentContext } from '../context.js';
import { PORTS } from '../paths.js';
import { unitPid } from '../processes.js';
import { Connections } from './connections.js';
import { isOpenToPods } from './redirect.js';
import { clientEntrance, type Handler, kubeletEntrance, listen, listenOnHubLink, tlsServer } from './servers.js';

/** The agent's two ways in: one for the kubelet, and one for the clients that would have reached the hub's TLS port. */
export class Entrances {
  readonly servers: [kubelet: Server, clients: Server];
  /** Takes a client's connection that was accepted elsewhere. */
  readonly serveClient: (socket: Socket) => void;
  private readonly serveKubelet: (socket: Socket) => void;

  constructor(
    private readonly context: AgentContext,
    handler: Handler,
    links: Omit<GateLinks, 'connections'>,
  ) {
    const connections = new Connections();
    const [kubelet, clients] = [tlsServer(handler), tlsServer(gate({ ...links, connections }, handler))];
    const { isKubelet } = new KubeletSockets(() => unitPid(context.run, 'kubelet.service'));
    this.servers = [kubelet, clients];
    [this.serveKubelet, this.serveClient] = [kubeletEntrance(kubelet, isKubelet), clientEntrance(clients, connections)];
  }

  async open(): Promise<void> {
    const { hubAddress } = this.context.config;
    await Promise.all([listen(this.serveKubelet, PORTS.kubelet), listen(this.serveClient, PORTS.tls)]);
    if (isOpenToPods(hubAddress)) void listenOnHubLink(this.serveClient, PORTS.tls, hubAddress);
  }
}
