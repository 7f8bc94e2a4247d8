import { pause } from '../../async.js';
import type { NodeIdentity, NodeInfo } from '../../cluster/nodes/nodes.js';
import { formatDuration } from '../../duration.js';
import { CACHE_FAULT, OFF_HUB } from '../../releases/keys.js';
import type { Problem } from '../../results.js';
import { shortList } from '../../text.js';
import type { Session } from '../change-cluster.js';

export const CANARY_UNHEALTHY = 'CanaryUnhealthy';

const LOOK_EVERY_MS = 250;
// What the run itself cleared on the Node may take a moment to show in the watch.
const CATCH_UP_MS = 1000;

/** Returns the problems by node once there is one, none after `waitMs`, or undefined if the watch is cut short. */
export async function watchCanaries(
  { emit, signal, isLockWanted }: Session,
  examine: (canary: NodeIdentity) => string | undefined,
  canaries: readonly NodeIdentity[],
  waitMs: number,
): Promise<ReadonlyMap<string, Problem> | undefined> {
  const names = shortList(canaries.map(({ name }) => name));
  emit({ type: 'waiting', message: `Watching ${names} for ${formatDuration(waitMs)}` });
  const startedAt = Date.now();
  await pause(Math.min(CATCH_UP_MS, waitMs), signal);
  while (!signal.aborted && !isLockWanted()) {
    const troubles = canaries.flatMap((canary): [string, Problem][] => {
      const illness = examine(canary);
      const message = `it was changed, but ${formatDuration(Date.now() - startedAt)} later ${illness ?? ''}`;
      const hint = `See \`yurtctl get nodes ${canary.name}\`. The change goes to no other node.`;
      return illness ? [[canary.name, { reason: CANARY_UNHEALTHY, message, hint }]] : [];
    });
    if (troubles.length > 0 || Date.now() >= startedAt + waitMs) return new Map(troubles);
    await pause(LOOK_EVERY_MS, signal);
  }
  return undefined;
}

export function whyUnhealthy(node: NodeInfo | undefined): string | undefined {
  if (!node) return 'its Node was deleted';
  if (!node.ready) return 'it was not Ready';
  if (OFF_HUB in node.annotations) return 'its kubelet had left the hub';
  return node.hasCacheFault || CACHE_FAULT in node.annotations ? 'its hub could not keep its cache' : undefined;
}
