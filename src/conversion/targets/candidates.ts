import { edgeRecordOf, isForeignEdge, isOnHub, nodesBehindHubs } from '../../cluster/nodes/conversion.js';
import type { NodeInfo } from '../../cluster/nodes/nodes.js';
import type { Inventory } from '../../engine/inventory.js';
import { skipped } from '../../engine/nodes/node-rollout.js';
import { whyHeld } from '../../engine/nodes/selection.js';
import {
  AWAITS_PILOT,
  foreignConversion,
  NOT_LINUX,
  NOT_READY,
  REVERTED_MEANWHILE,
  withoutPool,
} from '../../engine/nodes/skip-reasons.js';
import { isNarrowed, type Selection } from '../../engine/options.js';
import type { RolloutState } from '../../engine/pace/rollout-state.js';
import { isInPilot, type Pilot } from '../../engine/pilot.js';
import { isPoolName } from '../../names.js';
import { isNewer, VERSION } from '../../package.js';
import { releaseNamed } from '../../releases/index.js';
import type { NodeResult, Problem } from '../../results.js';
import { hasHubSettings } from '../../settings/hub-hash.js';
import type { Decision } from '../decide.js';
import { needsPodFacts } from '../plan-node.js';
import { type EdgeTarget, edgeTargets, moveOf, requireValidPools, siteOf } from './edge-targets.js';

/** Splits the selected edge nodes into targets to work on, and results for those that are skipped whatever is asked. */
export function partitionTargets(
  { edge, facts, settings, storedPlaces, pilots: { pilot }, options }: Decision,
  found: Inventory | undefined,
): { leftAlone: NodeResult[]; targets: EdgeTarget[] } {
  const { rolloutState, edgeNodes, restartPods } = options;
  const reverted = rolloutState && poolsRevertedDuring(rolloutState, facts.nodes.items);
  const leftAlone: NodeResult[] = [];
  const isTaken = ({ name }: NodeInfo, why: Problem | false | undefined, more?: Partial<NodeResult>): boolean => {
    if (why) leftAlone.push({ ...skipped(name, why), ...more });
    return !why;
  };
  // An abort has nothing to do on a node that the pilot never reached.
  const isAborted = (node: NodeInfo): boolean =>
    options.endsPilot === 'abort' &&
    isOnHub(node) &&
    hasHubSettings(edgeRecordOf(node), settings) &&
    !!whyHeld(facts, node.name, edgeNodes);
  const whyNot = (node: NodeInfo): Problem | undefined =>
    whyHeld(facts, node.name, edgeNodes) ?? whyNotYet(node, pilot, options) ?? whyNever(node);
  const candidates = edge.filter(
    (node) => !rolloutState?.isFinished(node) && !isAborted(node) && isTaken(node, whyNot(node)),
  );
  const all = edgeTargets(candidates, options, settings, pilot, { found, places: storedPlaces });

  // A missing pool fails the run if --pool-from-label is new or nodes are named. Otherwise only that node is skipped.
  const hasPools = releaseNamed(settings.release).nodePoolApi !== undefined;
  const isRuleNew = found?.settings.poolFromLabel !== settings.poolFromLabel || edgeNodes !== undefined;
  if (hasPools && isRuleNew && !rolloutState)
    requireValidPools(
      all.filter(({ node }) => node.ready),
      settings.poolFromLabel,
    );

  // Offline nodes are examined only with --follow, so that the run does not wait for one that needs no change.
  const whyWait = (target: EdgeTarget): Problem | false => {
    if (wasRevertedDuring(rolloutState, target.node) || reverted?.has(siteOf(target))) return REVERTED_MEANWHILE;
    if (!target.node.ready && !rolloutState) return NOT_READY;
    if (hasPools && !isPoolName(target.pool)) return withoutPool(target.node.name);
    return !target.node.ready && (target.needsPatch || needsPodFacts(target, restartPods)) && NOT_READY;
  };
  const targets = all.filter((target) =>
    isTaken(target.node, whyWait(target) || whyNoDowngrade(target), {
      pool: siteOf(target) || undefined,
      changes: moveOf(target),
    }),
  );
  return { leftAlone, targets };
}

/** Skips a host that has a newer yurtctl's programs, which that yurtctl's `join` can install ahead of the fleet. */
function whyNoDowngrade({ needsServant, record }: EdgeTarget): Problem | false {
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

function wasRevertedDuring(rolloutState: RolloutState | undefined, node: NodeInfo): boolean {
  return (
    rolloutState?.poolWhenConverted(node) !== undefined && (edgeRecordOf(node)?.state ?? 'reverting') === 'reverting'
  );
}

/** The pools whose online nodes were all reverted during this run. Their offline nodes must not be converted later. */
function poolsRevertedDuring(rolloutState: RolloutState, nodes: readonly NodeInfo[]): Set<string | undefined> {
  const pools = new Set(
    nodes.filter((node) => wasRevertedDuring(rolloutState, node)).map((node) => rolloutState.poolWhenConverted(node)),
  );
  for (const { ready, record } of nodesBehindHubs(nodes)) if (ready) pools.delete(record.pool);
  return pools;
}
