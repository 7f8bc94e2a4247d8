import { controllerManagerPod } from '../../cluster/controller-managers.js';
import { listNodes } from '../../cluster/nodes/every-node.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import { YurtctlError } from '../../errors.js';
import type { ObjectResult, Problem } from '../../results.js';
import { taskOf } from '../../servant/actions.js';
import { Servants } from '../../servant/servants.js';
import type { Settings } from '../../settings/core.js';
import type { Session } from '../change-cluster.js';
import { type Inventory, writeInventory } from '../inventory.js';

// Hosts are switched one at a time, and none after a failure, so the cluster keeps a controller manager that works.

type Position = 'off' | 'on';

interface Failure {
  problem: Problem;
  hostUnchanged?: boolean;
}

const NOT_READY: Problem = {
  reason: 'NotReady',
  message: 'the node is not Ready',
  hint: 'Run the same command again when it is back, or delete its Node if it is gone for good.',
};

export function switchResult(node: string, position: Position, done = false): ObjectResult {
  const message = `switch its node lifecycle controller ${position}`;
  return { kind: 'Pod', ...controllerManagerPod(node), action: 'update', done, message };
}

/** A host whose Node has been deleted cannot be reached, and is no longer part of the control plane. */
export function hostsToSwitchOn(inventory: Inventory | undefined, nodes: readonly NodeInfo[]): string[] {
  return (inventory?.nodeControllerOff ?? []).filter((host) => nodes.some(({ name }) => name === host));
}

/** Records each host in the inventory, then switches it. Returns all the hosts that are recorded by the end. */
export async function switchNodeControllerOff(
  session: Session,
  hosts: readonly string[],
  inventory: Inventory,
  timeoutMs: number,
): Promise<string[] | undefined> {
  const record = (nodeControllerOff: string[]): Promise<void> =>
    writeInventory(session.client, { ...inventory, nodeControllerOff });
  let recorded = inventory.nodeControllerOff ?? [];
  for (const node of hosts) {
    await session.whenSafe();
    session.signal.throwIfAborted();
    const withNode = [...new Set([...recorded, node])];
    await record(withNode);
    const failure = await switchHost(session, node, 'off', inventory.settings, timeoutMs);
    // Unrecord the host, or revert would need a servant here, and whatever stopped this one could stop that one.
    if (failure?.hostUnchanged) await record(recorded);
    if (failure) throw notSwitched(node, 'off', failure);
    recorded = withNode;
  }
  return hosts.length > 0 ? recorded : inventory.nodeControllerOff;
}

export async function switchNodeControllerOn(
  session: Session,
  hosts: readonly string[],
  settings: Settings,
  timeoutMs: number,
): Promise<void> {
  for (const node of hosts) {
    await session.whenSafe();
    session.signal.throwIfAborted();
    const failure = await switchHost(session, node, 'on', settings, timeoutMs);
    if (failure) throw notSwitched(node, 'on', failure);
  }
}

async function switchHost(
  { client, cluster, emit, report, signal }: Session,
  node: string,
  position: Position,
  settings: Settings,
  timeoutMs: number,
): Promise<Failure | undefined> {
  emit({ type: 'step', message: `Switching the stock node lifecycle controller ${position} on ${node}` });
  const options = { serverMinor: cluster.version.minor, timeoutMs, signal, emit };
  return Servants.during(client, await listNodes(client), options, async (servants) => {
    if (!servants.informers.nodes.get(node)?.ready) return { problem: NOT_READY, hostUnchanged: true };
    const action = position === 'off' ? 'disable-node-controller' : 'enable-node-controller';
    const outcome = await servants.run(taskOf(action, node, settings));
    signal.throwIfAborted();
    if (outcome.kind !== 'succeeded') return outcome;
    report.setObject(switchResult(node, position, true));
    await servants.remove(outcome.job);
    // The garbage collector is part of kube-controller-manager, so this also gives the next leader time to take over.
    await servants.waitForPodsToGo();
    return undefined;
  });
}

function notSwitched(node: string, position: Position, { problem: { message, hint } }: Failure): YurtctlError {
  const what = `The stock node lifecycle controller was not switched ${position} on ${node}`;
  return new YurtctlError('NodeControllerNotSwitched', `${what}: ${message}`, hint);
}
