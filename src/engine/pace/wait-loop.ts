import { pause } from '../../async.js';
import { readLock } from '../../cluster/lock.js';
import { nodeInformer } from '../../cluster/nodes/every-node.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { Listing } from '../../kube/client.js';
import type { ObjectRef } from '../../kube/types.js';
import type { NodeResult } from '../../results.js';
import type { Cluster } from '../connect.js';
import { NO_POOL } from '../nodes/skip-reasons.js';
import type { RolloutState } from './rollout-state.js';
import type { Schedule } from './schedule.js';
import type { SettingsGuard } from './settings-guard.js';

// How long a node must stay Ready to start a pass. The delay ignores flapping, batches nodes that return together, and
// leaves the lock free for long enough that a waiting run gets it.
const STEADY_MS = 5000;
const LOOK_EVERY_MS = 1000;
// How often the settings are checked for changes. With the watch, that is three requests a minute.
const ASK_EVERY_MS = 30_000;
const WATCH_SECONDS = 60;
const LOCK_LOOK_MS = 10_000;

interface WaitOptions {
  rolloutState: RolloutState;
  guard: SettingsGuard;
  schedule?: Schedule;
  /** The Nodes as the last pass saw them. */
  nodes: Listing<NodeInfo>;
  /** The run's lock, if it is not the cluster's. */
  lock?: ObjectRef;
  deadline: number;
  signal: AbortSignal;
}

/** Waits, with no lock, until another pass would have work. Returns false if the deadline or the signal comes first. */
export async function awaitWork(
  cluster: Cluster,
  { rolloutState, guard, schedule, nodes, lock, deadline, signal }: WaitOptions,
): Promise<boolean> {
  const { reader } = cluster;
  const awaited = rolloutState.awaited();
  const seen = new Map(nodes.items.map((node) => [node.name, node]));
  const readySince = new Map<string, number>();
  let newsAt = Infinity;
  const informer = nodeInformer(reader, {
    watchSeconds: WATCH_SECONDS,
    onChange(node, gone) {
      if (gone || !node.ready) readySince.delete(node.name);
      else if (!readySince.has(node.name)) readySince.set(node.name, Date.now());
      const before = seen.get(node.name);
      const mayMatchNow = before?.uid !== node.uid || JSON.stringify(before.labels) !== JSON.stringify(node.labels);
      const isNews = gone ? awaited.some(({ name }) => name === node.name) : mayMatchNow;
      if (isNews && !rolloutState.isFinished(node) && rolloutState.resultOf(node.name)?.role !== 'cloud')
        newsAt = Math.min(newsAt, Date.now());
    },
  });
  const isDue = ({ name, pool, reason }: NodeResult): boolean =>
    reason !== NO_POOL.reason &&
    Date.now() - (readySince.get(name) ?? Infinity) >= STEADY_MS &&
    (schedule?.allows(pool, reader.serverNow()) ?? true);

  try {
    await informer.start(nodes);
    for (let askedAt = Date.now(), lockedMs = 0; !signal.aborted && Date.now() < deadline;) {
      const hasWork = Date.now() - newsAt >= STEADY_MS || awaited.some(isDue);
      if (hasWork && !(await readLock(reader, lock))?.isLive) return true;
      lockedMs = hasWork ? Math.min(lockedMs + LOCK_LOOK_MS, ASK_EVERY_MS) : 0;
      await pause(Math.min(lockedMs || LOOK_EVERY_MS, deadline - Date.now()), signal);
      if (Date.now() - askedAt < ASK_EVERY_MS) continue;
      askedAt = Date.now();
      await guard.require(cluster);
    }
    return false;
  } finally {
    informer.stop();
  }
}
