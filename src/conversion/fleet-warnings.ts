import { edgeRecordOf } from '../cluster/nodes/conversion.js';
import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { MOST_NAMES_IN_A_COMMAND } from '../cluster/nodes/repairs.js';
import { TOPOLOGY } from '../cluster/topology.js';
import { warnOfHolds } from '../engine/nodes/selection.js';
import { labelledPoolOf, movingByLabel } from '../engine/nodes/sites.js';
import { isNarrowed } from '../engine/options.js';
import { pilotChanges } from '../engine/pilot.js';
import { mergeSettings } from '../engine/settings.js';
import { HUB_CONFIG } from '../releases/keys.js';
import { hubConfigHash } from '../settings/hub-hash.js';
import { featuresOn } from '../settings/site.js';
import { count, shortList } from '../text.js';
import type { ConvertObservation } from './observe.js';
import type { ConvertOptions } from './options.js';
import type { ConvertStep } from './plan-node.js';
import { isProven } from './trial/fallback.js';

/** Warnings about a run's side effects on other nodes and on earlier decisions. */
export function fleetWarnings(
  observed: ConvertObservation,
  planned: readonly ConvertStep[],
  options: ConvertOptions,
): string[] {
  const names = [...planned.map(({ node }) => node.name), ...options.cloudNodes];
  return [
    ...warnOfHolds(observed.facts, names),
    warnOfDifferences(observed),
    warnOfSpread(observed, options),
    warnOfPromotion(observed, options),
    warnOfOverruled(observed),
    warnOfMisplaced(observed),
    warnOfNoAgent(observed),
    observed.found?.isLeaving &&
      planned.length > 0 &&
      'A revert of the whole fleet is unfinished, and this run goes against it. `yurtctl revert --hold` would keep a convert from that.',
  ].filter((warning) => typeof warning === 'string');
}

export function warnOfMove(from: string | undefined, staying: readonly NodeInfo[]): string[] {
  if (from === undefined || staying.length === 0) return [];
  return [
    `ConfigMap ${from}/${HUB_CONFIG} stays, and nodes may read that namespace's ConfigMaps, until a convert has moved these hubs: ${shortList(staying.map(({ name }) => name))}.`,
  ];
}

function warnOfDifferences({ overruled, targets }: ConvertObservation): string | undefined {
  const ofNodes = targets.flatMap(({ node, keeps }) => keeps.map((what) => `the ${what} of ${node.name}`));
  if (overruled.length + ofNodes.length === 0) return undefined;
  return `A command has overridden some items since the file last changed, so they stay as they are: ${shortList([...overruled, ...ofNodes], 10)}. Bring the file up to date, or add --overwrite.`;
}

function warnOfSpread(
  { facts, found, settings, edge }: ConvertObservation,
  options: ConvertOptions,
): string | undefined {
  if (!found || !isNarrowed(options) || hubConfigHash(found.settings) === hubConfigHash(settings)) return undefined;
  const selected = new Set(edge);
  const others = facts.nodes.items.filter((node) => edgeRecordOf(node) && !selected.has(node));
  if (others.length === 0) return undefined;
  const isAsked = hubConfigHash(mergeSettings(found.settings, options.settings)) !== hubConfigHash(found.settings);
  const advice = options.endsPilot || !isAsked ? '' : ' To keep them to the selection, add --pilot.';
  return `The hub's settings are the fleet's, so ${count(others.length, 'other node')} will get them at their next convert.${advice}`;
}

function warnOfPromotion({ facts, found, edge }: ConvertObservation, options: ConvertOptions): string | undefined {
  if (options.endsPilot !== 'promote' || !found?.pilot) return undefined;
  const { pilot } = found;
  const nodes = facts.nodes.items;
  if (!isProven({ nodes, trials: found.trials }, mergeSettings(found.settings, pilot.settings)))
    return 'No node runs the pilot yet, or its canaries have yet to pass.';
  const selected = new Set(edge);
  const others = nodes.filter((node) => facts.places.get(node.name)?.role === undefined && !selected.has(node));
  if (!pilot.isFirst || others.length === 0) return undefined;
  return `This ends the pilot, so the next convert takes ${count(others.length, 'other node')} too. To only widen it, give the selection to convert --pilot.`;
}

function warnOfOverruled({ changes, settings, pilots: { pilot } }: ConvertObservation): string | undefined {
  const tried = pilot ? pilotChanges(settings, pilot).map(({ setting }) => setting) : [];
  const overruled = changes.map(({ setting }) => setting).filter((setting) => tried.includes(setting));
  if (overruled.length === 0) return undefined;
  return `The pilot's nodes keep their own ${overruled.join(' and ')}. \`yurtctl pilot promote\` would replace this run's value with the pilot's.`;
}

function warnOfNoAgent({ found, settings }: ConvertObservation): string | undefined {
  if (!found || featuresOn(found.settings).length === 0 || featuresOn(settings).length > 0) return undefined;
  return `With every site feature off, hosts lose their site agent. ${TOPOLOGY} then counts on Services alone, and fails open.`;
}

function warnOfMisplaced({ found, targets }: ConvertObservation): string | undefined {
  const misplaced = targets
    .filter(({ node, pool, record }) => pool === record?.pool && labelledPoolOf(node, found?.settings))
    .map(({ node }) => node.name);
  if (!found || misplaced.length === 0) return undefined;
  const command = movingByLabel(found.settings)(misplaced.slice(0, MOST_NAMES_IN_A_COMMAND));
  return `The label ${found.settings.poolFromLabel} of these nodes names another pool: ${shortList(misplaced)}. To move them, run \`${command}\`.`;
}
