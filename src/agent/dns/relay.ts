import { spawn } from 'node:child_process';
import { existsSync } from 'node:fs';
import type { Server, Socket } from 'node:net';
import { DNS_RELAY_PORT } from '../../releases/keys.js';
import { LOOPBACK } from '../paths.js';
import { networkInTheMaking, sandboxOf } from '../processes.js';

const OPEN_AND_HAND_OVER = `const server = require('net').createServer({ pauseOnConnect: true }, (early) => early.destroy());
  server.listen(${DNS_RELAY_PORT}, '${LOOPBACK}', () => process.send('', server, () => process.exit()));`;

/** A DNS pod that reaches the agent through a socket in its own network namespace. */
export interface RelayedPod {
  uid: string;
  /** The pid of the first process in the pod's network namespace. */
  sandbox: string;
}

/**
 * Lets the DNS pods reach a private hub. A rule could tell such a pod only by its address, which a pod on the same
 * bridge can take. A socket in the pod's own network namespace is out of every other pod's reach.
 */
export class Relays {
  private readonly open = new Map<string, { network: string; server: Server }>();

  constructor(
    private readonly nodejs: string,
    private readonly serve: (socket: Socket, pod: RelayedPod) => void,
  ) {}

  /** Given the runtime's pid, opens the socket already during CNI setup. CoreDNS would back off after a refusal. */
  async follow(pods: readonly string[], runtime?: number): Promise<void> {
    for (const [uid, { network, server }] of this.open) {
      if (existsSync(network)) continue;
      server.close();
      this.open.delete(uid);
    }
    for (const uid of pods.filter((one) => !this.open.has(one))) {
      let sandbox = sandboxOf(uid);
      const network = sandbox ? `/proc/${sandbox}/ns/net` : runtime && networkInTheMaking(uid, runtime);
      const server = network && (await this.listenIn(network));
      if (!server) continue;
      const serve = (socket: Socket): void => {
        sandbox ??= sandboxOf(uid);
        if (sandbox) this.serve(socket, { uid, sandbox });
        else socket.destroy();
      };
      server.on('connection', serve).on('error', () => undefined);
      this.open.set(uid, { network, server });
    }
  }

  /** Node.js cannot enter a namespace, so a child opens the socket there, hands it over and ends. */
  private listenIn(network: string): Promise<Server | undefined> {
    return new Promise((resolve, reject) => {
      const command = [`--net=${network}`, 'sh', this.nodejs, '-e', OPEN_AND_HAND_OVER];
      spawn('nsenter', command, { stdio: ['ignore', 'ignore', 'ignore', 'ipc'], timeout: 30_000 })
        .on('message', (_, server) => resolve(server as Server))
        .on('close', () => resolve(undefined))
        .on('error', reject);
    });
  }
}
