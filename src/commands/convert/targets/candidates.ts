import { edgeRecordOf, isForeignEdge, onHubs } from '../../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../../cluster/nodes/nodes.js';
import type { Facts } from '../../../engine/facts.js';
import { skipped } from '../../../engine/nodes/node-rollout.js';
import {
  AWAITS_PILOT,
  foreignConversion,
  NO_POOL,
  NOT_LINUX,
  NOT_READY,
  REVERTED_MEANWHILE,
} from '../../../engine/nodes/obstacles.js';
import { whyHeld } from '../../../engine/nodes/selection.js';
import { isNarrowed, type Selection } from '../../../engine/options.js';
import type { Course } from '../../../engine/pace/course.js';
import { isInPilot, type Pilot } from '../../../engine/pilot.js';
import { isNewer, VERSION } from '../../../package.js';
import { releaseNamed } from '../../../releases/index.js';
import type { NodeResult, Problem } from '../../../results.js';
import type { Settings } from '../../../settings/core.js';
import { type EdgeTarget, edgeTargets, siteOf } from '../edge-targets.js';
import type { ConvertOptions } from '../options.js';
import { needsPodFacts } from '../plan-node.js';

/** Parts the edge nodes that a run may work on from the results of those that it leaves alone, whatever is asked. */
export function sortOut(
  edge: readonly NodeInfo[],
  { facts, settings, pilot }: { facts: Facts; settings: Settings; pilot?: Pilot },
  options: ConvertOptions,
): { leftAlone: NodeResult[]; targets: EdgeTarget[] } {
  const { course, edgeNodes, restartPods } = options;
  const reverted = course && poolsRevertedDuring(course, facts.nodes.items);
  const leftAlone: NodeResult[] = [];
  const isTaken = ({ name }: NodeInfo, why: Problem | false | undefined, pool?: string): boolean => {
    if (why) leftAlone.push({ ...skipped(name, why), ...(pool && { pool }) });
    return !why;
  };
  const whyNot = (node: NodeInfo): Problem | undefined =>
    whyHeld(facts, node.name, edgeNodes) ??
    whyNotYet(node, pilot, options) ??
    whyNever(node) ??
    (node.ready || course ? undefined : NOT_READY);
  const candidates = edge.filter((node) => !course?.isSettled(node) && isTaken(node, whyNot(node)));

  // Only a run that follows looks at offline nodes, so as to wait for none that needs nothing.
  const hasPools = releaseNamed(settings.release).nodePoolApi !== undefined;
  const whyWait = (target: EdgeTarget): Problem | false =>
    wasRevertedDuring(course, target.node) || reverted?.has(siteOf(target))
      ? REVERTED_MEANWHILE
      : hasPools && target.pool === ''
        ? NO_POOL
        : !target.node.ready && (target.needsPatch || needsPodFacts(target, restartPods)) && NOT_READY;
  const targets = edgeTargets(candidates, options, settings, pilot).filter((target) =>
    isTaken(target.node, whyWait(target) || whyNotBack(target), siteOf(target)),
  );
  return { leftAlone, targets };
}

/** A newer yurtctl's `join` can put a host ahead of its fleet. */
function whyNotBack({ needsServant, record }: EdgeTarget): Problem | false {
  const version = record?.programs?.version ?? VERSION;
  const message = `its host has the programs of yurtctl ${version}, and this is ${VERSION}`;
  return needsServant && isNewer(version) && { reason: 'NewerFormat', message, hint: 'Upgrade yurtctl.' };
}

function whyNever(node: NodeInfo): Problem | undefined {
  if (node.os !== 'linux') return NOT_LINUX;
  return isForeignEdge(node) ? foreignConversion(node.name) : undefined;
}

/** While the conversion itself is piloted, only a run that selects a further node converts it. */
function whyNotYet(node: NodeInfo, pilot: Pilot | undefined, selection: Selection): Problem | undefined {
  if (!pilot?.isFirst || isNarrowed(selection)) return undefined;
  return isInPilot(pilot, node.name) || edgeRecordOf(node) ? undefined : AWAITS_PILOT;
}

function wasRevertedDuring(course: Course | undefined, node: NodeInfo): boolean {
  return course?.poolWhenConverted(node) !== undefined && (edgeRecordOf(node)?.state ?? 'reverting') === 'reverting';
}

/** Whoever reverts all that a pool has online does not want the rest of it converted when it is back. */
function poolsRevertedDuring(course: Course, nodes: readonly NodeInfo[]): Set<string | undefined> {
  const pools = new Set(
    nodes.filter((node) => wasRevertedDuring(course, node)).map((node) => course.poolWhenConverted(node)),
  );
  for (const { ready, record } of onHubs(nodes)) if (ready) pools.delete(record.pool);
  return pools;
}
