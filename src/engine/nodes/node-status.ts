import type { LockState } from '../../cluster/lock.js';
import { isAnotherMachine, isOnHub, readRecord } from '../../cluster/nodes/conversion.js';
import type { Hold } from '../../cluster/nodes/holds.js';
import { autonomyOf, type NodeInfo } from '../../cluster/nodes/nodes.js';
import type { EdgeRecord, NodeRecord } from '../../cluster/nodes/record.js';
import { commandForNodes, type Repairable, repairable } from '../../cluster/nodes/repairs.js';
import { EDGE_LABEL, OFF_HUB, POOL_LABEL } from '../../releases/keys.js';
import type { Problem, Role } from '../../results.js';
import type { Failure } from '../../servant/diagnosis.js';
import { forNode, hintFor } from '../../servant/hints.js';
import type { JobInfo } from '../../servant/observed.js';
import { type Lag, lagOf } from '../convergence.js';
import type { Inventory } from '../inventory.js';
import { isInPilot, settingsOn } from '../pilot.js';
import { explainLastFailure, type LastFailure } from './failures.js';
import { labelledPoolOf, movingByLabel, placeOf } from './sites.js';

export type FleetState = 'converted' | 'pending' | 'failed' | 'offline' | 'plain';

/** How far a node's conversion is. `reverting` lasts from the decision to revert until the node's revert is done. */
export type Conversion = 'none' | 'converting' | 'current' | 'outdated' | 'reverting';

/** One node's status. `-o json` prints this as it is. */
export interface NodeStatus {
  name: string;
  /** Null for a node that no conversion has given a role. */
  role: Role | null;
  pool: string | null;
  autonomy: string | null;
  state: FleetState;
  /** The host's conversion, online or not. Null for a node that is never converted, such as a cloud node. */
  conversion: Conversion | null;
  hubImage: string | null;
  /** The version of yurtctl whose programs the host has, if its record says. */
  hostPrograms: string | null;
  /** What the host has yet to get. */
  lacks: Lag[];
  pilot: boolean;
  offlineSince?: string;
  cordoned?: true;
  hold?: Pick<Hold, 'reason' | 'by' | 'at' | 'reverts'>;
  /** Set if the node's --pool-from-label label names another pool than the one that it is in. */
  misplaced?: { pool: string; command: string };
  lastFailure?: LastFailure;
  problem?: Repairable;
}

/** The cluster-wide state that a node's status depends on. */
export interface ClusterSnapshot {
  inventory?: Inventory;
  holds: readonly Hold[];
  areHoldsUnread?: boolean;
  lock?: LockState;
  /** The servant Jobs, by node name. */
  jobs: ReadonlyMap<string, JobInfo & { trouble?: Failure }>;
}

const offline = (node: string): Problem => ({
  reason: 'NotReady',
  message: 'the node is not Ready',
  hint: forNode(node, 'Check its power and uplink. While it is connected, `yurtctl logs NODE` says why.'),
});

export function nodeStatusOf(node: NodeInfo, snapshot: ClusterSnapshot): NodeStatus {
  const { name, labels } = node;
  const { inventory, holds } = snapshot;
  const { record, damage } = readRecord(node);
  const { role, pool, hold } = placeOf(node, inventory?.settings, holds);
  const edge = record?.role === 'edge' ? record : undefined;
  const isWorker = role === 'edge' || (role === undefined && node.os === 'linux');
  const pilot = isInPilot(inventory?.pilot, name);
  // In a converted cluster, a worker with no role is one that the next convert would take, unless someone decided otherwise.
  const isAwaited = isWorker && inventory && !hold && !inventory.isLeaving && (pilot || !inventory.pilot?.isFirst);

  const problem = damage ?? failureOf(node, record, snapshot);
  const lacks = edge && inventory ? lagOf(edge, settingsOn(name, inventory)) : [];
  const isDone = !edge || (edge.state === 'converted' && lacks.length === 0);
  const healthyState = role === 'edge' ? (isDone ? 'converted' : 'pending') : isAwaited ? 'pending' : 'plain';
  const conversion = edge ? conversionOf(node, edge, { hold, lacks }, snapshot) : role === 'edge' ? 'current' : 'none';
  const labelledPool = labelledPoolOf(node, inventory?.settings);
  return {
    name,
    role: role ?? null,
    pool: pool || null,
    autonomy: labels[EDGE_LABEL] === 'true' ? autonomyOf(node) : null,
    state: !node.ready ? 'offline' : problem ? 'failed' : healthyState,
    conversion: isWorker ? conversion : null,
    hubImage: edge && !edge.convertedBy && conversion !== 'none' && labels[EDGE_LABEL] === 'true' ? edge.image : null,
    hostPrograms: edge?.programs?.version ?? null,
    lacks,
    pilot,
    offlineSince: node.offlineSince,
    cordoned: node.taints.some(({ key }) => key === 'node.kubernetes.io/unschedulable') || undefined,
    hold: hold && { reason: hold.reason, by: hold.by, at: hold.at, reverts: hold.reverts },
    misplaced:
      labelledPool !== undefined && inventory
        ? { pool: labelledPool, command: movingByLabel(inventory.settings)([name]) }
        : undefined,
    lastFailure: explainLastFailure(node),
    problem: node.ready ? problem : whileOffline(name, problem),
  };
}

