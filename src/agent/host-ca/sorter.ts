import { connect, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import type { SocketOwners } from '../clients/sockets.js';
import type { SocketAddress } from '../peers/probe.js';
import type { HostNetworkProcess } from '../processes.js';
import type { Connections } from '../proxy/connections.js';
import type { CaDelivery } from './delivery.js';
import type { Refusals } from './refusals.js';

export interface SorterLinks {
  /** Finds the pods' processes on the host's network, and Calico's plugin. */
  owners: SocketOwners<HostNetworkProcess>;
  isTrustedByPlugin: () => boolean;
  /** The Service default/kubernetes. */
  service: SocketAddress;
  /** Returns one of that Service's endpoints. */
  pickApiServer: () => Promise<SocketAddress | undefined>;
  delivery: Pick<CaDelivery, 'isReadBy'>;
  refusals: Refusals;
  connections: Connections;
  serveTls: (socket: Socket) => void;
}

/**
 * Handles connections to the Service default/kubernetes from the host's network. A caller that trusts the host's CA is
 * served. Any other would refuse the agent's certificate, so its bytes go to the API server unread, as on a plain node.
 */
export function sortingListener(links: SorterLinks): (socket: Socket) => void {
  return (socket) => {
    links.connections.add(socket.on('error', () => undefined));
    sort(links, socket).catch(() => socket.destroy());
  };
}

async function sort(links: SorterLinks, socket: Socket): Promise<void> {
  const { owners, isTrustedByPlugin, service, delivery, refusals, connections, serveTls } = links;
  const caller = await owners.find(socket, [
    service,
    { address: socket.localAddress ?? '', port: socket.localPort ?? 0 },
  ]);
  if (socket.destroyed) return;
  // A connection to any other address is served here, since the API server's certificate would not match it.
  if (caller?.called !== service) {
    serveTls(socket);
    return;
  }
  const { owner, user } = caller;
  connections.assign(socket, owner?.pod || `user ${user}`);
  const hasHostCa = owner?.pod ? delivery.isReadBy(owner) : user === '0' && isTrustedByPlugin();
  // A program may have its CAs from elsewhere than its pod's volume, and only its refusals show that.
  const client = owner && hasHostCa && `${owner.pod} ${owner.program}`;
  if (client && !refusals.has(client)) serveTls(refusals.watch(socket, client));
  else passOn(socket, await links.pickApiServer());
}

function passOn(socket: Socket, server: SocketAddress | undefined): void {
  if (!server || socket.destroyed) return void socket.destroy();
  const onward = connect({ host: server.address, port: server.port, noDelay: true });
  pipeline(socket, onward, socket, () => onward.destroy());
}
