import { setMaxListeners } from 'node:events';
import { setImmediate as afterPendingIo } from 'node:timers/promises';
import { pause } from '../../async.js';
import { knock } from '../network.js';

// Time for a second SYN, which Linux sends after one second.
const PATIENCE_MS = 1400;
const BEFORE_OTHERS_MS = 200;

export interface Door {
  address: string;
  port: number;
}

/**
 * Whether a host answers at its agent's port, or else at any other of these. A firewall may hide one port, but hardly
 * the kubelet's and those of the host's Services too. The others come later, since their programs may log the visit.
 */
export async function isAnyAnswering(first: Door, others: () => readonly Door[], knockAt = knock): Promise<boolean> {
  const done = new AbortController();
  setMaxListeners(0, done.signal);
  const ask = async ({ address, port }: Door): Promise<void> => {
    if (await knockAt(address, port, done.signal)) done.abort();
  };
  void ask(first);
  await pause(BEFORE_OTHERS_MS, done.signal);
  for (const door of done.signal.aborted ? [] : others()) void ask(door);
  await pause(PATIENCE_MS, done.signal);
  // After a stall of this process, an answer may be waiting to be read.
  await afterPendingIo();
  const isAnswering = done.signal.aborted;
  done.abort();
  return isAnswering;
}
