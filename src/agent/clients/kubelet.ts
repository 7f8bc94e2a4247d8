import type { Socket } from 'node:net';
import { LOOPBACK } from '../paths.js';
import { startTicksIn } from '../processes.js';
import { readText } from '../system.js';
import { SocketOwners } from './sockets.js';

/** Identifies the kubelet's connections by process, since it has no certificate while renewing or after expiry. */
export class KubeletSockets {
  private kubelet?: { pid: number; startedAt: number };
  private readonly owners = new SocketOwners(['tcp'], () => this.processes());

  constructor(private readonly findPid: () => Promise<number | undefined>) {}

  readonly isKubelet = async (socket: Socket): Promise<boolean> =>
    socket.remoteAddress === LOOPBACK &&
    (await this.owners.find(socket, [{ address: LOOPBACK, port: socket.localPort ?? 0 }]))?.owner !== undefined;

  /** Checks the start time too, since another process may have reused the kubelet's pid. */
  private async processes(): Promise<{ pid: number }[]> {
    const startOf = (pid: number): number => startTicksIn(readText(`/proc/${pid}/stat`));
    if (this.kubelet && startOf(this.kubelet.pid) === this.kubelet.startedAt) return [this.kubelet];
    const pid = await this.findPid();
    this.kubelet = pid === undefined ? undefined : { pid, startedAt: startOf(pid) };
    return this.kubelet ? [this.kubelet] : [];
  }
}
