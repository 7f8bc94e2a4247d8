import { mapConcurrently } from '../../async.js';
import { edgeLabels } from '../../cluster/nodes/conversion.js';
import { NODE_DELETED, type NodeInfo } from '../../cluster/nodes/nodes.js';
import {
  type DaemonPods,
  hostsOf,
  isRolledOut,
  nodesMissingDaemonPod,
  waitForDaemonPods,
} from '../../cluster/objects/daemon-pods.js';
import { appliedHashOf, type LiveObjects } from '../../cluster/objects/objects.js';
import { whyNotReady } from '../../cluster/objects/readiness.js';
import { isWrite, type ObjectStep } from '../../cluster/objects/steps.js';
import { WORKLOADS } from '../../components/index.js';
import { describeRef } from '../../kube/paths.js';
import type { ObjectRef } from '../../kube/types.js';
import type { NodeResult } from '../../results.js';
import { shortList } from '../../text.js';
import type { Session } from '../change-cluster.js';
import { noteOutcome } from '../nodes/failures.js';
import { failed } from '../nodes/node-rollout.js';

const lossWithout = (ref: { name: string }): string | undefined =>
  WORKLOADS.find(({ name }) => name === ref.name)?.whileDown;

/** Whether a conversion may go on while this workload is down. */
function isDispensable(ref: { name: string }): boolean {
  return lossWithout(ref) !== undefined;
}

function goingOnWithout(ref: ObjectRef, why: string): string {
  return `${why.replace(/\.$/, '')}. Until it runs, ${lossWithout(ref) ?? ''}.`;
}

/** For each DaemonSet, the nodes that should have a ready pod of it and have none. */
export type MissingDaemonPods = ReadonlyMap<string, ReadonlySet<string>>;

export async function readMissingDaemonPods(
  podsOf: DaemonPods,
  live: LiveObjects,
  nodes: readonly NodeInfo[],
): Promise<MissingDaemonPods> {
  const gaps = new Map<string, Set<string>>();
  for (const [key, object] of live) {
    if (object.kind !== 'DaemonSet' || appliedHashOf(object) === undefined || isRolledOut(object)) continue;
    const hosts = hostsOf(object, nodes).map(({ name }) => name);
    gaps.set(key, new Set((await nodesMissingDaemonPod(podsOf, object, hosts)).keys()));
  }
  return gaps;
}

/** Whether a required component is down, so that a rerun does not report success. Skipped nodes do not count. */
export function isAnyComponentDown(
  steps: readonly ObjectStep[],
  gaps: MissingDaemonPods,
  results: readonly NodeResult[],
): boolean {
  const isUnwell = ({ ref, live }: ObjectStep): boolean => {
    const lacking = gaps.get(describeRef(ref));
    if (live && whyNotReady(live) !== undefined) return true;
    return lacking !== undefined && convertedAmong(results).some(({ name }) => lacking.has(name));
  };
  return steps.filter(({ ref }) => !isDispensable(ref)).some(isUnwell);
}

function convertedAmong(results: readonly NodeResult[]): NodeResult[] {
  return results.filter(({ role, state }) => role === 'edge' && ['converted', 'unchanged'].includes(state));
}

/** Waits for the edge DaemonSets' pods. That comes after the rollout, since only labelled nodes get them. */
export async function awaitDaemonSets(
  session: Session,
  steps: readonly ObjectStep[],
  fleet: readonly NodeInfo[],
  timeoutMs: number,
): Promise<void> {
  const { client, emit, report, signal } = session;
  for (const step of steps) {
    const { ref, action } = step;
    const object = isWrite(step) ? step.desired : step.live;
    if (ref.kind !== 'DaemonSet' || action === 'keep' || !object) continue;
    emit({ type: 'step', message: `Waiting for ${ref.name}` });
    const poolOf = new Map(convertedAmong(report.snapshot().nodes).map(({ name, pool = '' }) => [name, pool]));
    const converted = fleet
      .filter(({ name }) => poolOf.has(name))
      .map((node) => ({ ...node, labels: { ...node.labels, ...edgeLabels(poolOf.get(node.name) ?? '') } }));
    const missing = await waitForDaemonPods(client, ref, hostsOf(object, converted), { timeoutMs, signal, emit });
    signal.throwIfAborted();
    if (isDispensable(ref)) {
      if (missing.size > 0)
        report.warn(goingOnWithout(ref, `${ref.name} is not ready on ${shortList([...missing.keys()])}`));
      continue;
    }
    const lacking = converted.filter(({ name }) => missing.has(name));
    await mapConcurrently(lacking, client.concurrency, async (node) => {
      const why = missing.get(node.name);
      const message = `the node is converted, but ${ref.name} is not: ${why ?? ''}`;
      const hint = `See \`kubectl -n kube-system describe daemonset/${ref.name}\`, then run the same command again.`;
      const result = failed(node.name, why === undefined ? NODE_DELETED : { reason: 'AgentNotReady', message, hint });
      report.setNode(result);
      await noteOutcome(session, 'convert', node, result);
    });
  }
}
