import { NODE_DELETED, type NodeIdentity } from '../../cluster/nodes/nodes.js';
import { daemonGaps, waitForDaemonPods } from '../../cluster/objects/daemon-pods.js';
import { whyNotReady } from '../../cluster/objects/readiness.js';
import type { ObjectStep } from '../../cluster/objects/steps.js';
import type { KubeReader } from '../../kube/client.js';
import type { DaemonSet } from '../../kube/types.js';
import { READINESS_KEEPER } from '../../releases/keys.js';
import type { NodeResult } from '../../results.js';
import type { Session } from '../change-cluster.js';
import { failed } from '../nodes/node-rollout.js';

/** A mirror that was filled for an earlier yurtctl lacks the keeper's image, and must not stop a conversion. */
export function withoutKeeper(why: string): string {
  return `${why.replace(/\.$/, '')}. Until it runs, an offline node's pods leave their Services, and calls inside a site fail when it reconnects. See --nodejs-image, and docs/readiness.md.`;
}

export function warnOfIdleKeeper(steps: readonly ObjectStep[]): string[] {
  const keeper = steps.find(({ ref }) => ref.kind === 'Deployment' && ref.name === READINESS_KEEPER);
  const why = keeper?.action === 'unchanged' && keeper.live && whyNotReady(keeper.live);
  return why ? [withoutKeeper(`${READINESS_KEEPER} is not ready: ${why}`)] : [];
}

/** A rerun must not report success over a component that is down. A node that it leaves out is not its business. */
export async function someAreUnwell(
  reader: KubeReader,
  steps: readonly ObjectStep[],
  results: readonly NodeResult[],
): Promise<boolean> {
  for (const { ref, live, action } of steps) {
    if (!live || ref.name === READINESS_KEEPER) continue;
    if (whyNotReady(live) !== undefined) return true;
    if (ref.kind !== 'DaemonSet' || action === 'keep') continue;
    const {
      numberUnavailable,
      updatedNumberScheduled = 0,
      desiredNumberScheduled = 0,
    } = (live as DaemonSet).status ?? {};
    const mayHaveGaps = Boolean(numberUnavailable) || updatedNumberScheduled < desiredNumberScheduled;
    if (mayHaveGaps && (await daemonGaps(reader, live, convertedAmong(results))).size > 0) return true;
  }
  return false;
}

function convertedAmong(results: readonly NodeResult[]): string[] {
  return results
    .filter(({ role, state }) => role === 'edge' && ['converted', 'unchanged'].includes(state))
    .map(({ name }) => name);
}

/** An edge DaemonSet gets its pods only once the nodes have their label. */
export async function awaitAgents(
  session: Session,
  steps: readonly ObjectStep[],
  fleet: readonly NodeIdentity[],
  timeoutMs: number,
): Promise<void> {
  const { client, emit, report, signal } = session;
  for (const { ref, action } of steps) {
    if (ref.kind !== 'DaemonSet' || action === 'keep') continue;
    emit({ type: 'step', message: `Waiting for ${ref.name}` });
    const converted = new Set(convertedAmong(report.snapshot().nodes));
    const nodes = fleet.filter(({ name }) => converted.has(name));
    const missing = await waitForDaemonPods(client, ref, nodes, { timeoutMs, signal, emit });
    signal.throwIfAborted();
    for (const [name, why] of missing) {
      const message = `the node is converted, but ${ref.name} is not: ${why ?? ''}`;
      const hint = `See \`kubectl -n kube-system describe daemonset/${ref.name}\`, then run the same command again.`;
      report.setNode(failed(name, why === undefined ? NODE_DELETED : { reason: 'AgentNotReady', message, hint }));
    }
  }
}
