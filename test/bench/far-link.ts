import { once } from 'node:events';
import { readFile, writeFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import type { ControlPlane } from '../support/control-plane/index.js';

export interface FarLink {
  /** The path of the admin's kubeconfig, pointed at the link. */
  kubeconfig: string;
  stop(): Promise<void>;
}

/** Delays each byte to or from the API server by half a round trip. It reads none, and so takes little CPU from the runs. */
export async function startFarLink(cp: ControlPlane, roundTripMs: number): Promise<FarLink> {
  const sockets = new Set<Socket>();
  const carry = (from: Socket, to: Socket) => {
    sockets.add(from);
    // Timers of one length fire in order.
    from.on('data', (chunk) => setTimeout(() => to.write(chunk), roundTripMs / 2));
    from.on('error', () => undefined);
    from.on('close', () => {
      sockets.delete(from);
      setTimeout(() => to.end(), roundTripMs / 2);
    });
  };
  const listener = createServer({ noDelay: true }, (client) => {
    const server = connect({ host: '127.0.0.1', port: Number(new URL(cp.server).port), noDelay: true });
    carry(server, client);
    carry(client.pause(), server);
    // TCP's own handshake.
    setTimeout(() => client.resume(), roundTripMs);
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');

  const config = JSON.parse(await readFile(cp.kubeconfig, 'utf8'));
  config.clusters[0].cluster.server = `https://127.0.0.1:${(listener.address() as AddressInfo).port}`;
  const kubeconfig = join(cp.dir, 'far.kubeconfig');
  await writeFile(kubeconfig, JSON.stringify(config), { mode: 0o600 });
  return {
    kubeconfig,
    async stop() {
      for (const socket of sockets) socket.destroy();
      await once(listener.close(), 'close');
    },
  };
}
