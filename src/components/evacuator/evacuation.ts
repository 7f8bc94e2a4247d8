import { messageOf } from '../../errors.js';
import { drain, type DrainOptions, type Evacuator, type PodOutcome } from './drain.js';
import { clearMarks, describeMark, type Mark, type NodeRef, type Owner, setMark } from './marks.js';

export interface EvacuationOptions extends DrainOptions {
  mark: Mark;
  /** The target Node's uid. Unset for a notice, which is about the machine, however often that registers. */
  uid?: string;
}

export async function evacuateNode(evacuator: Evacuator, options: EvacuationOptions, by: Owner): Promise<PodOutcome[]> {
  const { client, marker = client, log } = evacuator;
  const { node, uid, mark, withinMs } = options;
  const deadline = Date.now() + withinMs;
  await setMark(marker, { name: node, uid }, mark, by);
  log(`${node} has the ${describeMark(mark)}; removing its pods`);
  if (mark.annotation !== undefined || mark.taint?.effect === 'PreferNoSchedule')
    log(`warning: that mark does not keep new pods off ${node}; a NoSchedule taint does`);
  // The pods do not wait for the Event.
  const [pods] = await Promise.all([
    drain(evacuator, options, deadline),
    recordEvent(
      evacuator,
      node,
      'ImpendingNodeTermination',
      'The node is about to stop, so yurtctl is removing its pods',
    ),
  ]);
  return pods;
}

/** Returns the marks that it cleared. */
export async function undoEvacuation(evacuator: Evacuator, node: NodeRef, owners: readonly Owner[]): Promise<string[]> {
  const cleared = await clearMarks(evacuator.marker ?? evacuator.client, node, owners);
  if (cleared.length > 0)
    await recordEvent(evacuator, node.name, 'NoImpendingNodeTermination', 'The node is no longer about to stop');
  return [...new Set(cleared.map(describeMark))];
}

async function recordEvent({ client, log }: Evacuator, name: string, reason: string, message: string): Promise<void> {
  const now = new Date(client.serverNow()).toISOString();
  const event = {
    metadata: { generateName: 'yurtctl-evacuate-' },
    // As for the kubelet's own Events, the name stands for the uid, which is where `kubectl describe node` looks.
    involvedObject: { kind: 'Node', name, uid: name },
    type: reason.startsWith('No') ? 'Normal' : 'Warning',
    ...{ reason, message, source: { component: 'yurtctl' }, firstTimestamp: now, lastTimestamp: now, count: 1 },
  };
  await client.create('/api/v1/namespaces/default/events', event, { once: true }).catch((error: unknown) => {
    log(`warning: no Event was recorded: ${messageOf(error)}`);
  });
}

export function outcomeLines(pods: readonly PodOutcome[]): string[] {
  return pods.map(({ name, state, reason }) => `${state}: ${name}${reason ? ` (${reason})` : ''}`);
}
