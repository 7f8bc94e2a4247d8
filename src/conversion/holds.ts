// How convert changes the holds. It ends only a fleet file's holds, and those that a revert put on the selected nodes.
import { covers, describeScope, type Hold, isPlaced, lifted } from '../cluster/nodes/holds.js';
import type { NodeInfo } from '../cluster/nodes/nodes.js';
import { setOf } from '../collections.js';
import { type Facts, poolsKnownTo } from '../engine/facts.js';
import { placesOf } from '../engine/nodes/sites.js';
import { isNarrowed } from '../engine/options.js';
import { Refusal, usageError } from '../errors.js';
import { releaseNamed } from '../releases/index.js';
import type { Change } from '../results.js';
import type { Settings } from '../settings/core.js';
import { didYouMean, quoted } from '../text.js';
import type { FleetFile } from './file/fleet-file.js';
import { holdItem } from './file/last-applied.js';
import type { FleetFileRequest } from './file/wanted.js';
import type { ConvertOptions } from './options.js';

/** The placeholder author and time of a new hold, until the run has the lock. */
export const UNSIGNED = { by: 'this file', at: 'now' };

/** Returns the facts as they will be once this run's holds are stored. `selected` are the run's edge nodes. */
export function withHoldsOf(
  options: ConvertOptions,
  facts: Facts,
  { settings, wishes, selected }: { settings: Settings; wishes: FleetFileRequest; selected: readonly NodeInfo[] },
): Facts {
  const { file, rolloutState, endsPilot } = options;
  if (file) requireKnownPools(file, facts, settings);
  let { holds } = facts;
  if (file && !rolloutState?.hasDecided) holds = holdsOfFile(file, facts, wishes);
  if (isNarrowed(options) && !endsPilot && !rolloutState?.hasDecided) {
    const nodes = selected.map(({ name }): [string, string] => [name, '']);
    const isEnded = (hold: Hold): boolean =>
      hold.isUntilSelected === true && nodes.some(([name]) => covers(hold, name, ''));
    holds = holds.flatMap((hold) => (isEnded(hold) ? lifted(hold, { nodes, pools: [], fleet: false }) : [hold]));
  }
  if (!file && holds.every((hold, index) => hold === facts.holds[index]) && holds.length === facts.holds.length)
    return facts;
  return { ...facts, holds, places: placesOf(facts.nodes.items, settings, holds) };
}

function requireKnownPools(file: FleetFile, facts: Facts, settings: Settings): void {
  if (file.pools.length > 0 && !releaseNamed(settings.release).nodePoolApi)
    throw usageError(`OpenYurt ${settings.release} has no NodePools`, 'Leave pools out of the file.');
  const known = [
    ...poolsKnownTo(facts),
    ...file.pools,
    ...[...placesOf(facts.nodes.items, settings, []).values()].map(({ pool }) => pool),
  ];
  const unknown = [file.pilot, ...file.holds]
    .flatMap((scope) => scope?.pools ?? [])
    .find((pool) => !setOf(known).has(pool));
  if (unknown !== undefined)
    throw new Refusal(
      'UnknownPool',
      `The file holds or pilots pool ${unknown}, which is not there`,
      `${didYouMean(unknown, known)}If it is yet to come, list it under pools.`,
    );
}

function holdsOfFile(file: FleetFile, facts: Facts, wishes: FleetFileRequest): Hold[] {
  const holds = facts.holds.flatMap((hold) => (hold.isOfFile ? stillWanted(hold, file) : [hold]));
  for (const { reason, fleet, ...scope } of file.holds) {
    const alike = holds.filter((hold) => hold.reason === reason);
    const nothing = { nodes: [], pools: [], fleet: false };
    /** Whether to place this part of a hold. If it is missing though the file is unchanged, a command has ended it. */
    const isDue = (part: Partial<Hold>, what: string, ...item: string[]): boolean => {
      if (isPlaced(alike, { ...nothing, ...part })) return false;
      if (!wishes.isUnchanged(holdItem(reason, ...item))) return true;
      wishes.overruled.push(`the end of the hold ${quoted(reason)} on ${what}`);
      return false;
    };
    const nodes = scope.nodes
      .map((name): [string, string] => [name, file.poolOf.get(name) ?? facts.places.get(name)?.pool ?? ''])
      .filter((node) => isDue({ nodes: [node] }, node[0], 'node', node[0]));
    const pools = scope.pools.filter((pool) => isDue({ pools: [pool] }, `pool ${pool}`, 'pool', pool));
    const hold: Hold = {
      reason,
      nodes,
      pools,
      fleet: fleet && isDue({ fleet }, 'the fleet'),
      reverts: false,
      except: [],
      isOfFile: true,
      ...UNSIGNED,
    };
    const [unknown] = nodes.find(([name]) => !facts.places.has(name) && !file.poolOf.has(name)) ?? [];
    if (unknown !== undefined)
      throw new Refusal(
        'UnknownNode',
        `The file holds node ${unknown}, which is not there`,
        `${didYouMean(unknown, [...facts.places.keys()])}If it is yet to come, list it under its pool.`,
      );
    if (nodes.length + pools.length > 0 || hold.fleet) holds.push(hold);
  }
  return holds;
}

function stillWanted(hold: Hold, file: FleetFile): Hold[] {
  const entries = file.holds.filter(({ reason }) => reason === hold.reason);
  const nodes = hold.nodes.filter(([node]) => entries.some((entry) => setOf(entry.nodes).has(node)));
  const pools = hold.pools.filter((pool) => entries.some((entry) => setOf(entry.pools).has(pool)));
  const fleet = hold.fleet && entries.some((entry) => entry.fleet);
  if (nodes.length + pools.length === 0 && !fleet) return [];
  const isWhole = nodes.length === hold.nodes.length && pools.length === hold.pools.length && fleet === hold.fleet;
  return [isWhole ? hold : { ...hold, nodes, pools, fleet }];
}

export function changesOfHolds(before: readonly Hold[], after: readonly Hold[]): Change[] {
  return [
    ...before.filter((hold) => !after.includes(hold)).map((hold) => ({ setting: 'hold', from: describeScope(hold) })),
    ...after.filter((hold) => !before.includes(hold)).map((hold) => ({ setting: 'hold', to: describeScope(hold) })),
  ];
}