function conversionOf(
  node: NodeInfo,
  record: EdgeRecord,
  { hold, lacks }: Pick<NodeStatus, 'hold' | 'lacks'>,
  snapshot: ClusterSnapshot,
): Conversion {
  // A node that was converted by name after its hold waits for no revert.
  const isToRevert = hold ? hold.reverts && record.since * 1000 <= Date.parse(hold.at) : snapshot.inventory?.isLeaving;
  if (record.state === 'reverting' || isToRevert) return 'reverting';
  if (record.state !== 'converted') return 'converting';
  if (!isOnHub(node, record)) return 'none';
  return lacks.length === 0 ? 'current' : 'outdated';
}

/** The state to display. It is finer than `state`, to tell a node that is on its hub from one that is not. */
export function describeState({ state, conversion }: NodeStatus): string {
  if (state !== 'pending' && state !== 'converted') return state;
  return conversion === 'current' ? 'converted' : conversion === 'none' ? 'unconverted' : (conversion ?? state);
}

/** The problem to show for an offline node. No command reaches it until it is back, so that advice comes first. */
function whileOffline(name: string, problem: Repairable | undefined): Repairable {
  if (!problem) return offline(name);
  const { remedy = problem.hint, commandFor } = problem.repair?.() ?? {};
  const hint = `It is not Ready. ${offline(name).hint} ${remedy}`;
  return commandFor ? repairable(name, problem, hint, commandFor) : { ...problem, hint };
}

function failureOf(
  node: NodeInfo,
  record: NodeRecord | undefined,
  { jobs, lock }: ClusterSnapshot,
): Repairable | undefined {
  const job = jobs.get(node.name);
  if (job?.trouble) {
    const { reason, message } = job.trouble;
    return {
      reason,
      message: `its ${job.action ?? 'servant'} Job failed: ${message}`,
      hint: hintFor(reason, node.name, job.name),
    };
  }
  if (record?.role !== 'edge' || job?.state === 'running') return undefined;
  if (record.state !== 'converted') {
    const command = record.state === 'reverting' ? 'revert' : 'convert';
    const problem = { reason: 'HalfConverted', message: `a ${command} began and did not end` };
    return lock?.isLive ? undefined : repairable(node.name, problem, 'Finish it:', commandForNodes(command));
  }
  const toConvertAgain = (reason: string, message: string): Repairable =>
    repairable(node.name, { reason, message }, 'Convert it again:', commandForNodes('convert'));
  if (isAnotherMachine(node, record))
    return toConvertAgain('MachineChanged', 'its machine was replaced or re-imaged after the conversion');
  const why = node.annotations[OFF_HUB];
  if (why !== undefined) return toConvertAgain('OffHub', `it has left its hub (${why})`);
  if (node.labels[EDGE_LABEL] === 'true' && (node.labels[POOL_LABEL] ?? '') === record.pool) return undefined;
  if (node.labels[EDGE_LABEL] === 'true' && record.pool === '') return undefined;
  return toConvertAgain('LabelsChanged', 'its edge or pool label is not as convert set it');
}
