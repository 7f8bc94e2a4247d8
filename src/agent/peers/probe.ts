import { setMaxListeners } from 'node:events';
import { setImmediate as afterPendingIo } from 'node:timers/promises';
import { pause } from '../../async.js';
import { probeTcp } from '../network.js';

// Time for a second SYN, which Linux sends after one second.
const PATIENCE_MS = 1600;

export interface SocketAddress {
  address: string;
  port: number;
}

/** The addresses at which a peer's host is probed. */
export interface HostSockets {
  agent: SocketAddress;
  kubelet: SocketAddress;
  /** Some of the addresses at which the host's pods serve. */
  services: readonly SocketAddress[];
}

/**
 * Whether a peer's host still runs pods. A firewall may hide one of its ports, but hardly all of them. A refusal shows
 * that its kernel is there, which counts unless the kubelet is gone too, as while it shuts down or boots.
 */
export async function isHostRunning({ agent, kubelet, services }: HostSockets, knockAt = probeTcp): Promise<boolean> {
  const opened = new AbortController();
  setMaxListeners(0, opened.signal);
  const refused = new Set<SocketAddress>();
  for (const socket of [agent, kubelet, ...services]) {
    void knockAt(socket.address, socket.port, opened.signal).then((outcome) => {
      if (outcome === 'open') opened.abort();
      if (outcome === 'refused') refused.add(socket);
    });
  }
  await pause(PATIENCE_MS, opened.signal);
  // After a stall of this process, an answer may be waiting to be read.
  await afterPendingIo();
  const isRunning = opened.signal.aborted || (refused.size > 0 && !refused.has(kubelet));
  opened.abort();
  return isRunning;
}
