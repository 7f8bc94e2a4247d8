import { edgeRecordOf } from '../../cluster/nodes/conversion.js';
import { MOST_NAMES_IN_A_COMMAND } from '../../cluster/nodes/repairs.js';
import { warnOfNamedHolds } from '../../engine/nodes/selection.js';
import { labelledPoolOf, movingByLabel } from '../../engine/nodes/sites.js';
import { isNarrowed } from '../../engine/options.js';
import { hubConfigHash } from '../../settings/hub.js';
import { count, sample } from '../../text.js';
import type { ConvertObservation } from './observe.js';
import type { ConvertOptions } from './options.js';
import type { ConvertStep } from './plan-node.js';

/** Of what a run means for the nodes and decisions that it is not about. */
export function fleetWarnings(
  observed: ConvertObservation,
  planned: readonly ConvertStep[],
  options: ConvertOptions,
): string[] {
  const names = planned.map(({ node }) => node.name);
  return [
    ...warnOfNamedHolds(observed.facts, names),
    warnOfSpread(observed, options),
    warnOfMisplaced(observed),
    observed.found?.isLeaving &&
      planned.length > 0 &&
      'A revert of the whole fleet is unfinished, and this run goes against it. `yurtctl revert --hold` would keep a convert from that.',
  ].filter((warning) => typeof warning === 'string');
}

function warnOfSpread(
  { facts, found, settings, edge }: ConvertObservation,
  options: ConvertOptions,
): string | undefined {
  if (!found || !isNarrowed(options) || hubConfigHash(found.settings) === hubConfigHash(settings)) return undefined;
  const selected = new Set(edge);
  const others = facts.nodes.items.filter((node) => edgeRecordOf(node) && !selected.has(node));
  if (others.length === 0) return undefined;
  const advice = options.endsPilot ? '' : ' To keep them to the selection, add --pilot.';
  return `The hub's settings are the fleet's, so ${count(others.length, 'other node')} will get them at their next convert.${advice}`;
}

function warnOfMisplaced({ found, targets }: ConvertObservation): string | undefined {
  const misplaced = targets
    .filter(({ node, pool, record }) => pool === record?.pool && labelledPoolOf(node, found?.settings))
    .map(({ node }) => node.name);
  if (!found || misplaced.length === 0) return undefined;
  const command = movingByLabel(found.settings)(misplaced.slice(0, MOST_NAMES_IN_A_COMMAND));
  return `The label ${found.settings.poolFromLabel} names another pool on ${sample(misplaced)}. To move them, run \`${command}\`.`;
}
