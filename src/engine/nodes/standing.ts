import type { LockState } from '../../cluster/lock.js';
import { isAnotherMachine, readRecord } from '../../cluster/nodes/conversion.js';
import { autonomyOf, type NodeInfo } from '../../cluster/nodes/nodes.js';
import type { NodeRecord } from '../../cluster/nodes/record.js';
import { onThese, type Repairable, repairable } from '../../cluster/nodes/repairs.js';
import { EDGE_LABEL, OFF_HUB, POOL_LABEL } from '../../releases/keys.js';
import type { Problem, Role } from '../../results.js';
import type { Failure } from '../../servant/diagnosis.js';
import { hintFor } from '../../servant/hints.js';
import type { JobInfo } from '../../servant/observed.js';
import { hubConfigHash } from '../../settings/hub.js';
import { poolFor } from '../../settings/nodes.js';
import type { Inventory } from '../inventory.js';

export type FleetState = 'converted' | 'pending' | 'failed' | 'offline' | 'plain';

/** Where one node stands. `-o json` prints this as it is. */
export interface Standing {
  name: string;
  /** Null for a node that no conversion has given a role. */
  role: Role | null;
  pool: string | null;
  autonomy: string | null;
  state: FleetState;
  problem?: Repairable;
}

/** All that a node's standing depends on, but for the node itself. */
export interface Surroundings {
  inventory?: Inventory;
  lock?: LockState;
  /** By node. */
  jobs: ReadonlyMap<string, JobInfo & { trouble?: Failure }>;
}

const OFFLINE: Problem = {
  reason: 'NotReady',
  message: 'the node is not Ready',
  hint: 'Check its power and uplink, then `journalctl -u kubelet -u yurthub` on the host.',
};

export function standingOf(node: NodeInfo, around: Surroundings): Standing {
  const { name, labels } = node;
  const { record, damage } = readRecord(node);
  const isEdge = record?.role === 'edge' || labels[EDGE_LABEL] === 'true';
  const isCloud = !isEdge && (labels[EDGE_LABEL] === 'false' || node.controlPlane);
  // In a converted cluster, a worker with no role is one that the next convert would take.
  const isAwaited = !isEdge && !isCloud && around.inventory !== undefined && node.os === 'linux';
  const futurePool = isAwaited && around.inventory ? poolFor(node, around.inventory.settings) : '';
  const pool = labels[POOL_LABEL] ?? (record?.role === 'edge' ? record.pool : futurePool);

  const problem = damage ?? failureOf(node, record, around);
  const isDone = record?.role === 'edge' ? isUpToDate(record, around) : true;
  const settled = isEdge && isDone ? 'converted' : isEdge || isAwaited ? 'pending' : 'plain';
  return {
    name,
    role: isEdge ? 'edge' : isCloud ? 'cloud' : null,
    pool: pool || null,
    autonomy: labels[EDGE_LABEL] === 'true' ? autonomyOf(node) : null,
    state: !node.ready ? 'offline' : problem ? 'failed' : settled,
    problem: node.ready ? problem : whileOffline(name, problem),
  };
}

/** No command reaches the node until it is back, so that comes first. */
function whileOffline(name: string, problem: Repairable | undefined): Repairable {
  if (!problem) return OFFLINE;
  const { remedy = problem.hint, commandFor } = problem.repair?.() ?? {};
  const hint = `It is not Ready. ${OFFLINE.hint} ${remedy}`;
  return commandFor ? repairable(name, problem, hint, commandFor) : { ...problem, hint };
}

function isUpToDate({ state, hash }: { state: string; hash: string }, { inventory }: Surroundings): boolean {
  return state === 'converted' && (!inventory || hash === hubConfigHash(inventory.settings));
}

function failureOf(
  node: NodeInfo,
  record: NodeRecord | undefined,
  { jobs, lock }: Surroundings,
): Repairable | undefined {
  const job = jobs.get(node.name);
  if (job?.trouble) {
    const { reason, message } = job.trouble;
    return {
      reason,
      message: `its ${job.action ?? 'servant'} Job failed: ${message}`,
      hint: hintFor(reason, job.name),
    };
  }
  if (record?.role !== 'edge' || job?.state === 'running') return undefined;
  if (record.state !== 'converted') {
    const command = record.state === 'reverting' ? 'revert' : 'convert';
    const problem = { reason: 'HalfConverted', message: `a ${command} began and did not end` };
    return lock?.isLive ? undefined : repairable(node.name, problem, 'Finish it:', onThese(command));
  }
  const toConvertAgain = (reason: string, message: string): Repairable =>
    repairable(node.name, { reason, message }, 'Convert it again:', onThese('convert'));
  if (isAnotherMachine(node, record))
    return toConvertAgain('MachineChanged', 'its machine was replaced or re-imaged after the conversion');
  const why = node.annotations[OFF_HUB];
  if (why !== undefined) return toConvertAgain('OffHub', `it has left its hub (${why})`);
  if (node.labels[EDGE_LABEL] === 'true' && (node.labels[POOL_LABEL] ?? '') === record.pool) return undefined;
  if (node.labels[EDGE_LABEL] === 'true' && record.pool === '') return undefined;
  return toConvertAgain('LabelsChanged', 'its edge or pool label is not as convert set it');
}
