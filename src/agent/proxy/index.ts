import type { Server } from 'node:https';
import type { Socket } from 'node:net';
import { type CalicoPlugin, isCalicoPlugin } from '../calico/plugin.js';
import { authorizeClients, type AuthorizerLinks } from '../clients/authorizer.js';
import { KubeletSockets } from '../clients/kubelet.js';
import { SocketOwners } from '../clients/sockets.js';
import type { AgentContext } from '../context.js';
import type { RelayedPod } from '../dns/relay.js';
import type { SliceStore } from '../endpoints/store.js';
import type { CaDelivery } from '../host-ca/delivery.js';
import { Refusals } from '../host-ca/refusals.js';
import { sortingListener } from '../host-ca/sorter.js';
import { PORTS } from '../paths.js';
import { hostNetworkProcesses, sendSignal, unitPid } from '../processes.js';
import { Connections } from './connections.js';
import { isOpenToPods, pickApiServer } from './redirect.js';
import { clientListener, type Handler, kubeletListener, listen, listenOnHubLink, tlsServer } from './servers.js';

interface ListenerLinks extends Omit<AuthorizerLinks, 'connections'> {
  /** Undefined if the cluster's CA signed the hub's certificate. */
  delivery?: CaDelivery;
  slices: SliceStore;
  calicoPlugin: CalicoPlugin;
}

/**
 * The agent's two listeners: one for the kubelet, and one for the clients that would have reached the hub's TLS port.
 */
export class Listeners {
  readonly servers: [kubelet: Server, clients: Server];
  private readonly connections = new Connections();
  private readonly refusals = new Refusals();
  private readonly serveClient: (socket: Socket) => void;

  constructor(
    private readonly context: AgentContext,
    handler: Handler,
    private readonly links: ListenerLinks,
  ) {
    const { connections, refusals } = this;
    const clients = tlsServer(authorizeClients({ ...links, connections }, handler));
    for (const event of ['request', 'upgrade']) clients.prependListener(event, refusals.noteRequest);
    this.servers = [tlsServer(handler), clients];
    this.serveClient = clientListener(clients, connections);
  }

  /** A DNS pod has no other way to the API, so one that started without the host's CA is started again. */
  readonly serveDnsPod = (socket: Socket, { uid, sandbox }: RelayedPod): void => {
    const { refusals, links, context } = this;
    if (!refusals.has(sandbox) || !links.delivery?.isInVolumeOf(uid))
      return this.serveClient(refusals.watch(socket, sandbox));
    socket.destroy();
    context.log("the DNS pod starts again, to read this host's CA");
    void sendSignal(context.run, 'KILL', [sandbox]);
  };

  async open(): Promise<void> {
    const { config, run } = this.context;
    const { isKubelet } = new KubeletSockets(() => unitPid(run, 'kubelet.service'));
    await Promise.all([
      listen(kubeletListener(this.servers[0], isKubelet), PORTS.kubelet),
      listen(this.hostListener(), PORTS.tls),
    ]);
    if (isOpenToPods(config.hubAddress)) void listenOnHubLink(this.serveClient, PORTS.tls, config.hubAddress);
  }

  private hostListener(): (socket: Socket) => void {
    const { connections, refusals, links } = this;
    const [address, port] = this.context.config.apiService.split(':');
    const { delivery, calicoPlugin } = links;
    if (!delivery || !address) return this.serveClient;
    return sortingListener({
      ...{ connections, refusals, delivery },
      owners: new SocketOwners(['tcp', 'tcp6'], () => hostNetworkProcesses(isCalicoPlugin)),
      isTrustedByPlugin: () => calicoPlugin.trusts(delivery.certificate),
      service: { address, port: Number(port) },
      pickApiServer: () => pickApiServer(links.slices),
      serveTls: (socket) => void this.servers[1].emit('connection', socket),
    });
  }
}
